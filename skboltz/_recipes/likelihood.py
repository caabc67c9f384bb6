"""What "auto" stands for when a network is trained on the likelihood of rows.

The data's total variance is its natural scale: gradients grow with it, and a
model starts to memorise rows once its training time, ``rate * updates``, passes a few
times ``n_rows / variance``.
"""

import math
from collections.abc import Sequence

from .._model.units import CountUnits, GaussianUnits, GroupedUnits
from .._training.balancing import LARGEST_BUDGET, LEAST_BUDGET, full_rate
from .._training.options import Options
from .._training.starts import INITIAL_VARIANCE
from .memory import count_weights
from .summary import Summary

# The smallest batch is scikit-learn's, so that a given rate means the same.
MIN_BATCH, _MAX_BATCH, BATCHES_PER_EPOCH = 10, 64, 50
# Fewer updates leave features near their start. Tiny data gets 4 for each value.
MIN_UPDATES, _UPDATES_PER_VALUE = 1500, 4
# Tiny data may go on to the second limit, to get its updates.
MAX_EPOCHS, MAX_TINY_EPOCHS = 200, 500
# Ceilings on a fit's time: rows visited, and that times the number of weights.
_MAX_VISITS, _MAX_WORK = 2e6, 1e12
# Early stopping judges by likelihood, which needs many chains that keep up.
_CAREFUL_STEPS, _CAREFUL_BATCH, _CAREFUL_BATCHES, _CAREFUL_SHARE = 5, 128, 12, 0.35

# The safe training time for each row, over the variance.
_TIME_PER_ROW = 10.0
# Features gain from so many times that time. Those of a table gain less, since its
# coded input follows them.
_EXCESS, _TABLE_EXCESS = 8, 2
# On narrow data, longer training only shrinks the weights that carry the input.
_MAX_TIME_PER_UNIT = 30
# Shares of that rate. Adam's steps are normalised; a rate that never falls must be
# lower than one that does; Gaussian means have no bound; weights inside a layer learn
# sooner than those between layers; and drawn categories are a noisy teacher.
_ADAM_SHARE, CONSTANT_SHARE, _GAUSSIAN_SHARE, _COUPLED_SHARE = 0.02, 0.4, 0.1, 0.3
_DRAWN_CELLS_SHARE = 0.4
# Mostly missing rows follow the model, and hardly hold it back from running away.
MIN_OBSERVED_SHARE, _MOSTLY_MISSING_RESTART_CHANCE = 0.5, 0.1

# Before so many updates the weights are small, and chains mix.
_MODE_UPDATES = 200
# The budget for balancing is for two refits. At its floor, in multiply-adds, each takes
# about a second.
_STEPS_PER_VISIT, _LEAST_WORK = 1.5, 8e10
# The share of the budget for a model that is mostly wanted for its features.
_FEATURES_SHARE = 1 / 8


def resolve(
    options: Options,
    data: Summary,
    sizes: Sequence[int],
    *,
    n_values: float = math.inf,
    gain: float = 1.0,
    is_coupled: bool = False,
) -> Options:
    """Choose each "auto" for hidden layers of these sizes.

    A wide layer of a deep model has no more to learn than the ``n_values`` of the
    input hold. ``gain`` is what its fields are multiplied by.
    """
    has_own_rate, counts = "learning_rate" not in options.auto, _counts(data)
    options = scheduled(options, data.streaming).where_auto(
        optimizer="adam" if counts else "sgd",
        n_gibbs_steps=_CAREFUL_STEPS if options.early_stopping else 1,
    )
    if counts and options.optimizer == "adam":
        options = _for_counts(options, data, counts.length)
    else:
        options = options.where_auto(batch_size=_batch_size(options, data))
        size = min(options.batch_size, math.inf if data.streaming else data.n_rows)
        rate = _sgd_rate(data, sizes, size)
        enough = _enough_updates(data, rate)
        least = min(enough, _UPDATES_PER_VALUE * n_values)
        n_epochs = _n_epochs(options, data, sizes[0], size, rate, least, is_coupled)
        if is_coupled and not data.streaming:  # Even those updates could memorise.
            rate = min(rate, _safe_training_time(data) / enough)
        rate = _adapted(rate, options, data, is_coupled) / gain
        options = options.where_auto(n_iter=n_epochs, learning_rate=rate)

    # scikit-learn's training is a constant rate of the user's, on values as they are.
    follows_sklearn = has_own_rate and options.optimizer == "sgd" and not is_coupled
    is_mostly_missing = data.observed_share < MIN_OBSERVED_SHARE and not has_own_rate
    return options.having(
        binarizes=not (follows_sklearn and "schedule" in options.auto),
        restart_chance=is_mostly_missing * _MOSTLY_MISSING_RESTART_CHANCE,
    )


