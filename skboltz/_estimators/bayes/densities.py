"""One interface to the densities that a Bayes classifier can hold."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, cast

import numpy as np
from sklearn import neural_network
from sklearn.base import BaseEstimator, is_classifier, is_outlier_detector
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ..._backend import Array
from ..._data.bulk import tame_range
from ..._data.codecs import Codec, Standard
from ..._data.codecs.standard import column_moments
from ..._data.ordering import is_continuous
from ..._data.ranges import value_range
from ..._data.rows import Rows, blocks
from ..._data.storage import Block, Matrix, map_parts
from ..._inference import run_lengths
from ..._machines.autoregressive import Autoregressive
from ..._machines.density import Density
from ..._machines.state import State
from ..._machines.streams import draw_seed
from ..._recipes.base import Recipe
from ..._recipes.bayes import (
    BinaryClassRecipe,
    ContinuousClassRecipe,
    TableRecipe,
    for_a_round,
)
from ..._recipes.summary import Summary
from ..._training.loop.journal import Journal
from ..._training.stages import Job, run_as_part
from ..._training.stages.base import streams_for
from ..common.parts import trained_part
from ..common.transformer import holding, model_of, recipe_of
from ..density.base import DensityModel
from ..density.rbm import BernoulliRBM


class Densities:
    """Any estimators whose ``score_samples`` is a log-density. They get X as it is."""

    input_range: Array | None = None

    def __init__(self, X: Matrix, weight: Array | None, streaming: bool) -> None:
        value_range(X)
        self.table, self._weight, self.streaming = X, weight, streaming

    def started(
        self, densities: list[BaseEstimator], codes: Array, journal: Journal
    ) -> list[BaseEstimator]:
        """Learn from all classes at once, before a first fit; that may be all of it."""
        return densities

    def check(self, densities: Sequence[BaseEstimator]) -> None:
        """Warn if the table is in other units than the densities."""

    def fit(
        self, density: BaseEstimator, members: Array, journal: Journal, is_round: bool
    ) -> BaseEstimator:
        """Train a copy on the ``members``, in a round of EM perhaps only briefly."""
        density = copy.deepcopy(density)  # A fit that fails must leave it as it was.
        method = density.partial_fit if self.streaming else density.fit
        weight, index = self._weight, np.flatnonzero(members)
        if weight is None:
            method(self.table[index])
        elif has_fit_parameter(density, "sample_weight"):
            method(self.table[index], sample_weight=weight[index])
        else:
            raise ValueError(f"{type(density).__name__} does not take sample_weight.")
        return density

    def log_numerators(
        self, densities: Sequence[BaseEstimator], index: Array | slice
    ) -> Array:
        """Get log p(x) + log Z of rows in rising order, a column for each density."""
        scorers = list(map(self._scorer, densities))

        def score(table: Block) -> Array:
            return np.column_stack([each(table) for each in scorers])

        def score_part(table: Block, is_wanted: Any) -> list[Array]:
            picks = np.flatnonzero(is_wanted)
            parts = blocks(len(picks), table.shape[1])
            return [score(table[picks[part]]) for part in parts]

        if isinstance(index, slice):
            return score(cast(Block, self.table)[index])
        # Score the rows where they are, and never copy many at once.
        is_wanted = np.zeros(self.table.shape[0], bool)
        is_wanted[index] = True
        return np.vstack([*chain(*map_parts(score_part, self.table, is_wanted))])

    def _scorer(self, density: BaseEstimator) -> Callable[[Block], Array]:
        return cast(Callable[[Block], Array], density.score_samples)


class BoltzmannDensities(Densities):
    """This package's estimators. They share a codec, so that the classes compare."""

    def __init__(self, codec: Codec, rows: Rows, streaming: bool) -> None:
        self._codec, self._rows, self.streaming = codec, rows, streaming
        self.table, self.input_range = rows.table, codec.input_range

    def fit(
        self, density: BaseEstimator, members: Array, journal: Journal, is_round: bool
    ) -> BaseEstimator:
        before = model_of(density) if density.__sklearn_is_fitted__() else None
        recipe = self._recipe(density)
        if before is not None:
            recipe.check_kept(before)
        job = self._job(density, before, members, journal)
        recipe = for_a_round(recipe, len(job.rows)) if is_round else recipe
        return trained_part(density, recipe, before, job, self.table)

    def _scorer(self, density: BaseEstimator) -> Callable[[Block], Array]:
        model = model_of(density)
        # It may be sent to a worker, so it must not hold the whole table.
        rows = replace(self._rows_to_score(model.codec), table=None, weight=None)
        return lambda table: model.log_density(replace(rows, table=table), 0.0)

    def _rows_to_score(self, codec: Codec) -> Rows:
        return self._rows

    def _coded(self, before: Any, members: Array) -> tuple[Codec, Rows]:
        """Get a class's codec and its training rows, given any codec from before."""
        return self._codec, self._rows.only(members)

    def _job(
        self,
        density: BaseEstimator,
        before: Density | None,
        members: Array,
        journal: Journal,
    ) -> Job:
        codec, rows = self._coded(before and before.codec, members)
        rows = rows.few() if journal.is_interrupted else rows
        streams = streams_for(before, density.random_state)
        # Posteriors hang on differences of large numbers, so scoring is in float64.
        return Job(rows, codec, np.float64, journal, self.streaming, *streams)

    def _recipe(self, density: BaseEstimator) -> Recipe:
        return cast(Recipe, recipe_of(density))


