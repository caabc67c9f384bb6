"""Finding a model inside whatever holds it, and reading its layers."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array
from ..._checks import check_count
from ..._data.containers.libraries import Native
from ..._data.shards import is_dask
from .base import Estimator
from .transformer import Transformer, model_of, read


@dataclass(frozen=True)
class Subject:
    """A fitted model of this package, and the Pipeline steps that come before it."""

    model: BaseEstimator
    earlier_steps: list[BaseEstimator]

    @property
    def name(self) -> str:
        return type(self.model).__name__

    def inputs(self, X: Native) -> Native:
        """Turn rows into what the model itself takes."""
        for step in self.earlier_steps:
            X = step.transform(X)
        return X

    def feature_names(self, given: Any) -> Any:
        """Name the model's input columns, or return None if they have no names."""
        if given is not None:
            return given
        if hasattr(self.model, "feature_names_in_") or not self.earlier_steps:
            return getattr(self.model, "feature_names_in_", None)
        names = getattr(self.earlier_steps[0], "feature_names_in_", None)
        for step in self.earlier_steps:
            if not hasattr(step, "get_feature_names_out"):
                return None
            names = step.get_feature_names_out(names)
        return names

    def unit_names(self, given: Any) -> Any:
        """Name the columns of `filters`, or return None if they have no names."""
        names, model = self.feature_names(given), model_of(self.model)
        if names is not None and len(names) != self.model.n_features_in_:
            return names  # They may be meant for the units themselves.
        return model.filter_names(names)

    def filters(self, layer: int, units: Array | None = None) -> Array:
        """Sketch a layer's units, or some, as rows of weights on the visible ones."""
        *below, top = self.weights_up_to(layer)
        chosen = top.T.copy() if units is None else top.T[units]
        filters = reduce(lambda rows, weights: rows @ weights.T, below[::-1], chosen)
        on_input: Array = model_of(self.model).readable(filters)
        return on_input

    def require(self, attribute: str, what: str) -> None:
        if not hasattr(self.model, attribute):
            raise self._lacks(what)

    def weights_up_to(self, layer: int) -> list[Array]:
        """List the weights (below x above) from the input to a hidden layer."""
        weights = self._upward_weights()
        layer = check_count(layer, "layer", -len(weights))
        if layer == 0 or layer > len(weights):
            raise ValueError(
                f"layer is {layer}, but layers are counted from 1, and the top hidden "
                f"layer of this {self.name} is {len(weights)}."
            )
        return weights[: layer % (len(weights) + 1)]

    def hidden_means(self, X: Native, layer: int) -> Array:
        """Compute one hidden layer's means, even if ``transform`` leaves it out."""
        depth, X = len(self.weights_up_to(layer)), self.inputs(X)
        model, rows = read(self.model, X.compute() if is_dask(X) else X)
        means: Array = model.features(rows, slice(depth - 1, depth))
        return means

    def _upward_weights(self) -> list[Array]:
        if not isinstance(self.model, Transformer):
            raise self._lacks("hidden units")
        weights: list[Array] = model_of(self.model).upward_weights
        if not weights:
            raise ValueError(
                f"This {self.name} has no hidden units. Its couplings are in weights_."
            )
        return weights

    def _lacks(self, what: str) -> TypeError:
        advice = ""
        if hasattr(self.model, "estimators_"):
            advice = " Pass one of its estimators_."
        elif hasattr(self.model, "estimator_"):
            advice = " Pass its estimator_."
        return TypeError(f"{self.name} has no {what} of its own.{advice}")


def find_subject(estimator: BaseEstimator) -> Subject:
    """Take the last of this package's models in a Pipeline, a search or on its own."""
    steps = _steps(estimator)
    for index in reversed(range(len(steps))):
        if isinstance(steps[index], Estimator):
            check_is_fitted(steps[index])
            return Subject(steps[index], steps[:index])
    raise TypeError(
        "estimator must be a fitted skboltz estimator, or a Pipeline or a fitted "
        f"search that has one as a step; got {estimator!r}."
    )


def _steps(estimator: BaseEstimator) -> list[BaseEstimator]:
    if isinstance(estimator, FrozenEstimator):
        return _steps(estimator.estimator)
    if isinstance(estimator, Pipeline):
        return [each for _, step in estimator.steps for each in _steps(step)]
    if hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    return [] if estimator is None or isinstance(estimator, str) else [estimator]
