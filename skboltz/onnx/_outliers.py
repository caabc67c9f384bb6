"""The outlier detector as a graph."""

import math
from functools import partial
from typing import cast

import numpy as np

from .._backend import Array
from .._data.folds import fold_keys
from .._data.neighbourhoods import places_of
from .._data.rows import Rows
from .._data.tables.base import UNKNOWN, Column
from .._data.tables.categories import Categories
from .._data.tables.numbers import TAIL_POWER, TAIL_SCALE, Numbers
from .._machines.autoregressive import Autoregressive
from .._machines.density import Density, EnergyBased
from .._machines.detector import Detector
from .._machines.limits import ROUNDING, Limits
from .._machines.surprise import N_ORDERS, ODDEST_WEIGHT, far_states, layout, log_errors
from ._chains import Chain, is_own
from ._coding import are_refused, encode
from ._graph import (
    DOUBLE,
    Tensor,
    apply,
    hstack,
    is_nan,
    log,
    logsumexp,
    look_up,
    on_any_rows,
    padded,
    repeat,
    sqrt,
    where,
)
from ._inputs import Inputs
from ._likelihoods import log_numerator
from ._tables import BEYOND, by_part, states_of


def outlier_scores(detector: Detector, inputs: Inputs) -> Tensor:
    """As `Detector.scores`. Each fold's model gets only its own rows."""
    coding, (slopes, levels, spreads) = detector.coding, detector.blend
    states = states_of(coding, by_part(coding, inputs.cells(coding)))
    firsts, lasts = places_of(coding)
    places = where(states < 0, 1.0 * lasts, states + firsts)
    hashes = look_up(np.concatenate(fold_keys(coding)), places).sum(1)
    folds = apply("Mod", hashes, len(detector.models)).reshape(-1)
    apart = apply(
        "ReduceSum", look_up(detector.neighbourhoods, places), [1], keepdims=0
    )
    distances = sqrt(apply("GatherElements", apart, (0 - apart).argmax(), axis=1))
    terms = 0 * states.take([0, 0])
    for fold, model in enumerate(detector.models):
        picks = apply("Transpose", apply("NonZero", apply("Equal", folds, fold)))
        own = inputs.cells(model.codec).take(picks.reshape(-1), axis=0)
        oddness = partial(_oddness, model, detector.limits[fold])
        found = on_any_rows(oddness, own, len(coding.columns))
        terms = apply("ScatterND", terms, picks, found - [detector.centres[fold], 0])
    return logsumexp(hstack([terms, distances]) * slopes + levels) * -spreads[0]


def _oddness(model: Density, limits: Limits, X: Tensor) -> Tensor:
    codec = model.codec
    if isinstance(model, Autoregressive):
        found = _by_chain_rule(model, limits, X)
    elif codec.reads_tables:
        raise NotImplementedError(
            "on a table, its estimator must be an AutoregressiveRBM, as the default is"
        )
    else:
        numerator = log_numerator(cast(EnergyBased, model), encode(codec, X))
        found = (codec.log_volumes(Rows(None, 0)) - numerator) * [1, 0]
    return where(are_refused(codec, X), np.nan, found)