def scheduled(options: Options, streaming: bool, is_averaged: bool = False) -> Options:
    """Let an automatic rate fall to zero. A chunk gets one pass at a constant rate.

    An average of the weights does what a falling rate would.
    """
    if streaming:
        auto = options.auto - {"n_iter"}
        return options.having(schedule="constant", n_iter=1, auto=auto)
    falls = "learning_rate" in options.auto and not is_averaged
    return options.where_auto(schedule="linear" if falls else "constant")


def is_balanced(options: Options, data: Summary) -> bool:
    """Say whether the modes' weights are corrected after training with these options.

    "auto" leaves a rate of the user's alone, as the user's own algorithm, and also
    early stopping, which has judged the density by its likelihood.
    """
    if "balance" not in options.auto:
        return options.balance
    n_updates = options.n_iter * math.ceil(data.n_rows / options.batch_size)
    is_short = "n_iter" not in options.auto and n_updates < _MODE_UPDATES
    is_exempt = data.streaming or options.early_stopping or is_short
    return "learning_rate" in options.auto and not is_exempt


def balancing_budget(
    options: Options,
    data: Summary,
    sizes: Sequence[int],
    *,
    for_features: bool,
    depth: int = 1,
) -> int:
    """Count the Gibbs steps of one chain that balancing may take; 0 if it is not run.

    "auto" follows the rows that training visited, above a floor for each of the
    model's ``depth`` hidden layers. ``sizes`` are those of the layers to balance.
    """
    if not is_balanced(options, data):
        return 0
    if "balance" not in options.auto:
        return LARGEST_BUDGET
    floor = _LEAST_WORK * depth / _work_of_a_step(data, sizes)
    budget = max(_STEPS_PER_VISIT * options.n_iter * data.n_rows, floor)
    budget *= _FEATURES_SHARE if for_features else 1
    return round(min(budget, LARGEST_BUDGET)) if budget >= LEAST_BUDGET else 0


def _work_of_a_step(data: Summary, sizes: Sequence[int]) -> int:
    sizes = [data.n_units, *sizes]
    return count_weights(sizes) + data.units.work_per_unit * sum(sizes)


def affordable_epochs(wanted: float, n_rows: int, n_weights: int) -> int:
    """Bound the work on large data, but leave a falling rate two epochs."""
    affordable = min(_MAX_VISITS, _MAX_WORK / n_weights) / n_rows
    return max(math.ceil(min(wanted, affordable)), 2)


