"""The Bayes classifier's own densities, which are trained to be compared.

Bayes' rule takes differences of log-densities. So every class starts from one model
of all rows, whose errors then cancel, and moves from it only as far as its own rows
warrant. Tempered chains keep the weights of its modes right on the way. In the end
it is softened towards naive Bayes.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

from .._data.rows import Rows
from .._machines.state import State
from .._model.units import GroupedUnits
from .._training.options import Options
from .._training.stages import Balance, Job, Shrink, Stage
from .._training.stages.on_rows import small_start
from .likelihood import affordable_epochs, balancing_budget
from .rbm import RBMRecipe
from .summary import Summary

# The smallest size is quick to normalise exactly.
_FEATURES_PER_UNIT, _ROWS_PER_UNIT, _UNITS_PER_CLASS = 4, 30, 2
_MIN_UNITS, _MAX_UNITS = 16, 200
_MAX_BATCH, _MIN_UPDATES, _MAX_EPOCHS = 32, 800, 100
_RATE, _DECAY = 1.5, 3.0
# The training time (rate times updates) is the rows over the data's variance, times a
# factor that grows with them. A tiny class counts some more, to get away at all.
_EXTRA_ROWS, _ROWS_PER_FACTOR, _MAX_FACTOR = 10, 1000, 10
_MIN_COMMON_TIME = 150
# Interactions are less sure than means, so each class gives up a part of them.
_KEPT_SHARE = 0.7
# Tables train longer, but less so as pairs of columns, which agree by chance, abound.
_TABLE_FACTOR, _FEW_COLUMNS, _TABLE_KEPT_SHARE = 12, 16, 0.8
# Enough to grow shrunken weights back. Precise shares of modes do not help to classify.
_CONTINUOUS_BUDGET = 500_000

_TEMPERED: dict[str, object] = {
    "algorithm": "pt",
    "n_temperatures": 5,
    "balance": False,
}


def n_hidden(
    n_features: int, n_rows: int | None, n_classes: int, is_table: bool
) -> int:
    """Size each class's RBM. The number of rows is unknown in a stream."""
    size = n_features // _FEATURES_PER_UNIT
    if n_rows is not None:
        size = min(size, n_rows // n_classes // _ROWS_PER_UNIT)
    # The model that all classes of a table start from needs room for each.
    fewest = max(_MIN_UNITS, _UNITS_PER_CLASS * n_classes * is_table)
    return min(max(size, fewest), _MAX_UNITS)


def common_options(job: Job) -> dict[str, object]:
    """Get the estimator's options for the model of all rows."""
    options = _options_for_time(Summary.of(job, None), 1, _MIN_COMMON_TIME)
    return options | {"l2_decay": _DECAY / len(job.rows)}


def class_options(job: Job) -> dict[str, object]:
    if job.streaming:
        return _TEMPERED | {"learning_rate": "auto", "batch_size": "auto"}
    factor = _TABLE_FACTOR * min(_FEW_COLUMNS / len(job.codec.spans), 1) ** 2
    return _options_for_time(
        Summary.of(job, None), max(factor * job.codec.reads_tables, 1)
    )


def from_common(
    recipe: RBMRecipe, common: State | None, job: Job, *, softens: bool
) -> RBMRecipe:
    """Let a recipe start from the model of all rows, if there is one yet."""
    options = recipe.layers[0].having(warns_of_collapse=False)
    start = small_start if common is None else partial(_start, common)
    recipe = replace(recipe, layers=[options], start=start)
    return _SoftenedRecipe(**vars(recipe)) if softens else recipe


def for_continuous(recipe: RBMRecipe) -> RBMRecipe:
    return _ContinuousRecipe(**vars(recipe))


@dataclass(frozen=True, kw_only=True)
class _SoftenedRecipe(RBMRecipe):
    def _corrections(self, options: Options, data: Summary) -> list[Stage]:
        is_table = isinstance(data.units, GroupedUnits)
        kept = _TABLE_KEPT_SHARE if is_table else _KEPT_SHARE
        return [Shrink(options=options, kept_share=kept)]


@dataclass(frozen=True, kw_only=True)
class _ContinuousRecipe(RBMRecipe):
    def _corrections(self, options: Options, data: Summary) -> list[Stage]:
        """Pixels are classified by their interactions, so these must grow back."""
        budget = balancing_budget(options, data, self.sizes, for_features=False)
        budget = min(budget, _CONTINUOUS_BUDGET)
        return [Balance(options=options, budget=budget)] if budget else []


def _start(common: State, rows: Rows, n_hidden: int, seed: int) -> State:
    state = replace(common, seed=seed, n_epochs=0, n_updates=0)
    return state.having_seen(rows, add=False)


def _options_for_time(
    data: Summary, factor: float, least: float = 0
) -> dict[str, object]:
    n_rows, variance = data.n_rows, max(data.variance, 1)
    factor *= min(max(n_rows / _ROWS_PER_FACTOR, 1), _MAX_FACTOR)
    training_time = max(factor * (n_rows + _EXTRA_ROWS) / variance, least)
    # The schedule halves the mean rate.
    highest, size = _RATE / math.sqrt(variance + 16), min(n_rows, _MAX_BATCH)
    n_updates, per_epoch = max(2 * training_time / highest, _MIN_UPDATES), n_rows / size
    n_iter = affordable_epochs(min(n_updates / per_epoch, _MAX_EPOCHS), n_rows, 1)
    return _TEMPERED | {
        "learning_rate": min(highest, 2 * training_time / (n_iter * per_epoch)),
        "batch_size": _MAX_BATCH,
        "n_iter": n_iter,
        "schedule": "cosine",
    }
