"""What a column's own values say about a cell, where a density of bins would miss it.

A density learns a code such as 999 if rows repeat it, takes a later date for a rare
one, and cannot see a fraction among whole numbers.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..._backend import Array
from ..._data.bulk import FEWEST_VALUES, bulk
from ..._data.codecs import Mixed
from ..._data.containers.clocks import DAY
from ..._data.tables.histogram import histogram
from ..._data.tables.numbers import Numbers

# This share of the rows, at most, is a small group if it lies so many spans apart.
_SMALL_SHARE, _APART = 0.12, 0.25
# A counter has this correlation with time, and its top tenth this share of its span.
_STEADY, _TOP_SPAN = 0.9, 0.2
# Time runs on for so many spans of the training rows; a date for 1 to 10 years.
_HORIZON, _YEAR = 2, 365 * DAY
# Rounding to float32 moves a number by less than this share of it.
_ROUNDING = 2e-7


class Marginals(NamedTuple):
    """Each field has a value for each column. By default nothing is beyond them."""

    # The ends of the bulk and its standard deviation, and a value that most rows have.
    low: Array | float = -math.inf
    high: Array | float = math.inf
    scale: Array | float = 1.0
    mode: Array | float = math.nan
    # Values above the bulk and up to this are only later.
    horizon: Array | float = -math.inf
    # Nearly all values are whole when multiplied by this; the others cost so many nats.
    power: Array | float = 1.0
    fraction_cost: Array | float = 0.0

    @classmethod
    def learn(cls, codec: Mixed, cells: Array) -> Self:
        """Measure rows of cells, which are in the order of the table."""
        kinds = [each.kind for each in codec.fields]
        clocks = np.c_[np.arange(len(cells)), cells[:, np.equal(kinds, "date")]]
        found: list[Marginals] = [cls()] * len(kinds)
        for place, column in enumerate(codec.columns):
            own = column.parts[0].without_words(cells[:, place])
            if isinstance(column.parts[0], Numbers) and not np.isnan(own).all():
                found[place] = _of_column(own, kinds[place], clocks)
        return cls(*np.array(found).T)

    def distances(self, cells: Array) -> Array:
        """Say how many deviations outside its bulk each cell lies."""
        outside = np.maximum(self.low - cells, cells - self.high) / self.scale
        is_mode = abs(cells - self.mode) <= _ROUNDING * abs(cells)
        return np.where((outside > 0) & ~is_mode, outside, 0)

    def are_later(self, cells: Array) -> Array:
        return (self.high < cells) & (cells <= self.horizon)

    def fraction_costs(self, cells: Array) -> Array:
        """Get the cost of each cell that has more decimals than its column."""
        return np.where(_are_whole(cells * self.power), 0, self.fraction_cost)


def _of_column(cells: Array, kind: str, clocks: Array) -> Marginals:
    known = np.sort(cells[~np.isnan(cells)])
    middle = known[len(known) // 2]
    mode = middle if np.mean(known == middle) > 0.5 else math.nan
    low, high = _ends_of_bulk(known)
    is_usual = (low <= cells) & (cells <= high)
    usual, horizon = cells[is_usual], -math.inf
    if kind == "date":
        horizon = high + np.clip(_HORIZON * (high - low), _YEAR, 10 * _YEAR)
    elif _is_counter(usual, clocks[is_usual]):
        horizon = high + _HORIZON * (high - low)
    # Any change in a constant is a great one, whatever its units.
    scale = usual.std() if low < high else abs(low) / 1000 or _ROUNDING
    low, high = low - _ROUNDING * abs(low), high + _ROUNDING * abs(high)
    decimals = _decimals(known) if kind == "number" else ()
    return Marginals(low, high, scale, mode, horizon, *decimals)


def _ends_of_bulk(ordered: Array) -> tuple[float, float]:
    """Leave out codes for "unknown", however common, and then small groups."""
    low, high = histogram(ordered, np.ones(len(ordered)), n_bins=1).core
    kept = ordered[abs(ordered - (low + high) / 2) <= 1.5 * (high - low)]
    kept = kept if low < high else ordered
    counts = np.unique(kept, return_counts=True)[1]
    n_outer = int(_SMALL_SHARE * len(kept)) * (len(kept) >= FEWEST_VALUES)
    if len(counts) >= FEWEST_VALUES:  # A code such as 0 or -1 may be near, yet common.
        n_outer = max([n_outer, *(x for x in counts[[0, -1]] if x < len(kept) / 3)])
    # Between levels such as 1, 2 and 3, nothing is missing.
    step = np.diff(kept[n_outer : len(kept) - n_outer]).max(initial=0)
    apart = max(_APART, 5 / math.sqrt(len(kept)))  # Few values lie apart by chance.
    ends = bulk(kept[:, None], n_outer * (step > 0), apart, 2 * step / apart)
    return max(ends[0, 0], kept[0]), min(ends[1, 0], kept[-1])


def _is_counter(values: Array, clocks: Array) -> bool:
    """It follows the rows' order or a date, and unlike a sorted amount has no tail."""
    lowest, top_tenth, highest = np.quantile(values, [0, 0.9, 1])
    if highest - top_tenth >= _TOP_SPAN * (highest - lowest):
        return False
    pairs = (np.c_[values, each][~np.isnan(each)] for each in clocks.T)
    return len(values) >= FEWEST_VALUES and any(
        abs(np.corrcoef(each.T)[0, 1]) > _STEADY
        for each in pairs
        if len(each) >= FEWEST_VALUES and np.ptp(each, axis=0).all()
    )


def _decimals(values: Array) -> tuple[float, ...]:
    """Find the power of ten that makes nearly all whole, and the others' cost."""
    for power in 10.0 ** np.arange(5):
        # Any large number is whole to within its rounding.
        is_whole = _are_whole(values * power) & ((values * power + 0.01) % 1 < 0.02)
        if len(np.unique(values[~is_whole])) <= len(np.unique(values)) / 10:
            return power, math.log((len(values) + 1) / (np.sum(~is_whole) + 1))
    return ()


def _are_whole(values: Array) -> Array:
    """NaN is."""
    return ~(abs(values - np.rint(values)) > _ROUNDING * (1 + abs(values)))
