"""From a model's draws of states to rows that meet every condition on them."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ..._backend import Array
from ..containers.table import Table
from ..tables.conditions import Condition, Pool
from ..tables.relations import enforce
from .base import Codec
from .mixed import Mixed

# Draws so many rows of units, given some of those in one row or in one for each, and
# given the log-probability of the conditions in each state.
DrawStates: TypeAlias = Callable[[int, Array | None, Array | None], Array]

# A further round draws enough rows for about 1.5 right ones in each wrong place, but at
# most a few times as many as were asked for.
_N_ROUNDS, _SURPLUS, _MOST_COPIES, _FEW_ROWS = 5, 1.5, 4, 250


def draw_cells(
    codec: Codec,
    draw_states: DrawStates,
    n_rows: int,
    rng: np.random.Generator,
    given: Table | Array | None = None,
    conditions: Sequence[Condition] = (),
) -> tuple[Array, int]:
    """Draw rows in the input's units; also count those that break a relation."""
    coded = (
        None
        if given is None
        else codec.encode(given, allow_missing=True).read(slice(None))
    )
    fixed = np.full((1, len(codec.spans)), np.nan) if given is None else given[:]
    if not isinstance(codec, Mixed):
        cells = codec.draw(draw_states(n_rows, coded, None), rng)
        np.copyto(cells, fixed, where=~np.isnan(fixed))
        return cells, 0

    pools = [Pool(each, codec.columns[each.column], rng) for each in conditions]
    evidence = _evidence(codec, pools) if pools else None
    is_free = np.isnan(fixed)
    is_free[:, [each.column for each in conditions]] = False

    def draw(places: Array) -> tuple[Array, Array]:
        own = places % len(fixed)
        units = coded if coded is None or len(fixed) == 1 else coded[own]
        states = draw_states(len(places), units, evidence)
        cells = np.where(np.isnan(fixed[own]), codec.draw(states, rng), fixed[own])
        is_wrong = np.zeros(len(places), bool)
        for pool in pools:
            column = pool.condition.column
            cells[:, column], missed = pool.draw(codec.states_of(column, states), rng)
            is_wrong |= missed
        return cells, is_wrong | enforce(codec.relations, cells, is_free[own])

    rows, is_wrong = draw(np.arange(n_rows))
    copies = _SURPLUS / max(float(np.mean(~is_wrong)), 1 / _FEW_ROWS)
    most = _MOST_COPIES * max(n_rows, _FEW_ROWS)
    for _ in range(_N_ROUNDS):
        if not len(pending := np.flatnonzero(is_wrong)):
            break
        places = np.resize(pending, min(math.ceil(copies * (len(pending) + 4)), most))
        cells, is_again = draw(places)
        cells, places = cells[~is_again], places[~is_again]
        if len(fixed) == 1:  # Any right row will do in any place.
            places = pending[: len(cells)]
        rows[places], is_wrong[places] = cells[: len(places)], False
    return rows, int(is_wrong.sum())


def _evidence(codec: Mixed, pools: Sequence[Pool]) -> Array:
    by_column = [
        [np.zeros(len(part.shares)) for part in each.parts] for each in codec.columns
    ]
    for pool in pools:
        by_column[pool.condition.column] = pool.evidence
    return np.concatenate([each for parts in by_column for each in parts])
