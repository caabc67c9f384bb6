"""One interface to the densities that a Bayes classifier can hold."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from sklearn import neural_network
from sklearn.base import BaseEstimator, is_outlier_detector
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ..._backend import Array
from ..._data.codecs.standard import apply_standard_map, column_moments, standard_rows
from ..._data.codecs.unit_interval import apply_map, learn_map, value_range
from ..._data.rows import Rows, blocks
from ..._data.shards import map_parts
from ..._training.loop.journal import Journal
from ..common.validation import draw_seed
from ..density.base import DensityModel
from ..density.rbm import BernoulliRBM


class BoltzmannDensities:
    """This package's models. With binary units, all read the table through one map."""

    def __init__(self, X: Any, weight: Array | None, input_range: Array | None) -> None:
        if input_range is None:
            input_range, self._rows = learn_map(X, weight)
        else:
            self._rows = apply_map(X, input_range, weight)
        self.input_range: Array | None = input_range
        self.table = X

    def fit(self, model: Any, members: Array, journal: Journal, streaming: bool) -> Any:
        """Train on the rows, each with its share in ``members``."""
        model = copy.copy(model)
        rows, input_range = self._training_rows(
            model, self._rows.only(members), streaming
        )
        rows = rows.few() if journal.is_interrupted else rows
        return self._train(model, rows, input_range, journal, streaming)

    def _train(
        self,
        model: Any,
        rows: Rows,
        input_range: Any,
        journal: Journal,
        streaming: bool,
    ) -> Any:
        # Posteriors hang on differences of large numbers, so scoring is in float64.
        return model._train_as_part(
            rows, input_range, np.float64, journal, streaming=streaming
        )

    def usable(self, model: Any, shares: Array) -> Array:
        """Turn rows' shares in the classes into what `fit` can take."""
        return shares

    def log_numerators(self, models: Sequence[Any], index: Array | slice) -> Array:
        """Get log p(x) + log Z of rows in rising order, in a column for each model."""
        pairs = [(model, self._reader(model)) for model in models]

        def score(table: Any) -> Array:
            return np.column_stack(
                [
                    model._log_density(replace(rows, table=table), 0.0)
                    for model, rows in pairs
                ]
            )

        return _score_rows(score, self.table, index)

    def _reader(self, model: Any) -> Rows:
        return replace(self._rows, table=None, weight=None)

    def _training_rows(
        self, model: Any, rows: Rows, streaming: bool
    ) -> tuple[Rows, Any]:
        return rows, self.input_range


class RealDensities(BoltzmannDensities):
    """Models with Gaussian units. Each standardises its own class's rows.

    Their densities are in the input's units, and so stay comparable.
    """

    def __init__(self, X: Any, weight: Array | None, input_range: Array | None) -> None:
        value_range(X)
        self._rows, self.input_range = Rows(X, X.shape[1], weight=weight), None
        self.table = X

    def check_units(self, models: list[Any]) -> None:
        """Warn if the rows lie far from all classes."""
        means, ends = np.stack([model.input_range_ for model in models], axis=1)
        spread = (ends - means).max(axis=0) + means.std(axis=0)
        centre = means.mean(axis=0)
        apply_standard_map(self.table, np.array([centre, centre + spread]))

    @cached_property
    def _variance(self) -> Any:
        return column_moments(self.table, self._rows.weight)[-1]

    def _reader(self, model: Any) -> Rows:
        return replace(standard_rows(self.table, model.input_range_), table=None)

    def _training_rows(
        self, model: Any, rows: Rows, streaming: bool
    ) -> tuple[Rows, Any]:
        resume, X = model.__sklearn_is_fitted__(), self.table
        if resume and not streaming:  # Other classes' rows would look like other units.
            rows = standard_rows(X, model.input_range_, rows.weight)
        else:
            rows = model._learn_scale(
                X, rows.weight, resume=resume, streaming=streaming, wider=self._variance
            )
        return rows, model.input_range_


