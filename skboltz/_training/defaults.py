"""What "auto" stands for. The rules use sizes and column means, and nothing else.

The data's total variance is its natural scale: gradients grow with it, and a
model starts to memorise rows once ``rate * updates`` passes a few times
``n_rows / variance``.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._machines.state import State, total_variance
from .options import Options

_MIN_BATCH, _MAX_BATCH = 10, 64
_BATCHES_PER_EPOCH = 50
_MIN_UPDATES = 1500
# The wide layers of a deep model have no more to learn than its data holds.
_MIN_UPDATES_PER_VALUE = 4
# Tiny data may go on to the second limit, to get its updates.
_MAX_EPOCHS, _MAX_TINY_EPOCHS = 200, 500
_MIN_EPOCHS = 2
# Ceilings on a fit: rows visited, and that times the number of weights.
_MAX_VISITS, _MAX_WORK = 2e6, 1e12
# Early stopping judges by likelihood, which needs many chains that keep up.
_CAREFUL_STEPS, _CAREFUL_BATCH, _CAREFUL_BATCHES = 5, 128, 12

_RATE = 3.0
_RATE_TIMES_UPDATES = 10.0
# On narrow data, longer training only shrinks the weights that carry the input.
_MAX_TRAVEL_PER_FEATURE = 30
_ADAM_SHARE = 0.02
# A rate that never falls must be lower than one that does.
_CONSTANT_SHARE = 0.4
# Joint training starts from a good model, and its chains mix more slowly.
_JOINT_SHARE = 0.02
# Its epochs, as a share of pretraining's. They cost ten times as much, and add to the
# likelihood but hardly to the features, which grey rows mostly come for.
_JOINT_EPOCHS, _GREY_JOINT_EPOCHS = 1 / 2, 1 / 10
# Mean-field can run away into a mode that no chain has found, and the features with
# it. So now and then a DBM's chain starts again at a row.
_RESTART_CHANCE = 0.005
# On binary rows the chains of its pretraining freeze, and the weights then grow until
# the stacked layers heed only each other.
_PRETRAINING_RESTART_CHANCE = 0.2
# Rows that are mostly gaps follow the model, and hardly hold it back from running away.
SCANT_SHARE, _SCANT_RESTART_CHANCE = 0.5, 0.1

# With labels. Adam's rate does not depend on the data's scale.
_LABEL_RATES = {"adam": 0.003, "sgd": 0.3}
_SCARCE_LABELS = 0.1  # As a share of the rows of pretraining.
_LABEL_UPDATES, _MAX_LABEL_BATCH, _MIN_LABEL_EPOCHS = 3000, 128, 30
# Up-down starts from a good model, and a dream is a noisy teacher.
_UP_DOWN_SHARE = 0.1


def resolve(
    options: Options, state: State, streaming: bool, observed_share: float = 1.0
) -> Options:
    """Replace each "auto" for training an RBM; a chunk gets one pass at one rate.

    Only the ``observed_share`` of the values teaches the model anything.
    """
    options = _by_recipe(options, state, streaming)
    # scikit-learn's training is a constant rate of the user's, on values as they are.
    is_theirs = options.learning_rate != "auto" and options.optimizer == "sgd"
    is_theirs &= options.schedule == "auto" and state.network.is_restricted
    balances = _is_left_to_us(options) and not streaming
    options = replace(options, balances=balances, draws_grey=not is_theirs)
    if observed_share < SCANT_SHARE and options.learning_rate == "auto":
        options = replace(options, restart_chance=_SCANT_RESTART_CHANCE)
    if options.n_gibbs_steps == "auto":
        n_steps = _CAREFUL_STEPS if options.early_stopping else 1
        options = replace(options, n_gibbs_steps=n_steps)
    if streaming or options.schedule == "auto":
        is_steady = streaming or options.learning_rate != "auto"
        options = replace(options, schedule="constant" if is_steady else "linear")
    if options.batch_size == "auto":
        options = replace(
            options, batch_size=_batch_size(options, state.n_rows, streaming)
        )

    size = options.batch_size if streaming else min(options.batch_size, state.n_rows)
    if streaming or options.n_iter == "auto":
        n_iter = 1 if streaming else _n_epochs(options, state, size, observed_share)
        options = replace(options, n_iter=n_iter)
    if options.learning_rate == "auto":
        rate = _rate(options, state, size, streaming)
        rate *= state.network.units[0].rate_share_with_gaps if observed_share < 1 else 1
        options = replace(options, learning_rate=rate)
    return options


def resolve_pretraining(
    options: Options, state: State, streaming: bool, grey: bool
) -> Options:
    """Replace each "auto" for an RBM that will be a part of a DBM."""
    restarts = options.learning_rate == "auto" and not (options.early_stopping or grey)
    chance = restarts * _PRETRAINING_RESTART_CHANCE
    options = resolve(options, state, streaming)
    return replace(options, balances=False, restart_chance=chance)


def resolve_joint(
    layers: Sequence[Options],
    learning_rate: float | str,
    n_iter: int | str,
    state: State,
    streaming: bool,
    grey: bool,
) -> list[Options]:
    """Derive a DBM's joint options from those for pretraining its layers."""
    first = resolve(layers[0], state, streaming)
    is_ours = layers[0].learning_rate == learning_rate == "auto" and not streaming
    joint = replace(layers[0], algorithm="pcd", dropout=0.0)
    balances = is_ours and n_iter == "auto" and _is_left_to_us(joint)
    if n_iter == "auto" and layers[0].n_iter == "auto":
        n_iter = math.ceil(
            first.n_iter * (_GREY_JOINT_EPOCHS if grey else _JOINT_EPOCHS)
        )
    # Chunks give pretraining no time, so joint training does all the work.
    share = 1 if streaming else _JOINT_SHARE
    first = _second_stage(layers[0], first, learning_rate, share, n_iter, streaming)
    algorithm = "pt" if first.algorithm == "pt" else "pcd"
    first = replace(first, algorithm=algorithm, dropout=0.0, balances=balances)
    first = replace(first, draws_grey=True, restart_chance=is_ours * _RESTART_CHANCE)
    return [first, *layers[1:]]


