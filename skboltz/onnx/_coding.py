"""The codecs as graphs: from the user's columns to the visible units."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._backend import Array
from .._data.codecs import Codec, Documents, Mixed, Standard, UnitInterval
from .._data.codecs.patches import Patches
from .._data.codecs.standard import LIMIT
from .._data.containers.fields import Field, kind_of
from .._data.linear_code import LinearCode
from .._data.ranges import LARGEST
from .._data.tables.base import Column
from .._data.tables.coder import Coder
from ._graph import DOUBLE, TINY, Tensor, hstack, is_nan, listed, log, where

# No cell that a codec accepts lies so far out.
_BEYOND = 2 * LARGEST


def encode(codec: Codec, X: Tensor, **how: bool) -> Tensor:
    """Code rows. For a table, ``how`` has the options of its `Coder`."""
    coded: Tensor = listed(_ENCODERS, codec)(codec, X, **how)
    return coded


def are_refused(codec: Codec, X: Tensor, gaps: bool = False) -> Tensor:
    """Mark the rows for which the codec would raise an error."""
    lowest = 0 if isinstance(codec, Documents) else -LARGEST
    is_valid = (lowest <= X) & (X <= LARGEST)
    return (~(is_valid | is_nan(X) if gaps or codec.reads_tables else is_valid)).any()


def passed_through(codec: Mixed, X: Tensor, smooth: Tensor) -> Tensor:
    """Code a table for a linear model, given its smooth units."""
    terms = np.hstack(list(map(_linear_terms, codec.parts)))
    at_0, at_1, lowest, at_origin, highest, origin, spread = terms
    cells = X.take(codec.owners)
    scaled = ((cells - origin) / spread + at_origin).clip(lowest, highest)
    linear: Tensor = smooth * (at_1 - at_0) + at_0
    return linear + where(is_nan(cells), 0.0, scaled)


def in_linear_code(linear: LinearCode, X: Tensor, smooth: Tensor) -> Tensor:
    """Code rows for an autoencoder, given their smooth units."""
    if linear.moments is None:
        return smooth
    (means, scales), cells = linear.scaling, X.take(linear.numbers)
    numbers, watched = (cells - means) / scales, X.take(linear.flagged)
    # A float32 input holds a sentinel only as well as it can.
    marks = linear.marks.astype(np.float32).astype(float)
    is_mark = watched.equals(marks) | watched.equals(linear.marks)
    flags = where(np.isnan(marks), is_nan(watched).cast(DOUBLE), is_mark.cast(DOUBLE))
    if len(marks):
        counts = flags @ np.equal.outer(linear.flagged, linear.numbers).astype(float)
        numbers = where(counts >= 1, 0.0, numbers)
    parts = [
        (linear.numbers, where(is_nan(cells), 0.0, numbers)),
        (linear.flagged, flags),
        (linear.kept_units, smooth.take(linear.kept_units)),
    ]
    return hstack([part for index, part in parts if len(index)]).clip(-LIMIT, LIMIT)


def _scaled(low: float, high: float, codec: Codec, X: Tensor, **_: bool) -> Tensor:
    values: Tensor = (X - codec.input_range[0]) / codec.spans
    return values.clip(low, high)


def _documents(codec: Documents, X: Tensor, **_: bool) -> Tensor:
    counts = log(1 + X) if codec.log_counts else X
    return counts / counts.sum().at_least(TINY) * codec.length


def _table(codec: Mixed, X: Tensor, is_smooth: bool = False, **how: bool) -> Tensor:
    """All columns go through the same few nodes, each unit with its own constants."""
    levels = list(map(_own_levels, codec.columns, codec.fields))
    columns, cells = codec.parts, X.take(codec.owners)
    starts, edges, ends = np.hstack(list(map(_ramps, columns)))
    if is_smooth:
        units = (_rise(cells, starts, edges) + _rise(cells, edges, ends)) / 2
    else:
        units = (cells >= edges).cast(DOUBLE)
    coder = Coder(columns, is_smooth=is_smooth, **how)
    for_a_gap, for_others = coder(np.tile([[np.nan], [_BEYOND]], len(columns)))

    if any(is_category := [hasattr(each, "own_levels") for each in columns]):
        sizes = codec.units.groups.sizes
        own = np.hstack(list(map(_padded, levels, sizes)))
        by_column = [_padded(each, max(map(len, levels)) or 1) for each in levels]
        has_a_unit = X.reshape(0, 0, 1).equals(by_column).any().reshape(0, 0)
        is_on = cells.equals(own).cast(DOUBLE)
        one_hot = where(has_a_unit.take(codec.owners), is_on, for_others)
        units = where(np.repeat(is_category, sizes), one_hot, units)
    return where(is_nan(cells), for_a_gap, units)


def _own_levels(column: object, field: Field) -> list[float]:
    """List the numbers that have a unit each."""
    levels = list(map(field.shown, getattr(column, "own_levels", np.zeros(0)).tolist()))
    if field.kind in ("moment", "duration") or not all(
        kind_of(x) == "number" for x in [*levels, *field.categories]
    ):
        raise NotImplementedError(
            f"column {field.name!r} holds text or times, and the graph takes "
            "numbers only. Turn it into numbers before fitting, and list codes in "
            "categorical_features"
        )
    return list(map(float, levels))  # type: ignore[arg-type]


def _ramps(column: Column) -> Array:
    """Find where each unit of a number starts to rise, is half on, and is fully on."""
    points = np.full((3, len(column.shares)), _BEYOND)
    points[:, 0] = -_BEYOND
    if (anchors := getattr(column, "anchors", None)) is not None:
        points[:, 1 : column.n_used] = anchors[:-1:2], anchors[1::2], anchors[2::2]
    return points


def _rise(cells: Tensor, starts: Array, ends: Array) -> Tensor:
    """A ramp of no width is a step, which is on at its own value."""
    widths: Array = np.maximum(ends - starts, TINY)
    left: Tensor = (ends - cells) / widths
    return 1 - left.clip(0, 1)


def _linear_terms(column: Column) -> Array:
    """Read `Column.passthrough` off a few cells: it is linear between two fences."""
    origin, spread = getattr(column, "core", [0])[0], getattr(column, "spread", 1) or 1
    cells = np.array([np.nan, np.nan, -_BEYOND, origin, _BEYOND])
    smooth = np.zeros((len(cells), len(column.shares)))
    smooth[1] = 1
    coded = column.passthrough(cells, smooth)
    coded[2:] -= coded[0]
    return np.vstack([coded, np.tile([[origin], [spread]], len(column.shares))])


def _padded(levels: Any, size: int) -> Array:
    return np.append(levels, np.full(size - len(levels), np.nan))


_ENCODERS: dict[type, Callable[..., Tensor]] = {
    UnitInterval: partial(_scaled, 0, 1),
    Standard: partial(_scaled, -LIMIT, LIMIT),
    Patches: partial(_scaled, -LIMIT, LIMIT),
    Documents: _documents,
    Mixed: _table,
}
