"""What ``visible="auto"`` stands for, in every estimator."""

from typing import Any

import numpy as np
from scipy import sparse

from .._backend import Array
from .._checks import check_choice
from .._data.codecs import CODECS, Codec, Mixed, Standard, UnitInterval
from .._data.codecs.unit_interval import SLACK
from .._data.ranges import column_ranges, count_values, has_fractions, value_range
from .._data.tables.reading import is_table

# Bins multiply the units by 16, and wider input is pixels, counts or signals.
_MOST_BINNED_COLUMNS = 256


def check_visible(value: object) -> type[Codec] | None:
    """Get the kind of codec, or None if the data is to choose."""
    names = [name for name, kind in CODECS.items() if kind.is_a_choice]
    return CODECS.get(check_choice(value, "visible", ["auto", *names]))


def choose_visible(X: Any, weight: Array | None, *, gaps: bool = False) -> type[Codec]:
    """Choose the units for X, in which NaN is a value unless they are to fill ``gaps``.

    A column fits a binary unit if it lies in [0, 1] or has only -1, 0 and 1. Any other
    needs mixed units, under which each column is coded by what it holds.
    """
    is_sparse = sparse.issparse(X)
    if is_table(X) or not (gaps or is_sparse or not _has_nan(X)):
        return Mixed
    low, high = value_range(X, gaps)
    if low >= -SLACK and high <= 1 + SLACK:
        return UnitInterval
    (lows, highs), is_whole = column_ranges(X, weight), not has_fractions(X)
    n_unfit = np.sum((lows < (-1 if is_whole else -SLACK)) | (highs > 1 + SLACK))
    if not n_unfit:
        return UnitInterval
    if n_unfit <= _MOST_BINNED_COLUMNS and not is_sparse:
        return Mixed
    return UnitInterval if lows.min() >= 0 and (is_whole or is_sparse) else Standard


def _has_nan(X: Any) -> bool:
    return bool(X.dtype.kind == "f" and count_values(X, np.isnan))
