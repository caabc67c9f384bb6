"""A table's coder as a graph: from cells to the states and units of their groups.

`Coder` takes a column at a time. Here all go through the same few nodes, each with its
own constants, which makes a single row far quicker.
"""

import numpy as np

from .._backend import Array, Groups
from .._data.codecs import Mixed
from .._data.containers.fields import WORD
from .._data.tables.base import UNKNOWN, Column
from .._data.tables.dates import Dates
from .._data.tables.numbers import Numbers
from ._tensors import Tensor, Value, padded


def by_part(
    codec: Mixed, X: Value, is_smooth: bool = False, hides_differences: bool = False
) -> Value:
    """Get the cells of each group of units, as `Coder.by_part` does."""
    cells = [X]
    if any(isinstance(each, Dates) for each in codec.columns):
        pairs = zip(codec.columns, X.T, strict=True)
        cells = [x for each, own in pairs for x in each.split(own, is_smooth=is_smooth)]
    for each in codec.differences:
        cells.append(np.full(1, np.nan) if hides_differences else each.of(X))
    return np.column_stack(cells)


def states_of(codec: Mixed, cells: Value) -> Value:
    """Look up the state of each group, by how many of its steps a cell has reached."""
    steps = list(map(_steps, codec.parts))
    pairs = zip(codec.parts, steps, strict=True)
    states = [part.states(np.append(np.nan, each)) for part, each in pairs]
    return looked_up(states, (cells[:, :, None] >= padded(steps)).sum(2))


def looked_up(tables: list[Array], places: Value) -> Value:
    """Index each table by its own column of ``places``."""
    starts = np.cumsum([0, *map(len, tables[:-1])])
    return Tensor(np.concatenate(tables))[starts + places]


def units_of(groups: Groups, states: Value) -> Value:
    """Code the state of each unit's group."""
    return (groups.places <= states) & (states <= groups.places + groups.reach)


def table_units(
    codec: Mixed,
    X: Value,
    is_smooth: bool = False,
    passes_through: bool = False,
    leaves_unknown: bool = False,
) -> Value:
    """Code cells as a `Coder` with these options does."""
    parts, groups = codec.parts, codec.units.groups
    cells = by_part(codec, X, is_smooth, hides_differences=leaves_unknown)
    cells, states = cells[:, groups.owners], states_of(codec, cells)[:, groups.owners]
    counts = np.array([x.n_values * isinstance(x, Numbers) for x in parts])
    is_number = (states >= 0) & (states < counts[groups.owners])
    units = units_of(groups, states)
    if is_smooth:
        starts, edges, ends = np.hstack(list(map(_ramps, parts)))
        ramps = (_rise(cells, starts, edges) + _rise(cells, edges, ends)) / 2
        units = np.where(is_number, ramps, units)
    unknown = [x.means * (np.nan if leaves_unknown and x.n_used else 1) for x in parts]
    units = np.where(states == UNKNOWN, np.concatenate(unknown), units)
    if not passes_through:
        return units
    terms = np.hstack(list(map(_linear_terms, parts)))
    at_0, at_1, lowest, at_origin, highest, origin, spread = terms
    scaled = ((cells - origin) / spread + at_origin).clip(lowest, highest)
    linear = units * (at_1 - at_0) + at_0 + np.where(is_number, scaled, 0)
    return np.hstack([units, linear])


def _steps(part: Column) -> Array:
    """List the cells from which on a state may differ from the one before."""
    levels = getattr(part, "own_levels", np.zeros(0))
    after = np.nextafter(levels + np.finfo(float).tiny, np.inf)
    words = part.other_cells[: part.n_words]
    return np.sort(np.r_[-np.inf, getattr(part, "edges", []), levels, after, words])


def _ramps(part: Column) -> Array:
    """Find where each unit of a number starts to rise, is half on, and is fully on."""
    points = np.full((3, len(part.shares)), np.finfo(float).max)
    points[:, 0] *= -1  # The first is always on.
    if isinstance(part, Numbers):
        anchors = part.anchors
        points[:, 1 : part.n_used] = anchors[:-1:2], anchors[1::2], anchors[2::2]
    return points


def _rise(cells: Value, starts: Array, ends: Array) -> Value:
    """A ramp of no width is a step, which is on at its own value."""
    widths = np.maximum(ends - starts, np.finfo(float).tiny)
    return 1 - ((ends - cells) / widths).clip(0, 1)


def _linear_terms(part: Column) -> Array:
    """Read `Column.passthrough` off a few cells: it is linear between two fences."""
    origin, spread = getattr(part, "core", [0])[0], getattr(part, "spread", 1) or 1
    highest = WORD / 2 if part.n_words else np.inf
    smooth = np.outer([0, 1, 0, 0, 0], np.ones(len(part.shares)))
    cells = np.array([np.nan, np.nan, -np.inf, origin, highest])
    coded = part.passthrough(cells, smooth)
    coded[2:] -= coded[0]
    return np.vstack([coded, np.tile([[origin], [spread]], len(part.shares))])
