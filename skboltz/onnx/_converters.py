"""skl2onnx's side: an estimator's inputs and outputs, their types and their shapes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx._parse import _parse_sklearn_classifier
from skl2onnx.algebra.type_helper import guess_initial_types
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, TensorType
from skl2onnx.common.utils_classifier import get_label_classes
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

import skboltz

from .._estimators.common.base import Estimator
from .._estimators.density.imputer import RBMImputer
from .._estimators.outliers import RBMOutlierDetector, detector_of
from ._filling import imputed, text_columns
from ._graph import written
from ._inputs import cells_of, legal_name, loses_digits, read_inputs, unmerged
from ._loops import on_any_rows
from ._methods import first_model, predict, predict_proba, transform
from ._outliers import outlier_scores
from ._tensors import Tensor, Value

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable

# The operators that only present a prediction. Any other is a later step.
_ENDINGS = {"SklearnZipMap", "SklearnZipMapColumns", "SklearnIdentity", "SklearnCast"}
# A target is returned as float64 if float32 would round it by this share of its spread.
_TOLERANCE = 1e-4
# The second brought RegexFullMatch.
_OLDEST_OPSET, _OLDEST_TEXT_OPSET = 13, 20


def register() -> None:
    for name in skboltz.__all__:
        kind = getattr(skboltz, name)
        if isinstance(kind, type) and issubclass(kind, Estimator):
            # The shapes come from the graph itself, so they need no calculator.
            parts = kind, f"Skboltz{name}", lambda _: None, _convert
            update_registered_converter(*parts, parser=_parse, options=_options(kind))


def _options(kind: type) -> dict[str, list[object]]:
    either: list[object] = [True, False]
    options = {"score_samples": either} if kind is RBMOutlierDetector else {}
    if issubclass(kind, ClassifierMixin):
        options = {"nocl": either, "output_class_labels": either}
        options["zipmap"] = [*either, "columns"]
    if hasattr(kind, "predict") and hasattr(kind, "transform"):
        options["transform"] = either
    return options


def _parse(
    scope: Scope,
    model: BaseEstimator,
    inputs: list[Variable],
    custom_parsers: object = None,
) -> list[Variable]:
    check_is_fitted(model)
    if is_classifier(model) and _predicts(scope, model):
        # Its public registration would make a classifier of every use of the class.
        return list(_parse_sklearn_classifier(scope, model, inputs, custom_parsers))
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    with _refusing(model):
        outputs = _guessed_outputs(scope, model, inputs)
    for name, dtype in outputs.items():
        operator.outputs.append(scope.declare_local_variable(name, _type(dtype)()))
    return list(operator.outputs)


def _guessed_outputs(
    scope: Scope, model: BaseEstimator, inputs: Sequence[Variable]
) -> dict[str, DTypeLike]:
    """Name the outputs. Later steps go by these types until `_convert` has run."""
    dtype = _floats(inputs)
    if isinstance(model, RBMOutlierDetector):
        options = scope.get_options(model, {"score_samples": False})
        names = ["scores", *["score_samples"] * options["score_samples"]]
        return {"label": np.int64, **dict.fromkeys(names, dtype)}
    if isinstance(model, RBMImputer):
        dtype = float if any(map(_is_double, inputs)) else dtype
        if any(are_text := text_columns(model)):
            pairs = zip(model.get_feature_names_out(), are_text, strict=True)
            return {name: object if is_text else dtype for name, is_text in pairs}
    return {"variable": dtype}


def _floats(inputs: Sequence[Variable]) -> DTypeLike:
    """Choose the results' type. Not all of skl2onnx's later steps can take float64."""
    are_double = list(map(_is_double, unmerged(inputs)))
    # In a ColumnTransformer it must agree with steps that keep their inputs' type.
    return float if (all if len(inputs) > 1 else any)(are_double) else np.float32


def _is_double(variable: Variable) -> bool:
    return isinstance(variable.type, DoubleTensorType)


def _type(dtype: DTypeLike) -> type[TensorType]:
    ((_, example),) = guess_initial_types(np.zeros(1, dtype), None)
    return type(example)


def _predicts(scope: Scope, model: BaseEstimator) -> bool:
    options = scope.get_options(model, {"transform": False}, fail=False) or {}
    can_predict = is_classifier(model) or is_regressor(model)
    return can_predict and not options.get("transform")


def _convert(
    scope: Scope, operator: Operator, container: ModelComponentContainer
) -> None:
    model, prefix = operator.raw_operator, scope.get_unique_variable_name("skboltz")
    with _refusing(model):
        inputs, names = read_inputs(model, operator.inputs)
        has_text = any(each.dtype == object for each in inputs)
        opset = _OLDEST_TEXT_OPSET if has_text else _OLDEST_OPSET
        if container.target_opset < opset:
            what = "an input of text" if has_text else "it"
            raise NotImplementedError(f"{what} needs target_opset={opset} or later")
        results = _results(scope, operator, inputs)
    # `add_node` takes longer with each node that there is.
    new_names = (f"{prefix}_{index}" for index in count())
    container.nodes += written([each.node for each in results], names, new_names)
    container.node_domain_version_pair_sets.add(("", opset))
    n_rows = operator.inputs[0].get_first_dimension()
    taken = {each.onnx_name for each in scope.input_variables}
    for result, output in zip(results, operator.outputs, strict=True):
        output.set_type(_type(result.dtype)([n_rows, *result.shape[1:]]))
        # skl2onnx would rename an input that is named like one of the graph's outputs.
        if output.is_leaf and legal_name(output.raw_name) in taken:
            name = scope.get_unique_variable_name(f"output_{output.raw_name}")
            output.set_onnx_name(name)
            output._raw_name = name  # noqa: SLF001
        container.add_node("Identity", names[result.node], output.full_name)


def _results(scope: Scope, operator: Operator, inputs: list[Value]) -> list[Value]:
    """Compute the outputs, each in its type."""
    model, outputs = operator.raw_operator, operator.outputs
    dtype, later = _floats(operator.inputs), outputs[-1].operators_inputs_
    if isinstance(model, RBMImputer):
        others = [each.is_leaf or each.operators_inputs_ for each in outputs[1:]]
        if others and not any(others):
            raise NotImplementedError(
                "it gives each column of a table with text as an output, and a union "
                "or a ColumnTransformer takes only the first. Put it before that step"
            )
        return imputed(model, inputs)
    if isinstance(model, RBMOutlierDetector):
        scores = outlier_scores(detector_of(model), inputs)[:, None]
        decisions = scores - model.offset_
        floats = [each.astype(dtype) for each in (decisions, scores)]
        return [np.where(decisions >= 0, 1, -1), *floats][: len(outputs)]
    cells = cells_of(first_model(model).codec, inputs)
    if not _predicts(scope, model):
        return [on_any_rows(partial(transform, model), cells).astype(dtype)]
    if any(map(_feeds_a_step, outputs)):
        raise NotImplementedError(
            "a later step takes its features, but skl2onnx asks for its predictions. "
            "Pass options={id(step): {'transform': True}} for it"
        )
    if is_regressor(model):
        ends = model.target_range_
        if loses_digits(ends, ends[1] - ends[0], _TOLERANCE).any():
            dtype = float
            if any(isinstance(x.outputs[0].type, FloatTensorType) for x in later):
                raise NotImplementedError(
                    "float32 has too few digits for its targets. Declare its output "
                    "as float64 in final_types"
                )
        return [on_any_rows(partial(predict, model), cells).astype(dtype)]
    proba = on_any_rows(partial(predict_proba, model), cells)
    labels = get_label_classes(scope, model)
    labels = Tensor(labels.astype(object if isinstance(labels[0], str) else np.int64))
    if any(each.type == "SklearnZipMap" for each in later):  # It takes only float32.
        dtype = np.float32
    return [labels[proba.argmax(axis=1)], proba.astype(dtype)]


def _feeds_a_step(variable: Variable) -> bool:
    return any(
        each.type not in _ENDINGS or any(map(_feeds_a_step, each.outputs))
        for each in variable.operators_inputs_
    )


@contextmanager
def _refusing(model: BaseEstimator) -> Iterator[None]:
    """Put the estimator's name before the reason why it has no graph."""
    try:
        yield
    except NotImplementedError as reason:
        raise NotImplementedError(
            f"This {type(model).__name__} cannot be converted to ONNX: {reason}."
        ) from reason
