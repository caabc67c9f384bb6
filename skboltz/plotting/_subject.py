"""Finding the model to draw inside whatever holds it, and reading its layers."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._backend import Array
from .._estimators.common.base import Estimator
from .._estimators.common.option_checks import check_count


@dataclass(frozen=True)
class Subject:
    """A fitted model of this package, and the Pipeline steps that come before it."""

    model: Any
    earlier_steps: list[Any]

    @property
    def name(self) -> str:
        return type(self.model).__name__

    def inputs(self, X: Any) -> Any:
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

    def require(self, attribute: str, what: str) -> None:
        if not hasattr(self.model, attribute):
            raise self._lacks(what)

    def weights_up_to(self, layer: Any) -> list[Array]:
        """List the weights (below x above) from the input to a hidden layer."""
        layer, weights = check_count(layer, "layer"), self._upward_weights()
        if layer > len(weights):
            raise ValueError(
                f"layer is {layer}, but the top hidden layer of this {self.name} is "
                f"{len(weights)}."
            )
        return weights[:layer]

    def hidden_means(self, X: Any, layer: Any) -> Array:
        """Compute one hidden layer's means, even if ``transform`` leaves it out."""
        sizes = [each.shape[1] for each in self.weights_up_to(layer)]
        model, start = copy.copy(self.model), 0
        if hasattr(model, "output"):
            model.output, start = "all", sum(sizes[:-1])
        elif self._is_fine_tuned:  # It transforms to the layer under its last.
            model.coefs_ = model.coefs_[: layer + 1]
            model.intercepts_ = model.intercepts_[: layer + 1]
        features = np.asarray(model.transform(self.inputs(X)))
        return features[:, start : start + sizes[-1]]

    @property
    def _is_fine_tuned(self) -> bool:
        return hasattr(self.model, "coefs_") and hasattr(self.model, "estimator_")

    def _upward_weights(self) -> list[Array]:
        model = self.model
        if hasattr(model, "components_"):
            return [model.components_.T]
        if hasattr(model, "rbms_"):
            untied = getattr(model, "recognition_coefs_", [])
            return [*untied, *(rbm.components_.T for rbm in model.rbms_[len(untied) :])]
        if hasattr(model, "coefs_"):
            return list(model.coefs_[:-1] if self._is_fine_tuned else model.coefs_)
        if not hasattr(model, "weights_"):
            raise self._lacks("hidden units")
        n_visible = model.n_features_in_
        if len(model.weights_) == n_visible:
            raise ValueError(
                f"This {self.name} has no hidden units. Its couplings are in weights_."
            )
        return [model.weights_[:n_visible, n_visible:]]

    def _lacks(self, what: str) -> TypeError:
        advice = ""
        if hasattr(self.model, "estimators_"):
            advice = " Pass one of its estimators_."
        elif hasattr(self.model, "estimator_"):
            advice = " Pass its estimator_."
        return TypeError(f"{self.name} has no {what} of its own.{advice}")


def find_subject(estimator: Any) -> Subject:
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


def _steps(estimator: Any) -> list[Any]:
    if isinstance(estimator, FrozenEstimator):
        return _steps(estimator.estimator)
    if isinstance(estimator, Pipeline):
        return [each for _, step in estimator.steps for each in _steps(step)]
    if hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    return [] if estimator is None or isinstance(estimator, str) else [estimator]