def is_pretrained(state: State) -> bool:
    """Tell whether chunks have given an RBM as many updates as the shortest fit."""
    return state.n_updates >= _MIN_UPDATES


def resolve_up_down(
    options: Options,
    learning_rate: float | str,
    n_iter: int | str,
    top: State,
    streaming: bool,
) -> Options:
    """Derive the options of up-down from those for training the top RBM."""
    first = resolve(options, top, streaming)
    first = replace(
        first, balances=first.balances and learning_rate == n_iter == "auto"
    )
    first, share = replace(first, draws_grey=True), _UP_DOWN_SHARE
    return _second_stage(options, first, learning_rate, share, n_iter, streaming)


def _second_stage(
    options: Options,
    resolved: Options,
    learning_rate: float | str,
    auto_share: float,
    n_iter: int | str,
    streaming: bool,
) -> Options:
    """Give the resolved options of pretraining the next stage's rate and epochs."""
    schedule = resolved.schedule
    if learning_rate == "auto":
        learning_rate = resolved.learning_rate * auto_share
    elif options.schedule == "auto":
        schedule = "constant"
    if streaming or n_iter == "auto":
        n_iter = resolved.n_iter
    return replace(
        resolved, learning_rate=learning_rate, n_iter=n_iter, schedule=schedule
    )


def resolve_fine_tuning(options: Options, labelled_share: float) -> Options:
    """Choose a classifier's optimiser.

    Scarce labels are soon fitted. Plain gradients then fade, and leave the pretrained
    weights alone, whereas Adam's steps keep their length.
    """
    is_ours = options.optimizer == options.learning_rate == "auto"
    is_gentle = is_ours and labelled_share < _SCARCE_LABELS
    return replace(options, optimizer="sgd") if is_gentle else options