class OtherDensities:
    """Any estimators whose ``score_samples`` is a log-density. They get X as it is."""

    input_range = None

    def __init__(self, X: Any, weight: Array | None, input_range: Array | None) -> None:
        value_range(X)
        self.table, self._weight = X, weight

    def fit(
        self, density: Any, members: Array, journal: Journal, streaming: bool
    ) -> Any:
        density = copy.deepcopy(density)  # A fit that fails must leave it as it was.
        method = density.partial_fit if streaming else density.fit
        weight = members if self._weight is None else members * self._weight
        index = np.flatnonzero(weight)
        if self._weight is None and (weight[index] == 1).all():
            method(self.table[index])
        elif has_fit_parameter(density, "sample_weight"):
            method(self.table[index], sample_weight=weight[index])
        else:
            raise ValueError(f"{type(density).__name__} does not take sample_weight.")
        return density

    def usable(self, density: Any, shares: Array) -> Array:
        if has_fit_parameter(density, "sample_weight"):
            return shares
        whole: Array = np.eye(shares.shape[1])[shares.argmax(axis=1)]
        return whole

    def log_numerators(self, models: Sequence[Any], index: Array | slice) -> Array:
        def score(table: Any) -> Array:
            return np.column_stack([model.score_samples(table) for model in models])

        return _score_rows(score, self.table, index)


Densities: TypeAlias = BoltzmannDensities | OtherDensities


def _score_rows(score: Callable[[Any], Array], X: Any, index: Array | slice) -> Array:
    """Score rows where they are, and never copy many at once."""
    if isinstance(index, slice):
        return score(X[index])

    def score_part(table: Any, is_wanted: Any) -> list[Array]:
        picks = np.flatnonzero(is_wanted)
        return [
            score(table[picks[part]]) for part in blocks(len(picks), table.shape[1])
        ]

    is_wanted = np.zeros(X.shape[0], bool)
    is_wanted[index] = True
    return np.vstack(
        [each for part in map_parts(score_part, X, is_wanted) for each in part]
    )


def densities_like(estimator: Any) -> type[Densities]:
    if not isinstance(estimator, DensityModel):
        return OtherDensities
    is_fitted = estimator.__sklearn_is_fitted__()
    is_real = estimator._is_real if is_fitted else estimator._wants_real_units()
    return RealDensities if is_real else BoltzmannDensities


def check_density(estimator: Any) -> Any:
    """Refuse estimators whose scores cannot be compared between classes."""
    if isinstance(estimator, DensityModel):
        return estimator
    name = type(estimator).__name__
    if not isinstance(estimator, BaseEstimator) or not hasattr(
        estimator, "score_samples"
    ):
        raise TypeError(
            "estimator must be a density: an estimator whose score_samples is a "
            f"normalised log p(x). Got {estimator!r}."
        )
    for part in (estimator, *estimator.get_params().values()):
        if isinstance(part, neural_network.BernoulliRBM):
            raise ValueError(
                "scikit-learn's BernoulliRBM cannot be the estimator: its "
                "score_samples is a random pseudo-likelihood, not a normalised "
                "density, so classes cannot be compared. Use skboltz.BernoulliRBM."
            )
        if isinstance(part, Pipeline):
            raise ValueError(
                "A Pipeline cannot be the estimator: each class would fit its own "
                "preprocessing, and the densities would not be comparable. Put those "
                "steps before the classifier."
            )
        if isinstance(part, BernoulliRBM):
            raise ValueError(
                f"{name} would score its BernoulliRBM by pseudo-likelihood, which is "
                "not a density. Pass the RBM itself, and search over "
                "estimator__n_components."
            )
        if isinstance(part, DensityModel):
            raise ValueError(
                f"Inside {name}, each class's {type(part).__name__} would scale the "
                "input in its own way. Pass the model itself, and search over "
                "estimator__ options from outside."
            )
        if isinstance(part, BaseEstimator) and is_outlier_detector(part):
            raise ValueError(
                f"{type(part).__name__} cannot be the estimator: its score_samples is "
                "an outlier score, not a normalised density."
            )
    return estimator


def sample_density(density: Any, n_samples: int, rng: np.random.Generator) -> Array:
    if isinstance(density, DensityModel):  # The classifier warns once for all classes.
        return rng.permutation(density._sample(n_samples, rng))
    density = getattr(density, "best_estimator_", density)
    if not hasattr(density, "sample"):
        raise TypeError(f"{type(density).__name__} has no sample method.")
    if "random_state" in inspect.signature(density.sample).parameters:
        drawn = density.sample(n_samples, random_state=draw_seed(rng))
    else:
        # A mixture samples from its own seed, so it would repeat itself.
        density = copy.copy(density)
        density.random_state = draw_seed(rng)
        drawn = density.sample(n_samples)
    # A mixture also returns each row's component, and sorts the rows by it.
    return rng.permutation(drawn[0] if isinstance(drawn, tuple) else drawn)
