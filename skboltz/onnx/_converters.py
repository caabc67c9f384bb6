"""skl2onnx's side: an estimator's inputs and outputs, their types and their shapes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx._parse import _parse_sklearn_classifier
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
    TensorType,
    guess_proto_type,
)
from skl2onnx.common.utils_classifier import get_label_classes
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    RegressorMixin,
    is_classifier,
    is_regressor,
)
from sklearn.utils.validation import check_is_fitted

import skboltz

from .._backend import Array
from .._data.codecs import Mixed
from .._estimators.common.base import Estimator
from .._estimators.density.imputer import RBMImputer
from .._estimators.outliers import RBMOutlierDetector, detector_of
from ._fields import needs_text
from ._filling import SPELLED, fills_by_column, imputed, kept_columns
from ._graph import (
    OLDEST_OPSET,
    Graph,
    Tensor,
    look_up,
    on_any_rows,
    where,
)
from ._inputs import Inputs, is_text, legal_name, loses_digits, matched, unmerged
from ._methods import first_model, predict, predict_proba, transform
from ._outliers import outlier_scores

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [True, False],
}
# The operators that only present a prediction. Any other is a later step.
_ENDINGS = {"SklearnZipMap", "SklearnZipMapColumns", "SklearnIdentity", "SklearnCast"}
# A target is returned as float64 if float32 would round it by this share of its spread.
_TOLERANCE = 1e-4


def register() -> None:
    for name in skboltz.__all__:
        kind = getattr(skboltz, name)
        if not (isinstance(kind, type) and issubclass(kind, Estimator)):
            continue
        options = _CLASSIFIER_OPTIONS if issubclass(kind, ClassifierMixin) else {}
        predicts = issubclass(kind, ClassifierMixin | RegressorMixin)
        if predicts and hasattr(kind, "transform"):
            options = options | {"transform": [True, False]}
        if kind is RBMOutlierDetector:
            options = {"score_samples": [True, False]}
        update_registered_converter(
            kind, f"Skboltz{name}", _declare, _convert, parser=_parse, options=options
        )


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
    for name, kind in outputs.items():
        operator.outputs.append(scope.declare_local_variable(name, kind()))
    return list(operator.outputs)


def _guessed_outputs(
    scope: Scope, model: BaseEstimator, inputs: Sequence[Variable]
) -> dict[str, type[TensorType]]:
    """Name the outputs. Later steps go by these types until `_declare` has run."""
    kind = _floats(inputs)
    if isinstance(model, RBMOutlierDetector):
        options = scope.get_options(model, {"score_samples": False})
        names = ["scores", *["score_samples"] * options["score_samples"]]
        return {"label": Int64TensorType} | dict.fromkeys(names, kind)
    if not isinstance(model, RBMImputer):
        return {"variable": kind}
    if any(isinstance(each.type, DoubleTensorType) for each in inputs):
        kind = DoubleTensorType
    codec = first_model(model).codec
    if not (isinstance(codec, Mixed) and fills_by_column(model)):
        return {"variable": kind}
    pairs = zip(model.get_feature_names_out(), kept_columns(model), strict=True)
    return {
        name: StringTensorType if needs_text(codec.fields[place]) else kind
        for name, place in pairs
    }


def _floats(inputs: Sequence[Variable]) -> type[TensorType]:
    """Choose the results' type. Not all of skl2onnx's later steps can take float64."""
    are_double = [isinstance(x.type, DoubleTensorType) for x in unmerged(inputs)]
    # In a ColumnTransformer it must agree with steps that keep their inputs' type.
    is_double = all(are_double) if len(inputs) > 1 else any(are_double)
    kind: type[TensorType] = DoubleTensorType if is_double else FloatTensorType
    return kind


def _predicts(scope: Scope, model: BaseEstimator) -> bool:
    options = scope.get_options(model, {"transform": False}, fail=False) or {}
    can_predict = is_classifier(model) or is_regressor(model)
    return can_predict and not options.get("transform")


def _declare(operator: Operator) -> None:
    """Give the outputs their types and shapes."""
    model, scope = operator.raw_operator, operator.scope_inst
    n_rows = operator.inputs[0].get_first_dimension()
    with _refusing(model):
        if _predicts(scope, model) and any(map(_feeds_a_step, operator.outputs)):
            raise NotImplementedError(
                "a later step takes its features, but skl2onnx asks for its "
                "predictions. Pass options={id(step): {'transform': True}} for it"
            )
        types = _output_types(scope, model, operator)
    for output, (kind, shape) in zip(operator.outputs, types, strict=True):
        output.set_type(kind([n_rows, *shape]))
    # skl2onnx would rename an input that has the name of one of the graph's outputs.
    taken = {each.onnx_name for each in scope.input_variables}
    for output in operator.outputs:
        if output.is_leaf and legal_name(output.raw_name) in taken:
            name = scope.get_unique_variable_name(f"output_{output.raw_name}")
            output.set_onnx_name(name)
            output._raw_name = name  # noqa: SLF001


def _output_types(
    scope: Scope, model: BaseEstimator, operator: Operator
) -> list[tuple[type[TensorType], list[int]]]:
    """List each output's type, and the shape of a row of it."""
    kind, last = _floats(operator.inputs), operator.outputs[-1]
    if isinstance(model, RBMOutlierDetector):
        return [(Int64TensorType, [1]), *[(kind, [1])] * (len(operator.outputs) - 1)]
    if isinstance(model, RBMImputer):
        others = [x.is_leaf or x.operators_inputs_ for x in operator.outputs[1:]]
        if others and not any(others):
            raise NotImplementedError(
                "it gives each column of a table with text as an output, and a union "
                "or a ColumnTransformer takes only the first. Put it before that step"
            )
        return _filled_types(model, operator.inputs)
    if not _predicts(scope, model):
        return [(kind, [len(model.get_feature_names_out())])]
    if is_regressor(model):
        ends = model.target_range_
        if loses_digits(ends, ends[1] - ends[0], _TOLERANCE).any():
            kind = DoubleTensorType
            later = (x.outputs[0] for x in last.operators_inputs_)
            if any(isinstance(each.type, FloatTensorType) for each in later):
                raise NotImplementedError(
                    "float32 has too few digits for its targets. Declare its output "
                    "as float64 in final_types"
                )
        return [(kind, [ends.shape[1]])]
    label = (
        StringTensorType if _labels(scope, model).dtype == object else Int64TensorType
    )
    # ZipMap takes nothing but float32.
    if any(each.type == "SklearnZipMap" for each in last.operators_inputs_):
        kind = FloatTensorType
    return [(label, []), (kind, [len(model.classes_)])]


