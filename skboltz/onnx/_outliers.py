"""The outlier detector as a graph."""

import math
from functools import partial
from typing import cast

import numpy as np

from .._backend import Array
from .._data.codecs import Mixed
from .._data.containers.fields import WORD
from .._data.folds import fold_keys
from .._data.ranges import LARGEST
from .._data.rows import Rows
from .._data.tables.base import UNKNOWN, Column
from .._data.tables.categories import Categories
from .._data.tables.numbers import TAIL_POWER, TAIL_SCALE, Numbers
from .._machines.autoregressive import Autoregressive
from .._machines.density import EnergyBased
from .._machines.outliers.detector import Detector, Fold
from .._machines.outliers.marginals import ROUNDING, Marginals
from .._machines.outliers.neighbourhoods import (
    CATEGORY_SCALE,
    LEAST_VARIANCE,
    LINEAR_RANGE,
    Neighbourhoods,
)
from .._machines.outliers.surprise import (
    N_ORDERS,
    NOVELTY,
    ODDEST_WEIGHT,
    far_states,
    layout,
    log_errors,
)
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
from ._tables import BEYOND, by_part, states_of, table_units


def outlier_scores(detector: Detector, inputs: Inputs) -> Tensor:
    """As `score_samples`. Each fold's model gets only its own rows."""
    coding, keys, blend = detector.coding, fold_keys(detector.coding), detector.blend
    states = states_of(coding, by_part(coding, inputs.cells(coding)))
    sizes = np.array(list(map(len, keys)))
    places = where(states < 0, states + sizes, states) + (np.cumsum(sizes) - sizes)
    hashes = look_up(np.concatenate(keys), places).sum(1)
    numbers = apply("Mod", hashes, len(detector.folds)).reshape(-1)
    terms = 0 * states.take([0] * len(blend.slopes))
    for number, fold in enumerate(detector.folds):
        picks = apply("Transpose", apply("NonZero", apply("Equal", numbers, number)))
        own = inputs.cells(fold.model.codec).take(picks.reshape(-1), axis=0)
        found = on_any_rows(partial(_terms, fold), own, len(coding.columns))
        terms = apply("ScatterND", terms, picks, found)
    return 0 - logsumexp(terms @ blend.slopes + blend.levels)


def _terms(fold: Fold, X: Tensor) -> Tensor:
    model, codec = fold.model, fold.model.codec
    if isinstance(model, Autoregressive):
        found = _by_chain_rule(model, fold.marginals or Marginals(), X)
        around = fold.neighbourhoods
        found = hstack([found, _apart(around, model.codec, X) if around else 0 * found])
    elif codec.reads_tables:
        raise NotImplementedError(
            "on a table, its estimator must be an AutoregressiveRBM, as the default is"
        )
    else:
        numerator = log_numerator(cast(EnergyBased, model), encode(codec, X))
        found = (codec.log_volumes(Rows(None, 0)) - numerator) * [1, 0, 0, 0]
    return where(are_refused(codec, X), np.nan, found - [fold.centre, 0, 0, 0])


def _apart(around: Neighbourhoods, codec: Mixed, X: Tensor) -> Tensor:
    """As `Neighbourhoods.distances`."""
    is_known = X.take(around.numbers) < WORD
    scaled = (X.take(around.numbers) - around.medians) / (LINEAR_RANGE * around.scales)
    scaled = where(is_known, scaled.clip(-LARGEST, LARGEST), 0.0)
    sizes = log(abs(scaled) + sqrt(scaled * scaled + 1))
    is_category = np.array([isinstance(each, Categories) for each in codec.columns])
    units = table_units(codec, X, leaves_unknown=True)
    units = units.take(np.flatnonzero(is_category[codec.unit_columns]))
    points = hstack(
        [
            LINEAR_RANGE * where(scaled < 0, 0 - sizes, sizes),
            CATEGORY_SCALE * where(is_nan(units), 0.0, units),
        ]
    )
    found = []
    for means, variances in zip(around.means, around.variances, strict=True):
        offsets = variances + np.square(means, dtype=float).sum(axis=1)
        gains = points @ (2 * means.T) - offsets
        found.append(apply("GatherElements", gains, gains.argmax(), axis=1))
    squares = (points * points).sum() - hstack(found)
    return log(squares + LEAST_VARIANCE) / 2


def _by_chain_rule(model: Autoregressive, marginals: Marginals, X: Tensor) -> Tensor:
    """As in `surprise`. A loop asks the network about each group."""
    chain, parts, cells = Chain(model), model.codec.parts, by_part(model.codec, X)
    columns, is_first, tells_time = layout(model.codec)
    is_later = (X - marginals.high > 0) & (X - marginals.horizon <= 0)
    is_later = is_later.take(columns) & tells_time
    states = where(is_later, float(UNKNOWN), states_of(model.codec, cells))
    is_value = (states >= 0) & (states < [each.n_used for each in parts])
    beyond = where(is_value & is_first, _distances(marginals, X).take(columns), 0.0)
    trusted = where(beyond > 1, float(UNKNOWN), states)
    widths = padded([each.log_widths for each in parts], 0)
    errors = padded(list(map(log_errors, parts)), 0)
    are_far = padded([each[1] for each in far_states(model.codec, marginals)], 0)

    def step(group: Tensor, *carried: Tensor) -> list[Tensor]:
        cells, states, trusted, inputs, *before = carried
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
        return [cells, states, trusted, inputs, *placed]

    start = cells, states, trusted, chain.inputs(trusted), *[0 * states] * 6
    logs, width, error, usual, explained, remote = repeat(len(parts), step, *start)[4:]
    far = remote.at_least((1 - 2 * explained) * _tail_cost(beyond))
    unknown = (states.equals(UNKNOWN) & ~is_later).cast(DOUBLE)
    within = where(is_value, far + _fraction_costs(marginals, X).take(columns), 0.0)
    within += unknown * math.log(model.n_rows + 1)
    spread = where(is_value, width, usual)
    total = (within + where(is_later, 0.0, spread)).sum()
    total -= chain.log_likelihood(states, model.orders[:N_ORDERS])
    total += ODDEST_WEIGHT * logsumexp(within - logs + spread - usual)
    error += NOVELTY * within * unknown
    return hstack([total, logsumexp(within - logs + error)])


def _distances(marginals: Marginals, X: Tensor) -> Tensor:
    outside = (marginals.low - X).at_least(X - marginals.high).at_least(0)
    is_exempt = is_nan(X) | (abs(X - marginals.mode) <= ROUNDING * abs(X))
    return where(is_exempt, 0.0, outside / marginals.scale)


def _fraction_costs(marginals: Marginals, X: Tensor) -> Tensor:
    values = X * marginals.power
    is_fraction = abs(values - values.round()) > ROUNDING * (1 + abs(values))
    return is_fraction.cast(DOUBLE) * marginals.fraction_cost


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
    scales = np.array([getattr(x, "spread", 1) or 1 for x in parts], float)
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
