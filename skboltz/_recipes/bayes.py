"""What the Bayes classifier's fit does, with the densities that it chooses itself.

Bayes' rule takes differences of log-densities, so their errors should cancel. On a
table, one autoregressive model reads the label as its first column. On binary rows,
each class's RBM starts from one of all rows, and moves only as far as its own rows
warrant. Continuous rows, such as pixels, get an RBM's usual training.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from .._data.rows import Rows
from .._machines.state import State
from .._machines.undirected import Undirected
from .._training.balancing import full_rate
from .._training.options import Options
from .._training.stages import (
    Balance,
    Job,
    Shrink,
    Stage,
    Train,
    TrainGivenLabel,
    TrainMasked,
)
from .._training.stages.on_rows import small_start
from .autoregressive import AutoregressiveRecipe
from .base import Recipe
from .likelihood import affordable_epochs, balancing_budget, resolve
from .rbm import RBMRecipe
from .summary import Summary

AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)

# The smallest size is quick to normalise exactly.
_FEATURES_PER_UNIT, _ROWS_PER_UNIT, _MIN_UNITS, _MAX_UNITS = 4, 30, 16, 200
_DECAY, _BATCH, _MIN_UPDATES, _MAX_EPOCHS = 3.0, 32, 800, 100
# The training time (rate times updates) is the rows over the data's variance, times a
# factor that grows with them. A tiny class counts some more, to get away at all.
_EXTRA_ROWS, _ROWS_PER_FACTOR, _MAX_FACTOR, _MIN_COMMON_TIME = 10, 1000, 10, 150
# A round of EM visits so many rows of each class, in at least so many epochs.
_ROUND_VISITS, _ROUND_EPOCHS = 1000, 2
_LABELS_PER_BIN, _MIN_BINS, _MAX_BINS = 3, 8, 32


def n_bins(n_labelled: int | None) -> int:
    """Give a number no more bins than the labels can fill. A stream has no count."""
    count = _MAX_BINS if n_labelled is None else n_labelled // _LABELS_PER_BIN
    return min(max(count, _MIN_BINS), _MAX_BINS)


def n_hidden(n_features: int, n_rows: int | None, n_classes: int) -> int:
    """Size each class's RBM. The number of rows is unknown in a stream."""
    size = n_features // _FEATURES_PER_UNIT
    if n_rows is not None:
        size = min(size, n_rows // n_classes // _ROWS_PER_UNIT)
    return min(max(size, _MIN_UNITS), _MAX_UNITS)


@dataclass(frozen=True, kw_only=True)
class TableRecipe(AutoregressiveRecipe):
    """A class trains on its own only after the first fit, or in a stream."""

    def _stage(self, n_rows: int, streaming: bool) -> TrainMasked:
        stage = super()._stage(n_rows, streaming)
        # On few rows, the networks would learn chance differences between the classes,
        # and no rows can be spared to stop them.
        if n_rows < 300 and not streaming:
            options = stage.options.having(
                dropout=0.3,
                l2_decay=8 / n_rows,
                early_stopping=False,
                schedule="linear",
            )
            stage = replace(stage, options=options, sizes=(32, 32))
        # Networks that read numbers finely find chance differences too, and grow too
        # sure. Coarse numbers need fewer inputs.
        return replace(stage, n_inputs=min(stage.n_inputs, 96), n_waves=3)

    def shared_stages(self, job: Job, n_classes: int) -> list[Stage]:
        (stage,) = self.stages(job, None)
        return [TrainGivenLabel(**vars(stage), n_classes=n_classes)]


@dataclass(frozen=True, kw_only=True)
class BinaryClassRecipe(RBMRecipe):
    """Tempered chains keep the modes' weights right, so nothing is balanced."""

    # The model of all rows. A stream has none.
    common: State | None = None

    def common_stages(self, data: Summary) -> list[Stage]:
        options = self._options(data, _MIN_COMMON_TIME)
        options = options.having(l2_decay=_DECAY / data.n_rows)
        return [Train(options=options, size=self.sizes[0], start=small_start)]

    def stages(self, job: Job, before: Undirected | None) -> list[Stage]:
        options = self._options(Summary.of(job, before))
        start = small_start if self.common is None else partial(_start, self.common)
        train = Train(options=options, size=self.sizes[0], start=start)
        # A chunk, or a round of EM, is too short to grow shrunken weights back.
        if job.streaming or "n_iter" not in options.auto:
            return [train]
        # Interactions are less sure than means, so each class gives up a part of them.
        return [train, Shrink(options=options, kept_share=0.7)]

    def _options(self, data: Summary, least_time: float = 0) -> Options:
        options = self.layers[0].having(
            algorithm="pt", n_temperatures=5, warns_of_collapse=False
        )
        if data.streaming:
            return resolve(options, data, self.sizes)
        n_rows, variance = data.n_rows, max(data.variance, 1)
        factor = min(max(n_rows / _ROWS_PER_FACTOR, 1), _MAX_FACTOR)
        # The schedule halves the mean rate.
        total = 2 * max(factor * (n_rows + _EXTRA_ROWS) / variance, least_time)
        highest, per_epoch = full_rate(variance) / 2, max(n_rows / _BATCH, 1)
        wanted = min(max(total / highest, _MIN_UPDATES) / per_epoch, _MAX_EPOCHS)
        options = options.where_auto(n_iter=affordable_epochs(wanted, n_rows, 1))
        return options.having(
            learning_rate=min(highest, total / (options.n_iter * per_epoch)),
            batch_size=_BATCH,
            schedule="cosine",
        )


@dataclass(frozen=True, kw_only=True)
class ContinuousClassRecipe(RBMRecipe):
    def _corrections(self, options: Options, data: Summary) -> list[Stage]:
        """Pixels are classified by their interactions, so these must grow back."""
        budget = balancing_budget(options, data, self.sizes, for_features=False)
        budget = min(budget, 200_000)  # Precise shares would not help to classify.
        return [Balance(options=options, budget=budget)] if budget else []


def for_a_round(recipe: AnyRecipe, n_rows: int) -> AnyRecipe:
    """Shorten any density's training: EM needs each round only to improve it."""
    n_epochs = max(math.ceil(_ROUND_VISITS / n_rows), _ROUND_EPOCHS)

    def shortened(options: Options) -> Options:
        n_iter = min(options.where_auto(n_iter=n_epochs).n_iter, n_epochs)
        return options.having(n_iter=n_iter, auto=options.auto - {"n_iter"})

    return replace(recipe, layers=list(map(shortened, recipe.layers)))


def _start(common: State, rows: Rows, n_hidden: int, seed: int) -> State:
    state = replace(common, seed=seed, n_epochs=0, n_updates=0)
    return state.having_seen(rows, add=False)