def _by_chain_rule(model: Autoregressive, limits: Limits, X: Tensor) -> Tensor:
    """As in `surprise`. A loop asks the network about each group."""
    chain, parts, cells = Chain(model), model.codec.parts, by_part(model.codec, X)
    columns, is_first, tells_time = layout(model.codec)
    is_later = (X - limits.high > 0) & (X - limits.horizon <= 0)
    is_later = is_later.take(columns) & tells_time
    states = where(is_later, float(UNKNOWN), states_of(model.codec, cells))
    is_value = (states >= 0) & (states < [each.n_used for each in parts])
    beyond = where(is_value & is_first, _distances(limits, X).take(columns), 0.0)
    witnesses = where(beyond > 1, float(UNKNOWN), states)
    widths = padded([each.log_widths for each in parts], 0)
    errors = padded(list(map(log_errors, parts)), 0)
    are_far = padded([each[1] for each in far_states(model.codec, limits)], 0)

    def step(group: Tensor, *carried: Tensor) -> list[Tensor]:
        cells, states, witnesses, inputs, *before = carried
        scores = chain.scores(inputs, group)
        chances, chosen = chain.of_values(scores, group), chain.chosen(states, group)
        found = (
            chain.log_chance(scores, chosen),
            (chosen * look_up(widths, group)).sum(),
            (chosen * look_up(errors, group)).sum(),
            (chances * (look_up(widths, group) - log(chances))).sum(),
            (chances * look_up(are_far, group)).sum(),
            _remoteness(parts, cells, group),
        )
        placed = map(partial(where, is_own(group, len(parts))), found, before)
        return [cells, states, witnesses, inputs, *placed]

    start = cells, states, witnesses, chain.inputs(witnesses), *[0 * states] * 6
    logs, width, error, usual, explained, remote = repeat(len(parts), step, *start)[4:]
    far = remote.at_least((1 - 2 * explained) * _tail_cost(beyond))
    unknown = (states.equals(UNKNOWN) & ~is_later).cast(DOUBLE)
    within = where(is_value, far + _fraction_costs(limits, X).take(columns), 0.0)
    within += unknown * math.log(model.n_rows + 1)
    spread = where(is_value, width, usual)
    total = (within + where(is_later, 0.0, spread)).sum()
    total -= chain.log_likelihood(states, model.orders[:N_ORDERS])
    total += ODDEST_WEIGHT * logsumexp(within - logs + spread - usual)
    return hstack([total, logsumexp(within - logs + error)])


def _distances(limits: Limits, X: Tensor) -> Tensor:
    outside = (limits.low - X).at_least(X - limits.high).at_least(0)
    is_exempt = is_nan(X) | (abs(X - limits.mode) <= ROUNDING * abs(X))
    return where(is_exempt, 0.0, outside / limits.scale)


def _fraction_costs(limits: Limits, X: Tensor) -> Tensor:
    values = X * limits.power
    is_fraction = abs(values - values.round()) > ROUNDING * (1 + abs(values))
    return is_fraction.cast(DOUBLE) * limits.fraction_cost


def _tail_cost(deviations: Tensor) -> Tensor:
    return TAIL_POWER * log(1 + deviations / TAIL_SCALE)


def _remoteness(parts: list[Column], cells: Tensor, group: Tensor) -> Tensor:
    """As `Column.remoteness`: a number's term and a category's, one of which is 0."""
    own = cells.take(group.reshape(1))
    own = where(is_nan(own), 0.0, own.clip(-BEYOND / 2, BEYOND / 2))
    ends = [
        x.ends if isinstance(x, Numbers) else np.array([-1, 1]) * BEYOND for x in parts
    ]
    knots = look_up(
        padded([np.r_[-BEYOND * 2, x.ravel(), BEYOND * 2] for x in ends]), group
    )
    after = (own > knots).cast(DOUBLE).sum()
    distances = (own - look_up(knots, after - 1)).at_most(look_up(knots, after) - own)
    scales = np.array([getattr(x, "spread", 1) or 1 for x in parts])
    is_outside = after - 2 * (after // 2)
    nats = _tail_cost(is_outside * distances / look_up(scales, group))

    # The last level stands for all that are not listed.
    levels: list[Array] = [
        np.r_[x.levels, BEYOND] if isinstance(x, Categories) else np.zeros(0)
        for x in parts
    ]
    found = [x.remoteness(y) for x, y in zip(parts, levels, strict=True)]
    others = np.array([each[-1] if len(each) else 0 for each in found], float)
    is_level = own.equals(look_up(padded(levels), group)).cast(DOUBLE)
    steps = look_up(padded(found, 0) - others[:, None], group)
    return nats + (is_level * steps).sum() + look_up(others, group)