def resolve_supervised(
    options: Options, n_rows: int, n_weights: int, streaming: bool
) -> Options:
    """Replace each "auto" for training on labels."""
    options = replace(options, **_where_auto(options, {"optimizer": "adam"}))
    chosen: dict[str, Any] = {"n_gibbs_steps": 1}
    is_steady = streaming or options.learning_rate != "auto"
    chosen["schedule"] = "constant" if is_steady else "linear"
    size = min(max(n_rows // _BATCHES_PER_EPOCH, _MIN_BATCH), _MAX_LABEL_BATCH)
    chosen["batch_size"] = _MIN_BATCH if streaming else size
    size = chosen["batch_size"] if options.batch_size == "auto" else options.batch_size
    wanted = max(_LABEL_UPDATES * size / n_rows, _MIN_LABEL_EPOCHS)
    wanted = _MAX_EPOCHS if options.early_stopping else min(wanted, _MAX_TINY_EPOCHS)
    affordable = min(_MAX_VISITS, _MAX_WORK / n_weights) / n_rows
    chosen["n_iter"] = max(math.ceil(min(wanted, affordable)), _MIN_EPOCHS)
    rate = _LABEL_RATES[options.optimizer]
    rate *= 1 if options.optimizer == "adam" else 1 - options.momentum
    is_constant = options.schedule == "constant" and not streaming
    chosen["learning_rate"] = rate * (_CONSTANT_SHARE if is_constant else 1)
    chosen = _where_auto(options, chosen)
    if streaming:
        chosen |= {"n_iter": 1, "schedule": "constant"}
    return replace(options, **chosen)


def _by_recipe(options: Options, state: State, streaming: bool) -> Options:
    """Settle the optimiser, and whatever else the visible units have a recipe for."""
    recipe = state.network.units[0].adam_recipe(state.n_rows)
    if options.optimizer == "auto":
        options = replace(options, optimizer="adam" if recipe else "sgd")
    if recipe is None or options.optimizer != "adam":
        return options
    size = recipe.batch_size if options.batch_size == "auto" else options.batch_size
    n_iter = math.ceil(recipe.n_updates * min(size / state.n_rows, 1))
    chosen: dict[str, Any] = {
        "batch_size": size,
        "learning_rate": recipe.learning_rate * (_CONSTANT_SHARE if streaming else 1),
        "n_iter": "auto" if options.early_stopping else max(n_iter, _MIN_EPOCHS),
        "schedule": "linear" if options.learning_rate == "auto" else "auto",
    }
    return replace(options, **_where_auto(options, chosen))


def _where_auto(options: Options, chosen: dict[str, Any]) -> dict[str, Any]:
    return {
        name: each for name, each in chosen.items() if getattr(options, name) == "auto"
    }


def _is_left_to_us(options: Options) -> bool:
    """Say whether no option of the user's says how training must end."""
    is_bound = options.algorithm == "cd" or options.early_stopping or options.dropout
    return options.learning_rate == options.n_iter == "auto" and not is_bound


def _batch_size(options: Options, n_rows: int, streaming: bool) -> int:
    if streaming or (options.learning_rate != "auto" and options.optimizer == "sgd"):
        return _MIN_BATCH  # scikit-learn's, so the rate means the same.
    if options.early_stopping:
        return min(max(n_rows // _CAREFUL_BATCHES, _MIN_BATCH), _CAREFUL_BATCH)
    size = n_rows // _BATCHES_PER_EPOCH
    if options.n_iter != "auto":
        size = min(size, n_rows * options.n_iter // _MIN_UPDATES)
    return min(max(size, _MIN_BATCH), _MAX_BATCH)


def _n_epochs(
    options: Options, state: State, batch_size: int, observed_share: float
) -> int:
    network, n_rows, travel = state.network, state.n_rows, _safe_travel(state)
    if network.factorizes:
        travel = min(travel, _MAX_TRAVEL_PER_FEATURE * network.sizes[0])
    least = min(_MIN_UPDATES, _MIN_UPDATES_PER_VALUE * options.n_values)
    n_updates = max(travel / _sgd_rate(state, batch_size), least) / observed_share
    # With early stopping, held-out rows will say when it is enough.
    wanted = math.inf if options.early_stopping else n_updates * batch_size / n_rows
    n_weights = network.bottom().n_parameters
    affordable = min(_MAX_VISITS, _MAX_WORK / n_weights) / n_rows
    fewest = least * batch_size / n_rows / observed_share
    ceiling = max(_MAX_EPOCHS, min(fewest, _MAX_TINY_EPOCHS))
    return max(math.ceil(min(wanted, affordable, ceiling)), _MIN_EPOCHS)


def _rate(options: Options, state: State, batch_size: int, streaming: bool) -> float:
    network, is_adam = state.network, options.optimizer == "adam"
    rate = _sgd_rate(state, batch_size)
    if not (network.factorizes or streaming):  # Even the fewest updates could memorise.
        rate = min(rate, _safe_travel(state) / _MIN_UPDATES)
    rate *= _ADAM_SHARE if is_adam else 1 - options.momentum
    rate *= network.units[0].rate_share(adam=is_adam, careful=options.early_stopping)
    rate *= _CONSTANT_SHARE if options.schedule == "constant" else 1
    return rate / math.prod(units.gain for units in network.units)


def _safe_travel(state: State) -> float:
    """Get the rate times updates at which rows are not yet memorised."""
    return _RATE_TIMES_UPDATES * state.n_rows / state.visible_variance


def _sgd_rate(state: State, batch_size: int) -> float:
    variance = max([state.visible_variance, *map(total_variance, state.offsets[1:-1])])
    # Larger batches are less noisy, until the curvature sets the limit.
    calm = math.sqrt(min(batch_size, 4 * _MAX_BATCH) / 32)
    width = (256 / max([64, *state.network.sizes[1:]])) ** 0.25
    return float(_RATE * calm * width / math.sqrt(variance + 16))