class GaussianDensities(BoltzmannDensities):
    """Each class standardises its own rows; its density is in the input's units."""

    def __init__(self, X: Matrix, weight: Array | None, streaming: bool) -> None:
        Densities.__init__(self, X, weight, streaming)

    def check(self, densities: Sequence[BaseEstimator]) -> None:
        means, ends = np.stack([each.input_range_ for each in densities], axis=1)
        spread = (ends - means).max(axis=0) + means.std(axis=0)
        centre = means.mean(axis=0)
        Standard(np.array([centre, centre + spread])).encode(self.table)

    @cached_property
    def _variance(self) -> Array:
        X, weight = self.table, self._weight
        variance: Array = column_moments(X, weight, limits=tame_range(X, weight))[-1]
        return variance

    def _rows_to_score(self, codec: Codec) -> Rows:
        return cast(Standard, codec).unchecked(self.table)

    def _coded(self, before: Any, members: Array) -> tuple[Codec, Rows]:
        X, weight = self.table, Rows.of(self.table, self._weight).only(members).weight
        if before is None or self.streaming:
            moments = before and before.moments
            return Standard.measured(X, weight, moments, self._variance)
        # Other classes' rows would look like other units.
        return before, before.unchecked(X, weight, tame_range(X, weight))


class DefaultRBMs(BoltzmannDensities):
    """The classifier's own RBMs; see `_recipes.bayes`."""

    _common: State | None = None

    @cached_property
    def _is_continuous(self) -> bool:
        return is_continuous(self._rows)

    def started(
        self, densities: list[BaseEstimator], codes: Array, journal: Journal
    ) -> list[BaseEstimator]:
        """The common start has seen no label, so the folds of EM share it."""
        recipe = self._recipe(densities[0])
        if isinstance(recipe, BinaryClassRecipe) and self._common is None:
            job = self._job(densities[0], None, codes >= 0, journal)
            stages = recipe.common_stages(Summary.of(job, None))
            self._common = run_as_part(stages, None, job).state
        return densities

    def _recipe(self, density: BaseEstimator) -> Recipe:
        # Up to format 4, the values that "auto" took were saved as its options.
        plain = type(density)(density.n_components, device=density.device)
        fields = vars(recipe_of(plain))
        if self._is_continuous:
            return ContinuousClassRecipe(**fields)
        return BinaryClassRecipe(**fields, common=self._common)


class DefaultForTables(BoltzmannDensities):
    """One `AutoregressiveRBM` that reads the label; see `_recipes.bayes`."""

    def started(
        self, densities: list[BaseEstimator], codes: Array, journal: Journal
    ) -> list[BaseEstimator]:
        if not self._rows.storage.is_at_hand:  # Workers get no labels.
            return densities
        labels = np.where(codes < len(densities), codes, -1)
        job = self._job(densities[0], None, labels >= 0, journal)
        job = replace(job, rows=replace(job.rows, labels=labels))
        stages = self._recipe(densities[0]).shared_stages(job, len(densities))
        whole: Autoregressive = run_as_part(stages, None, job)
        stack = whole.network.stack.converted(lambda each: each.astype(float))
        networks = whole.network.with_stack(stack).by_class()

        def of_class(code: int, density: BaseEstimator) -> BaseEstimator:
            if not len(rows := self._rows.only(codes == code)):
                return density
            state = replace(whole.state, network=networks[code], running_sums={})
            state = replace(state, n_rows=len(rows), total_weight=rows.total_weight)
            stream, _ = streams_for(None, density.random_state)
            return holding(density, replace(whole, state=state, stream=stream))

        return [of_class(*each) for each in enumerate(densities)]

    def _recipe(self, density: BaseEstimator) -> TableRecipe:
        return TableRecipe(**vars(recipe_of(density)))


def check_density(estimator: BaseEstimator) -> BaseEstimator:
    """Refuse estimators whose scores cannot be compared between classes."""
    if isinstance(estimator, DensityModel):
        return estimator
    name = type(estimator).__name__
    scores = isinstance(estimator, BaseEstimator) and hasattr(
        estimator, "score_samples"
    )
    if not scores or is_classifier(estimator):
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


def sample_density(
    density: BaseEstimator, n_samples: int, rng: np.random.Generator
) -> Array:
    if isinstance(density, DensityModel):  # The classifier warns once for all classes.
        return rng.permutation(
            model_of(density).sample(n_samples, rng, run_lengths.DEFAULT.sampling)[0]
        )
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