def patience(options: Options, n_rows: int, n_updates: int, n_epochs: int) -> int:
    """Count the epochs of a plateau of so many updates, but at least ``n_epochs``."""
    return max(n_updates // math.ceil(n_rows / options.batch_size), n_epochs)


def _batch_size(options: Options, data: Summary) -> int:
    follows_sklearn = "learning_rate" not in options.auto and options.optimizer == "sgd"
    if data.streaming or follows_sklearn:
        return MIN_BATCH
    if options.early_stopping:
        return min(max(data.n_rows // _CAREFUL_BATCHES, MIN_BATCH), _CAREFUL_BATCH)
    size = data.n_rows // BATCHES_PER_EPOCH
    if "n_iter" not in options.auto:
        size = min(size, data.n_rows * options.n_iter // MIN_UPDATES)
    return min(max(size, MIN_BATCH), _MAX_BATCH)


def _sgd_rate(data: Summary, sizes: Sequence[int], batch_size: float) -> float:
    variance = max([data.variance, *(size * INITIAL_VARIANCE for size in sizes[:-1])])
    # Larger batches are less noisy, until the curvature sets the limit.
    calm = math.sqrt(min(batch_size, 4 * _MAX_BATCH) / 32)
    width = (256 / max([64, *sizes])) ** 0.25
    return float(calm * width * full_rate(variance))


def _safe_training_time(data: Summary) -> float:
    return _TIME_PER_ROW * data.n_rows / data.variance


def _enough_updates(data: Summary, rate: float) -> float:
    """Give features time to form, but not to memorise a few rows of many columns."""
    excess = _TABLE_EXCESS if isinstance(data.units, GroupedUnits) else _EXCESS
    rate *= _GAUSSIAN_SHARE if isinstance(data.units, GaussianUnits) else 1
    return min(MIN_UPDATES, excess * _safe_training_time(data) / rate)


def _n_epochs(
    options: Options,
    data: Summary,
    n_hidden: int,
    batch_size: float,
    rate: float,
    fewest_updates: float,
    is_coupled: bool,
) -> int:
    training_time = _safe_training_time(data)
    if not is_coupled:
        training_time = min(training_time, _MAX_TIME_PER_UNIT * data.n_units)
    # Only the observed values teach the model anything.
    epochs_per_update = batch_size / data.n_rows / data.observed_share
    fewest = fewest_updates * epochs_per_update
    wanted = max(training_time / rate * epochs_per_update, fewest)
    ceiling = max(MAX_EPOCHS, min(fewest, MAX_TINY_EPOCHS))
    # With early stopping, held-out rows will say when it is enough.
    wanted = ceiling if options.early_stopping else min(wanted, ceiling)
    n_weights = (data.n_units + 1) * (n_hidden + 1)
    n_weights += is_coupled * (data.n_units**2 + n_hidden**2)
    return affordable_epochs(wanted, data.n_rows, n_weights)


def _adapted(rate: float, options: Options, data: Summary, is_coupled: bool) -> float:
    """Adapt the rate of plain gradients on binary units to other ways and units."""
    is_adam = options.optimizer == "adam"
    if is_coupled:
        rate *= _COUPLED_SHARE
    elif isinstance(data.units, GaussianUnits):
        rate *= 1 if is_adam else _GAUSSIAN_SHARE
    elif options.early_stopping:
        rate *= _CAREFUL_SHARE
    if isinstance(data.units, GroupedUnits) and data.observed_share < 1:
        rate *= _DRAWN_CELLS_SHARE
    rate *= _ADAM_SHARE if is_adam else 1 - options.momentum
    return rate * (CONSTANT_SHARE if options.schedule == "constant" else 1)


def _counts(data: Summary) -> CountUnits | None:
    return data.units if isinstance(data.units, CountUnits) else None


def _for_counts(options: Options, data: Summary, length: int) -> Options:
    """A rare word's gradient is tiny, so Adam it is. A long document's field is large.

    The rate is 0.005 for batches of 256 documents of 64 words. Twelve epochs are
    enough, within 240 to 1,000 updates.
    """
    usual = min(max(data.n_rows // 20, 16), 256)
    rate = 0.005 * (usual / 256) ** 0.25 * (64 / max(length, 8)) ** 0.5
    n_updates = min(max(12 * data.n_rows // usual, 240), 1000)
    options = options.where_auto(batch_size=usual)
    n_epochs = math.ceil(n_updates * min(options.batch_size / data.n_rows, 1))
    return options.where_auto(
        learning_rate=rate * (CONSTANT_SHARE if data.streaming else 1),
        n_iter=MAX_EPOCHS if options.early_stopping else max(n_epochs, 2),
    )
