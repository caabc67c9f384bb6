"""From a model's draws of states to rows that meet every condition on them."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import TypeAlias

import numpy as np

from ..._backend import Array
from ..._messages import warn
from ..containers.table import Table
from ..relations.solving import are_broken
from ..tables.conditions import Condition, Pool
from .base import Codec, Use
from .mixed import Mixed

# Draws so many rows of units, given some of those in one row or in one for each, and
# given the log-probability of the conditions in each state.
DrawStates: TypeAlias = Callable[[int, Array | None, Array | None], Array]


def draw_cells(
    codec: Codec,
    draw_states: DrawStates,
    n_rows: int,
    rng: np.random.Generator,
    given: Table | Array | None = None,
    conditions: Sequence[Condition] = (),
) -> Array:
    """Draw rows in the input's units."""
    coded, fixed = None, np.full((n_rows, len(codec.spans)), np.nan)
    if given is not None:
        coded = codec.encode(given, use=Use(allow_missing=True)).read(slice(None))
        fixed[:] = given[:]
    if not isinstance(codec, Mixed):
        cells = codec.draw(draw_states(n_rows, coded, None), rng)
        np.copyto(cells, fixed, where=~np.isnan(fixed))
        return cells

    pools = [Pool(each, codec.columns[each.column], rng) for each in conditions]
    evidence = [np.zeros(len(part.shares)) for part in codec.parts]
    for each, pool in zip(conditions, pools, strict=True):
        groups = codec.groups[each.column]
        evidence[groups.start : groups.stop] = pool.evidence
    states = draw_states(n_rows, coded, np.concatenate(evidence) if pools else None)
    cells, is_free = codec.cells_in(states, rng), np.isnan(fixed)
    np.copyto(cells[:, : len(codec.columns)], fixed, where=~is_free)
    limits = deepcopy(codec.limits)
    for each, pool in zip(conditions, pools, strict=True):
        cells[:, each.column] = pool.draw(codec.chances(states, each.column), rng)
        # A relation may move a cell within its range, but not out of its set.
        is_free[:, each.column] = each.values is None
        for ends in limits.lows, limits.highs:
            ends[each.column] = ends[each.column].clip(*each.ends)
    cells = codec.consistent(cells, is_free, rng, limits)
    for each in conditions:
        cells[:, each.column] = cells[:, each.column].clip(*each.ends)
    # Given values that break a relation are the user's own choice.
    is_wrong = are_broken(codec.related, cells) & np.isnan(fixed)
    if n_wrong := is_wrong.any(axis=1).sum():
        warn(
            f"{n_wrong} drawn rows break a relation between columns that all training "
            "rows keep. Check that any values in given agree with each other."
        )
    return cells
