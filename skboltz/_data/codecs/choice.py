"""What ``visible="auto"`` stands for, in every estimator."""

import numpy as np

from ..._backend import Array
from ..._checks import check_choice
from ..containers.table import is_table
from ..ranges import column_ranges, count_values, has_fractions, value_range
from ..rows import Rows
from ..storage import Matrix
from . import CODECS, Codec, Mixed, Standard, UnitInterval
from .unit_interval import SLACK

# Bins take 16 units a column. Wider input is pixels, counts or signals, one unit each.
MOST_MEASUREMENTS, _MOST_COLUMNS = 256, 4096
# Pixels and shares rest at an end of their range at least this often. Measurements
# that were scaled to [0, 1] touch each end once.
_SHARE_AT_ENDS = 0.1


def check_visible(value: object) -> type[Codec] | None:
    """Get the kind of codec, or None if the data is to choose."""
    names = [name for name, kind in CODECS.items() if kind.is_a_choice]
    return CODECS.get(check_choice(value, "visible", ["auto", *names]))


def choose_visible(
    X: Matrix, weight: Array | None, *, allow_missing: bool = False
) -> type[Codec]:
    """Choose the units for X, in which NaN is a value unless ``allow_missing``.

    A column fits a binary unit if it has two values, or is a pixel in [0, 1]. Any
    other needs mixed units, under which each column is coded by what it holds.
    """
    if is_table(X) or (not allow_missing and _has_nan(X)):
        return Mixed
    low, high = value_range(X, allow_missing)
    all_are_unit = low >= -SLACK and high <= 1 + SLACK
    if all_are_unit and X.shape[1] > _MOST_COLUMNS:
        return UnitInterval
    lows, highs = column_ranges(X, weight)
    n_inner, n_values = _count_inner_and_all(X, weight, lows, highs)
    is_unit, is_continuous = (lows >= -SLACK) & (highs <= 1 + SLACK), n_inner > 0
    are_pixels = n_inner.sum() <= (1 - _SHARE_AT_ENDS) * n_values[is_continuous].sum()
    # In two rows any column has two values, so that says nothing.
    is_flag = (lows < highs) & ~is_continuous & (X.shape[0] > 2)
    n_unfit = np.sum(~is_flag & ~(is_unit & (are_pixels | ~is_continuous)))
    if 0 < n_unfit <= MOST_MEASUREMENTS and len(lows) <= _MOST_COLUMNS:
        return Mixed
    if all_are_unit or not n_unfit:
        return UnitInterval
    # Pixels, counts and ratings are whole numbers, or else start at 0.
    is_amount = lows.min() >= 0 and not (np.median(lows) and has_fractions(X))
    return UnitInterval if is_amount else Standard


def _has_nan(X: Matrix) -> bool:
    return bool(X.dtype.kind == "f" and count_values(X, np.isnan))


def _count_inner_and_all(
    X: Matrix, weight: Array | None, lows: Array, highs: Array
) -> Array:
    """Count each column's values strictly inside its range, and all of them."""

    def count(block: Array, own: Array | None) -> Array:
        marks = np.array([(lows < block) & (block < highs), ~np.isnan(block)])
        counts: Array = marks.sum(axis=1) if own is None else own @ marks
        return counts

    return Rows.of(X, weight).merged(count, np.zeros((2, len(lows))))
