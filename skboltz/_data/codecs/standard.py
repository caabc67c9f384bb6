"""The map from the input's units to standard ones, where Gaussian units live.

As in `unit_interval`, a map has each column's values for 0 and for 1: here the mean,
and the mean plus a standard deviation. Moments are an array of four rows: each
column's count of values, their total weight, their mean and their variance.
"""

from functools import partial, reduce
from typing import Any

import numpy as np

from ..._backend import Array
from ..._messages import warn
from ..rows import Rows
from ..shards import map_parts
from .lost_columns import crushed_columns, warn_if_outside, warn_of_outliers
from .unit_interval import column_ranges, span_of_constant, value_range

# Below this share of its mean, a column's spread is rounding error.
_CONSTANT = 1e-13
# Squares of larger values would overflow float32.
_LIMIT = 1e12
# Later data is in other units if this share of a sample lies so many deviations out.
_FAR, _FAR_SHARE, _N_SAMPLED = 20, 0.25, 256
# Gaussian units resolve a column over about this many deviations.
_WIDTH = 4


def column_moments(
    X: Any, weight: Array | None, before: Array | None = None, *, gaps: bool = False
) -> Array:
    """Measure the columns, leaving NaN out, and add them to earlier moments."""
    value_range(X, gaps)
    parts = map_parts(_part_moments, X, weight)
    return reduce(merged, parts if before is None else [before, *parts])


def _part_moments(X: Any, weight: Array | None) -> Array:
    moments = np.zeros((4, X.shape[1]))
    for block, weights in Rows(X, X.shape[1], weight=weight).weighted_blocks(
        np.float64
    ):
        seen = ~np.isnan(block)
        shares = seen * (1.0 if weights is None else weights[:, None])
        total = shares.sum(axis=0)
        shares = shares / np.where(total > 0, total, 1)
        # Measured from one of its own values, a constant column has no rounding error.
        origin = np.nan_to_num(np.fmax.reduce(block))
        block = np.where(seen, block - origin, 0)
        mean = (shares * block).sum(axis=0)
        variance = (shares * (block - mean) ** 2).sum(axis=0)
        found = np.array([seen.sum(axis=0), total, origin + mean, variance])
        moments = merged(moments, found)
    return moments


def merged(first: Array, second: Array) -> Array:
    count, total = first[:2] + second[:2]
    share, gap = second[1] / np.where(total > 0, total, 1), second[2] - first[2]
    variance = (1 - share) * (first[3] + share * gap**2) + share * second[3]
    return np.array([count, total, first[2] + share * gap, variance])


def standard_map(moments: Array, wider: Array | float = 0.0) -> Array:
    """Make the map. A column of few values borrows from a ``wider`` variance."""
    count, _, mean, variance = moments
    spread = np.sqrt(variance + wider / np.maximum(count, 1) ** 2)
    is_constant = spread <= _CONSTANT * abs(mean)
    spread = np.where(is_constant, span_of_constant(mean), spread)
    return np.array([mean, mean + spread])


def warn_if_crushed(X: Any, weight: Array | None, own_moments: Array) -> None:
    """Warn of values of X that alone make up a column's variance."""
    crushed, bulks = crushed_columns(X, weight, _WIDTH * np.sqrt(own_moments[3]))
    if len(crushed):
        warn_of_outliers(crushed, bulks, *column_ranges(X, weight))


def standard_rows(X: Any, input_map: Array, weight: Array | None = None) -> Rows:
    prepare = partial(_standardize, input_map)
    return Rows(X, X.shape[1], prepare, weight, is_real=True)


def apply_standard_map(
    X: Any,
    input_map: Array,
    weight: Array | None = None,
    *,
    gaps: bool = False,
    training: bool = False,
) -> Rows:
    """Check and map later data."""
    low, high = value_range(X, gaps)
    rows = standard_rows(X, input_map, weight)
    n_sampled = min(_N_SAMPLED, 2**20 // X.shape[1] + 1)
    sample = rows.read(np.arange(0, X.shape[0], -(-X.shape[0] // n_sampled)))
    mean, spread = input_map[0], input_map[1] - input_map[0]
    if np.mean(abs(sample) > _FAR) > _FAR_SHARE:
        warn(
            f"X has values in [{low:g}, {high:g}], but the model was fitted on values "
            f"in about [{min(mean - 2 * spread):.3g}, {max(mean + 2 * spread):.3g}], "
            "and many lie far outside their column's range. Unless these rows are "
            "outliers, scale X as the training data was scaled."
        )
    elif training:  # Nothing is clipped, but so far out all hidden units saturate.
        reach = np.array([-spread, spread])
        usual, bounds = mean + _WIDTH / 2 * reach, mean + _FAR * reach
        warn_if_outside(X, weight, usual, bounds, training=True)
    return rows


def log_volume(input_map: Array) -> float:
    """Get what a log-density loses on the way back to the input's units."""
    return float(np.log(input_map[1] - input_map[0]).sum())


def _standardize(input_map: Array, block: Array) -> Array:
    with np.errstate(over="ignore"):
        values: Array = (block - input_map[0]) / (input_map[1] - input_map[0])
    return np.clip(values, -_LIMIT, _LIMIT, out=values)
