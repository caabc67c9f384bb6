"""Choosing the kind of codec, and so of units, for data that comes with none."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._backend import Array
from ..ranges import count_values
from ..rows import Rows
from ..tables.reading import is_table
from .base import Codec
from .mixed import Mixed
from .standard import Standard
from .unit_interval import UnitInterval, share_a_scale

_N_SAMPLED_VALUES, _MIN_SAMPLED_ROWS = 2**20, 16
_BINARY_SHARE = 0.3
# A table of measurements and codes: the former's least share, and that of both.
_MEASURED_SHARE, _TABLE_SHARE = 0.2, 0.8
# A code has at most so many levels, with so many rows to a level.
_MAX_LEVELS, _ROWS_PER_LEVEL = 10, 20
# A flag repeats both its values. In a grey image, under this share of the pixels do.
_FLAG_REPEATS, _FLAG_SHARE = 2, 0.1
# Bins need rows, and multiply the columns.
_MIN_TABLE_ROWS, _MAX_TABLE_COLUMNS = 300, 100


def needs_mixed_units(X: Any, gaps: bool = False) -> bool:
    """Tell a table that no other units take, unless they are to fill its ``gaps``."""
    may_have_nan = (
        not (gaps or is_table(X) or sparse.issparse(X)) and X.dtype.kind == "f"
    )
    return is_table(X) or (may_have_nan and count_values(X, np.isnan) > 0)


def fitting_codec(
    X: Any, *, predicts: bool = False, gaps: bool = False, streaming: bool = False
) -> type[Codec]:
    """Choose the units for X, in which NaN is a value unless they are to fill ``gaps``.

    Binary units suit values of which many are 0 or sit at an end of their column:
    flags, pixels and sparse counts in any units. Gaussian ones suit measurements. A mix
    of both needs mixed units, and a density of enough rows gains by them anyway. But
    a network that only ``predicts`` keeps one unit for each column of plain numbers.
    """
    if needs_mixed_units(X, gaps):
        return Mixed
    n_sampled = max(_N_SAMPLED_VALUES // X.shape[1], _MIN_SAMPLED_ROWS)
    index = np.arange(0, X.shape[0], -(-X.shape[0] // n_sampled))
    sample = Rows(X, X.shape[1]).read(index, np.float64)
    values = sample[~np.isnan(sample)]
    if np.isin(values, [-1, 0, 1]).all():
        return UnitInterval
    # One value at each end is no sign: every column has them.
    ends = np.fmin.reduce(sample), np.fmax.reduce(sample)
    at_ends = np.maximum([(sample == end).sum(axis=0) - 1 for end in ends], 0)
    n_repeats = at_ends.sum(axis=0)
    is_piled = max(n_repeats.sum(), np.sum(values == 0)) > _BINARY_SHARE * len(values)
    n_levels = 1 + np.sum(np.diff(np.sort(sample, axis=0), axis=0) > 0, axis=0)
    if predicts:
        is_unit = values.min() >= 0 and values.max() <= 1
        is_mix = not is_unit and _is_measured(sample, n_repeats, n_levels)
        return UnitInterval if is_piled and not is_mix else Standard
    # Mixed units would have no bins for a column whose values come in later chunks.
    if not (sparse.issparse(X) or (streaming and np.isnan(ends[0]).any())):
        is_flag = (n_levels == 2) & (at_ends.min(axis=0) >= _FLAG_REPEATS)
        has_flags = is_flag.sum() >= max(_FLAG_SHARE * np.sum(n_levels > 1), 1)
        if has_flags and n_levels.max() > _MAX_LEVELS:
            return Mixed
        is_long = len(sample) >= _MIN_TABLE_ROWS and X.shape[1] <= _MAX_TABLE_COLUMNS
        # Bins would be poor if a first chunk settled them, or most values were gaps.
        is_long &= not streaming and 2 * len(values) > sample.size
        if is_long and not (is_piled and share_a_scale(ends[1] - ends[0])):
            return Mixed
    return UnitInterval if is_piled else Standard


def _is_measured(sample: Array, n_repeats: Array, n_levels: Array) -> bool:
    """Tell measurements beside some codes from pixels and counts."""
    counts = np.sum(~np.isnan(sample), axis=0)
    has_spike = np.maximum(n_repeats, np.sum(sample == 0, 0)) > _BINARY_SHARE * counts
    if np.mean(~has_spike) < _MEASURED_SHARE:
        return False
    is_code = n_levels <= np.clip(counts // _ROWS_PER_LEVEL, 2, _MAX_LEVELS)
    is_measurement = ~has_spike & (n_levels > _MAX_LEVELS)
    return bool(
        is_measurement.mean() >= _MEASURED_SHARE
        and np.mean(is_measurement | is_code) >= _TABLE_SHARE
    )