def _filled_types(
    imputer: RBMImputer, variables: Sequence[Variable]
) -> list[tuple[type[TensorType], list[int]]]:
    """Observed values never change, so each type must hold those of its inputs."""
    variables, widths = matched(imputer, variables)
    given = [
        type(x.type)
        for x, width in zip(variables, widths, strict=True)
        for _ in range(width)
    ]
    codec, kept = first_model(imputer).codec, kept_columns(imputer)
    if not (isinstance(codec, Mixed) and fills_by_column(imputer)):
        is_single = set(given) == {FloatTensorType}
        return [(FloatTensorType if is_single else DoubleTensorType, [len(kept)])]
    is_same = [
        field.kind in SPELLED or kind is FloatTensorType
        for field, kind in zip(codec.fields, given, strict=True)
    ]
    return [(given[x] if is_same[x] else DoubleTensorType, [1]) for x in kept]


def _feeds_a_step(variable: Variable) -> bool:
    return any(
        each.type not in _ENDINGS or any(map(_feeds_a_step, each.outputs))
        for each in variable.operators_inputs_
    )


def _convert(
    scope: Scope, operator: Operator, container: ModelComponentContainer
) -> None:
    model, prefix = operator.raw_operator, scope.get_unique_variable_name("skboltz")
    graph = Graph(container.add_node, (f"{prefix}_{index}" for index in count()))
    with _refusing(model):
        if (opset := container.target_opset) < OLDEST_OPSET:
            raise NotImplementedError(f"it needs target_opset={OLDEST_OPSET} or later")
        inputs = Inputs.of(graph, model, first_model(model), operator.inputs, opset)
        results = _results(scope, model, inputs, len(operator.outputs))
    for result, output in zip(results, operator.outputs, strict=True):
        if not is_text(output):
            result = result.cast(guess_proto_type(output.type))
        container.add_node("Identity", result.name, output.full_name)


def _results(
    scope: Scope, model: BaseEstimator, inputs: Inputs, n_outputs: int
) -> list[Tensor]:
    if isinstance(model, RBMImputer):
        return imputed(model, inputs)
    if isinstance(model, RBMOutlierDetector):
        scores = outlier_scores(detector_of(model), inputs)
        decisions = scores - model.offset_
        return [where(decisions >= 0, 1.0, -1.0), decisions, scores][:n_outputs]
    method: Callable[[BaseEstimator, Tensor], Tensor] = transform
    if _predicts(scope, model):
        method = predict if is_regressor(model) else predict_proba
    cells = inputs.cells(first_model(model).codec)
    found = on_any_rows(partial(method, model), cells, model.n_features_in_)
    if method is not predict_proba:
        return [found]
    return [look_up(_labels(scope, model), found.argmax().reshape(-1)), found]


def _labels(scope: Scope, classifier: BaseEstimator) -> Array:
    labels: Array = get_label_classes(scope, classifier)
    return labels.astype(object if isinstance(labels[0], str) else np.int64)


@contextmanager
def _refusing(model: BaseEstimator) -> Iterator[None]:
    """Put the estimator's name before the reason why it has no graph."""
    try:
        yield
    except NotImplementedError as reason:
        raise NotImplementedError(
            f"This {type(model).__name__} cannot be converted to ONNX: {reason}."
        ) from None
