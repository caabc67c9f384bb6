"""The extremes and counts of a table's values, wherever it is stored."""

import math
from collections.abc import Callable

import numpy as np

from .._backend import Array
from .ordering import read_sample
from .rows import BLOCK_ENTRIES, FEW_ROWS, Rows, Weight, blocks
from .storage import Block, Matrix, map_parts

# Sums of squares must stay finite.
LARGEST = 1e150
# Values that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-13


def value_range(X: Matrix, allow_missing: bool = False) -> tuple[float, float]:
    """Find the least and greatest value. Refuse infinity, and NaN unless allowed."""
    parts = map_parts(lambda part, _: _extremes(part, allow_missing), X)
    extremes = [value for part in parts for value in part]
    if any(map(math.isnan, extremes)):
        raise ValueError(
            "Input X contains NaN or masked values. Fill missing values first, for "
            "example with skboltz.RBMImputer, or use skboltz.MixedRBM."
        )
    low, high = min(extremes, default=0), max(extremes, default=0)
    if max(-low, high) > LARGEST:
        raise ValueError(
            f"Input X contains infinity or a value too large (over {LARGEST:g})."
        )
    return low, high


def column_ranges(X: Matrix, weight: Array | None) -> tuple[Array, Array]:
    def ends(block: Array, _: Weight) -> Array:
        return np.array([np.fmin.reduce(block), -np.fmax.reduce(block)])

    start = np.full((2, X.shape[1]), np.inf)
    lows, highs = Rows.of(X, weight).merged(ends, start, np.fmin) * [[1], [-1]]
    empty = lows > highs
    lows[empty] = highs[empty] = 0 if empty.all() else lows.min()
    return lows, highs


def sample_of(X: Matrix, weight: Weight, most: int = FEW_ROWS) -> Array:
    """Read the same few rows of some weight each time, and fewer of a wide table."""
    rows = Rows.of(X, None if weight is None else weight > 0)
    size = min(max(BLOCK_ENTRIES // X.shape[1], 32), most)
    return read_sample(rows, size, dtype=np.float64)


def span_of_constant(values: Array) -> Array:
    """Give constant columns a span of 1, or more where that would be rounded away."""
    return np.maximum(1, 1e-6 * abs(values))


def _stored_values(X: Block) -> list[Array]:
    """Cut the values into views that fit the cache, leaving out unstored zeros."""
    if isinstance(X, np.ndarray):
        values = X.T if X.flags.f_contiguous and len(X) > 1 else X
    else:
        values = X.data[: X.nnz, None]
    return [values[part] for part in blocks(*values.shape)]


def _extremes(X: Block, allow_missing: bool) -> list[float]:
    # The size of a sparse matrix counts only what it stores.
    has_unstored_zeros = X.size < X.shape[0] * X.shape[1]
    extremes = [0.0] if has_unstored_zeros else []
    for values in _stored_values(X):
        if allow_missing:
            values = values[~np.isnan(values)]
        if values.size:
            extremes += float(values.min()), float(values.max())
    return extremes


def count_values(X: Matrix, test: Callable[[Array], Array]) -> int:
    """Count the stored values that pass a test."""

    def count(part: Block, _: Array | None) -> int:
        return sum(int(np.count_nonzero(test(each))) for each in _stored_values(part))

    return sum(map_parts(count, X))


def has_fractions(X: Matrix) -> bool:
    return X.dtype.kind == "f" and count_values(X, lambda values: values % 1 > 0) > 0
