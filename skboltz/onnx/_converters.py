"""skl2onnx's side: an estimator's inputs and outputs, their types and their shapes."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx._parse import _parse_sklearn_classifier
from skl2onnx.common.data_types import (
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
    guess_proto_type,
    guess_tensor_type,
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
from .._data.containers.stacks import as_fitted, refuse_a_stack
from .._estimators.common.base import Estimator
from ._graph import DOUBLE, OLDEST_OPSET, Graph, Tensor, apply, hstack
from ._methods import predict, predict_proba, transform

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [True, False],
}
# The operators that only present a prediction. BaseEstimator other is a later step.
_ENDINGS = {"SklearnZipMap", "SklearnZipMapColumns", "SklearnIdentity", "SklearnCast"}


def register() -> None:
    for name in skboltz.__all__:
        kind = getattr(skboltz, name)
        if not (isinstance(kind, type) and issubclass(kind, Estimator)):
            continue
        options = _CLASSIFIER_OPTIONS if issubclass(kind, ClassifierMixin) else {}
        predicts = issubclass(kind, ClassifierMixin | RegressorMixin)
        if predicts and hasattr(kind, "transform"):
            options = options | {"transform": [True, False]}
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
    kind = guess_tensor_type(inputs[0].type)
    operator.outputs.append(scope.declare_local_variable("variable", kind))
    return list(operator.outputs)


def _predicts(scope: Scope, model: BaseEstimator) -> bool:
    options = scope.get_options(model, {"transform": False}, fail=False) or {}
    return (is_classifier(model) or is_regressor(model)) and not options.get(
        "transform"
    )


def _declare(operator: Operator) -> None:
    """Give the outputs their types and shapes."""
    model, scope = operator.raw_operator, operator.scope_inst
    last = operator.outputs[-1]
    n_rows = operator.inputs[0].get_first_dimension()
    if not _predicts(scope, model):
        width = len(model.get_feature_names_out())
    elif any(map(_feeds_a_step, operator.outputs)):
        raise _refusal(
            model,
            "a later step takes its features, but skl2onnx asks for its predictions. "
            "Pass options={id(step): {'transform': True}} for this step",
        )
    elif is_regressor(model):
        width = model.target_range_.shape[1]
    else:
        width, is_text = len(model.classes_), _labels(scope, model).dtype == object
        label_type = StringTensorType if is_text else Int64TensorType
        operator.outputs[0].set_type(label_type([n_rows]))
    # ZipMap takes nothing but float32.
    is_zipped = any(each.type == "SklearnZipMap" for each in last.operators_inputs_)
    kind = type(last.type or guess_tensor_type(operator.inputs[0].type))
    last.set_type((FloatTensorType if is_zipped else kind)([n_rows, width]))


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
    method: Callable[[BaseEstimator, Tensor], Tensor] = transform
    if _predicts(scope, model):
        method = predict if is_regressor(model) else predict_proba
    try:
        if container.target_opset < OLDEST_OPSET:
            raise NotImplementedError(f"it needs target_opset={OLDEST_OPSET} or later")
        found = method(model, _rows(graph, model, operator.inputs))
    except NotImplementedError as reason:
        raise _refusal(model, str(reason)) from None
    results = [found.cast(guess_proto_type(operator.outputs[-1].type))]
    if method is predict_proba:
        best = apply("ArgMax", found, axis=1, keepdims=0)
        results.insert(0, apply("Gather", _labels(scope, model), best))
    for result, output in zip(results, operator.outputs, strict=True):
        container.add_node("Identity", result.name, output.full_name)


def _rows(graph: Graph, model: BaseEstimator, inputs: list[Variable]) -> Tensor:
    """Check the inputs, which for a DataFrame are its columns, and join them."""
    for each in inputs:
        if isinstance(each.type, StringTensorType):
            raise NotImplementedError(
                f"its input {each.raw_name!r} is text, and the graph takes numbers only"
            )
    names = [each.raw_name for each in inputs]
    fitted = list(getattr(model, "feature_names_in_", []))
    if set(names) == set(fitted) and names != fitted:
        raise NotImplementedError(f"its inputs must be in the order {fitted}")
    shapes = [each.type.shape[1:] for each in inputs]
    if all(shape and all(isinstance(size, int) for size in shape) for shape in shapes):
        refuse_a_stack(model, as_fitted(model, np.zeros((1, *shapes[0]))))
        if (width := sum(map(math.prod, shapes))) != model.n_features_in_:
            raise NotImplementedError(
                f"it takes {model.n_features_in_} features, but is given {width}"
            )
    columns = [Tensor(graph, each.full_name).cast(DOUBLE) for each in inputs]
    return hstack(columns).reshape(0, model.n_features_in_)


def _labels(scope: Scope, classifier: BaseEstimator) -> Array:
    labels: Array = get_label_classes(scope, classifier)
    return labels.astype(object if isinstance(labels[0], str) else np.int64)


def _refusal(model: BaseEstimator, reason: str) -> NotImplementedError:
    return NotImplementedError(
        f"This {type(model).__name__} cannot be converted to ONNX: {reason}."
    )
