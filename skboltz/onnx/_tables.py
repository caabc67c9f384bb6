"""A table's coder as a graph: from cells to the states and units of their groups.

All columns go through the same few nodes, each with its own constants.
"""

import numpy as np

from .._backend import Array
from .._data.codecs import Mixed
from .._data.containers.clocks import DAY
from .._data.containers.fields import WORD
from .._data.ranges import LARGEST
from .._data.relations.differences import Difference
from .._data.tables.base import UNKNOWN, Column
from .._data.tables.categories import Categories
from .._data.tables.dates import MONDAY, Dates
from .._data.tables.numbers import Numbers
from ._graph import DOUBLE, TINY, Tensor, hstack, is_nan, padded, where

# No cell that a codec accepts lies so far out.
BEYOND = 2 * LARGEST
# The days of a common year before each month, and those of the years 1 to 1969.
_MONTH_STARTS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970, _MEAN_YEAR = 719_162, 365.2425


def by_part(
    codec: Mixed, X: Tensor, is_smooth: bool = False, hides_differences: bool = False
) -> Tensor:
    """Get the cells of each group of units, as `Coder.by_part` does."""
    blocks, width = [X], len(codec.columns)
    places: list[int] = []
    for place, column in enumerate(codec.columns):
        if isinstance(column, Dates):
            blocks += _parts_of_dates(column, X.take([place]), is_smooth)
            places += range(width, width := width + len(column.parts))
        else:
            places.append(place)
    blocks += [
        difference(x, X) * (np.nan if hides_differences else 1)
        for x in codec.differences
    ]
    places += range(width, width + len(codec.differences))
    return hstack(blocks).take(places) if len(blocks) > 1 else X


def difference(column: Difference, X: Tensor) -> Tensor:
    first, second = (X.take([each]) for each in column.pair)
    skipped = np.r_[column.skipped, np.nan]
    is_skipped = (first.equals(skipped) | second.equals(skipped)).any(1)
    return where(is_skipped, np.nan, first - second)


def states_of(codec: Mixed, cells: Tensor) -> Tensor:
    """Find the state of each group, given its cells."""
    parts, each = codec.parts, cells.reshape(0, 0, 1)
    found = (each >= padded([getattr(x, "edges", []) for x in parts])).count(2)
    if any(isinstance(x, Categories) for x in parts):
        levels = padded([getattr(x, "own_levels", []) for x in parts])
        others = [
            x.states(np.array([BEYOND]))[0] if isinstance(x, Categories) else 0
            for x in parts
        ]
        steps = np.arange(levels.shape[1]) - np.c_[others]
        found += (each.equals(levels).cast(DOUBLE) * steps).count(2) + others
    if any(x.n_words for x in parts):
        firsts = np.array([x.n_values - 1 for x in parts], float)
        found = where(_are_words(parts, cells), firsts + cells / WORD, found)
    when_missing = np.concatenate([x.states(np.array([np.nan])) for x in parts])
    return where(is_nan(cells), when_missing.astype(float), found)


def table_units(
    codec: Mixed, X: Tensor, is_smooth: bool = False, leaves_unknown: bool = False
) -> Tensor:
    parts, groups = codec.parts, codec.units.groups
    cells = by_part(codec, X, is_smooth, hides_differences=leaves_unknown)
    states = states_of(codec, cells).take(groups.owners)
    is_on = (states >= groups.places) & (states <= groups.places + groups.reach)
    units = is_on.cast(DOUBLE)
    if is_smooth:
        own = cells.take(groups.owners)
        starts, edges, ends = np.hstack(list(map(_ramps, parts)))
        ramps = (_rise(own, starts, edges) + _rise(own, edges, ends)) / 2
        is_number = np.repeat([isinstance(x, Numbers) for x in parts], groups.sizes)
        units = where(_are_values(codec, own) & is_number, ramps, units)
    unknown = [x.means * (np.nan if leaves_unknown and x.n_used else 1) for x in parts]
    return where(states.equals(UNKNOWN), np.concatenate(unknown), units)


def passed_through(codec: Mixed, X: Tensor, smooth: Tensor) -> Tensor:
    """Code a table for a linear model, given its smooth units."""
    terms = np.hstack(list(map(_linear_terms, codec.parts)))
    at_0, at_1, lowest, at_origin, highest, origin, spread = terms
    cells = by_part(codec, X, is_smooth=True).take(codec.owners)
    scaled = ((cells - origin) / spread + at_origin).clip(lowest, highest)
    linear: Tensor = smooth * (at_1 - at_0) + at_0
    return linear + where(_are_values(codec, cells), scaled, 0.0)


def _are_words(parts: list[Column], cells: Tensor) -> Tensor:
    return cells >= np.array([WORD if each.n_words else np.inf for each in parts])


def _are_values(codec: Mixed, by_unit: Tensor) -> Tensor:
    return ~(
        is_nan(by_unit) | _are_words([codec.parts[x] for x in codec.owners], by_unit)
    )


def _parts_of_dates(dates: Dates, cells: Tensor, is_smooth: bool) -> list[Tensor]:
    """As in `Dates.split`."""
    days = cells // DAY
    weeks, clock = (days - MONDAY) // 7, cells - DAY * days
    hours = clock / 3600 if dates.has_exact_hours else clock // 3600
    found = {"weekday": days - MONDAY - 7 * weeks, "hour": hours}
    found["second"] = 0 * clock if dates.has_exact_hours else clock - 3600 * hours
    length: Tensor | int
    if dates.cycle == "year":
        place = 1970 + days // _MEAN_YEAR  # It is off by one at most.
        place += (days >= _new_year(place + np.arange(2))).cast(DOUBLE).sum(1) - 1
        start = _new_year(place)
        length = _new_year(place + 1) - start
        found["month"] = (days >= month_starts(place, 12)).cast(DOUBLE).sum(1)
    elif dates.cycle == "week":
        place, start, length = weeks, 7 * weeks + MONDAY, 7
    else:
        place, start, length = days, days, 1
    is_sentinel = cells.equals(np.r_[dates.sentinels, np.nan]).any(1)
    if is_smooth:
        place += where(is_sentinel, 0.0, (cells - DAY * start) / (DAY * length) - 0.5)
    is_open = is_sentinel | is_nan(cells)
    others = (where(is_open, np.nan, found[name]) for name in dates.part_names[1:])
    return [place, *others]


def month_starts(years: Tensor, count: int) -> Tensor:
    """Count the days from 1970 to the first of so many months of each year."""
    start = _new_year(years)
    leap = _new_year(years + 1) - start - 365
    return start + _MONTH_STARTS[:count] + leap * (np.arange(count) >= 2)


def _new_year(years: Tensor) -> Tensor:
    """Count the days from 1970 to the first of January."""
    past = years - 1
    return 365 * past + past // 4 - past // 100 + past // 400 - _DAYS_BEFORE_1970


def _ramps(column: Column) -> Array:
    """Find where each unit of a number starts to rise, is half on, and is fully on."""
    points = np.full((3, len(column.shares)), BEYOND)
    points[:, 0] = -BEYOND
    if isinstance(column, Numbers):
        anchors = column.anchors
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
    cells = np.array(
        [np.nan, np.nan, -BEYOND, origin, WORD / 2 if column.n_words else BEYOND]
    )
    smooth = np.zeros((len(cells), len(column.shares)))
    smooth[1] = 1
    coded = column.passthrough(cells, smooth)
    coded[2:] -= coded[0]
    return np.vstack([coded, np.tile([[origin], [spread]], len(column.shares))])
