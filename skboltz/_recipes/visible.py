"""What ``visible="auto"`` stands for, in every estimator."""

import numpy as np

from .._backend import Array
from .._checks import check_choice
from .._data.codecs import CODECS, Codec, Mixed, Standard, UnitInterval
from .._data.codecs.unit_interval import SLACK
from .._data.containers.table import is_table
from .._data.ranges import column_ranges, count_values, has_fractions, value_range
from .._data.rows import Rows
from .._data.storage import Block, Matrix, map_parts

# Bins take 16 units a column. Wider input is pixels, counts or signals, one unit each.
_MOST_BINNED_COLUMNS, _MOST_COLUMNS = 256, 4096


def check_visible(value: object) -> type[Codec] | None:
    """Get the kind of codec, or None if the data is to choose."""
    names = [name for name, kind in CODECS.items() if kind.is_a_choice]
    return CODECS.get(check_choice(value, "visible", ["auto", *names]))


def choose_visible(
    X: Matrix, weight: Array | None, *, gaps: bool = False
) -> type[Codec]:
    """Choose the units for X, in which NaN is a value unless they are to fill ``gaps``.

    A column fits a binary unit if it lies in [0, 1] or has two values. Any other
    needs mixed units, under which each column is coded by what it holds.
    """
    if is_table(X) or (not gaps and _has_nan(X)):
        return Mixed
    low, high = value_range(X, gaps)
    if low >= -SLACK and high <= 1 + SLACK:
        return UnitInterval
    lows, highs = column_ranges(X, weight)
    is_unit = (lows >= -SLACK) & (highs <= 1 + SLACK)
    n_unfit = np.sum(~is_unit & ~_have_two_values(X, weight, lows, highs))
    if not n_unfit:
        return UnitInterval
    if n_unfit <= _MOST_BINNED_COLUMNS and len(lows) <= _MOST_COLUMNS:
        return Mixed
    # Pixels, counts and ratings are whole numbers, or else start at 0.
    is_amount = lows.min() >= 0 and not (np.median(lows) and has_fractions(X))
    return UnitInterval if is_amount else Standard


def _has_nan(X: Matrix) -> bool:
    return bool(X.dtype.kind == "f" and count_values(X, np.isnan))


def _have_two_values(
    X: Matrix, weight: Array | None, lows: Array, highs: Array
) -> Array:
    """In two rows any column has, so that says nothing."""

    def have_others(part: Block, weight: Array | None) -> Array:
        found = np.zeros(len(lows), bool)
        for block, _ in Rows(part, len(lows), weight=weight).weighted_blocks(
            np.float64
        ):
            found |= ((lows < block) & (block < highs)).any(axis=0)
        return found

    others = np.any(map_parts(have_others, X, weight), axis=0)
    have_two: Array = (lows < highs) & ~others & (X.shape[0] > 2)
    return have_two
