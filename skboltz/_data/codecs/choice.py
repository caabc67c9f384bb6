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
from .unit_interval import UnitInterval

_N_SAMPLED_VALUES, _MIN_SAMPLED_ROWS = 2**20, 16
_BINARY_SHARE = 0.3
# A table of measurements and codes: the former's least share, and that of both.
_MEASURED_SHARE, _TABLE_SHARE = 0.2, 0.8
# A code has at most so many levels, with so many rows to a level.
_MAX_LEVELS, _ROWS_PER_LEVEL = 10, 20


def needs_mixed_units(X: Any, gaps: bool = False) -> bool:
    """Tell a table that no other units take, unless they are to fill its ``gaps``."""
    may_have_nan = (
        not (gaps or is_table(X) or sparse.issparse(X)) and X.dtype.kind == "f"
    )
    return is_table(X) or (may_have_nan and count_values(X, np.isnan) > 0)


def fitting_codec(X: Any, *, predicts: bool = False, gaps: bool = False) -> type[Codec]:
    """Choose binary units if many values are 0, or sit at an end of their column.

    That holds for flags, pixels and sparse counts in any units, and fails for
    measurements, which Gaussian units suit. A network that only ``predicts`` also does
    better with those on a mix of both, but a density would make too much of a flag.
    """
    if needs_mixed_units(X, gaps):
        return Mixed
    n_sampled = max(_N_SAMPLED_VALUES // X.shape[1], _MIN_SAMPLED_ROWS)
    index = np.arange(0, X.shape[0], -(-X.shape[0] // n_sampled))
    sample = Rows(X, X.shape[1]).read(index, np.float64)
    values = sample[~np.isnan(sample)]
    # One value at each end is no sign: every column has them.
    n_repeats = np.sum(
        [
            np.maximum((sample == end.reduce(sample)).sum(axis=0) - 1, 0)
            for end in (np.fmin, np.fmax)
        ],
        axis=0,
    )
    n_at_ends = max(n_repeats.sum(), np.sum(values == 0))
    if np.isin(values, [-1, 0, 1]).all():
        return UnitInterval
    if n_at_ends <= _BINARY_SHARE * len(values):
        return Standard
    is_unit = values.min() >= 0 and values.max() <= 1
    is_mixed = predicts and not is_unit and _is_measured(sample, n_repeats)
    return Standard if is_mixed else UnitInterval


def _is_measured(sample: Array, n_repeats: Array) -> bool:
    """Tell measurements beside some codes from pixels and counts."""
    counts = np.sum(~np.isnan(sample), axis=0)
    has_spike = np.maximum(n_repeats, np.sum(sample == 0, 0)) > _BINARY_SHARE * counts
    if np.mean(~has_spike) < _MEASURED_SHARE:
        return False
    ordered = np.sort(sample, axis=0)  # NaN comes last.
    n_levels = 1 + np.sum(ordered[1:] > ordered[:-1], axis=0)
    is_code = n_levels <= np.clip(counts // _ROWS_PER_LEVEL, 2, _MAX_LEVELS)
    is_measurement = ~has_spike & (n_levels > _MAX_LEVELS)
    return bool(
        is_measurement.mean() >= _MEASURED_SHARE
        and np.mean(is_measurement | is_code) >= _TABLE_SHARE
    )
