"""The map from the input's units into [0, 1], where binary units live.

A map is an array of two rows: each column's values for 0 and for 1.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..._backend import Array
from ..._messages import warn
from ..rows import Rows, blocks
from ..shards import map_parts
from .lost_columns import (
    crushed_columns,
    faint_columns,
    listed,
    sample_of,
    warn_if_outside,
    warn_of_outliers,
)

# Training values this close to [0, 1] are rounding errors.
_SLACK = 0.01
# Later data is in other units if this share of its nonzero values lies far outside.
_FAR, _FAR_SHARE = 0.5, 0.1
# Fractions in [0, 1] are in other units if the model's range is at least this wide.
_WIDE = 8
# A shared range crushes a column with under this share of it, if so many rows vary.
_NARROW, _BUSY_SHARE, _BUSY_ROWS = 1 / 8, 0.01, 5
# So many rows that never get this far from 0 are on a scale of their own.
_SMALL, _SMALL_ROWS = 0.1, 20
# A column's own range may be overstepped by this share of it.
_MARGIN = 0.1
# Sums of squares must stay finite.
LARGEST = 1e150

_EVERYWHERE = "here and in every method (see input_range_)"
_ADVICE = "Scale X to [0, 1] yourself to choose the map and silence this warning."


def learn_map(
    X: Any, weight: Array | None = None, *, gaps: bool = False, chosen: bool = False
) -> tuple[Array, Rows]:
    """Find the map for training data, and return it with the mapped rows.

    If an estimator has ``chosen`` binary units itself, the map is no news to the user.
    """
    low, high = value_range(X, gaps)
    input_map, outside = unit_map(X.shape[1]), low < 0 or high > 1
    if not _is_unit(X, low, high):
        lows, highs = column_ranges(X, weight)
        low, high = lows.min(), highs.max()
    if _is_unit(X, low, high):  # Perhaps but for rows of no weight.
        if X.dtype.kind == "f" and len(faint := faint_columns(X, weight)):
            input_map[:, faint] = np.array(column_ranges(X, weight))[:, faint]
            if not chosen:
                warn(
                    f"X has values in [0, 1], but those in {listed(faint)} vary too "
                    "little for binary units to notice. The range of each such column "
                    f"is mapped to [0, 1], {_EVERYWHERE}. {_ADVICE}"
                )
        return input_map, _rows(X, input_map, weight, outside)

    spans = (highs - lows)[highs > lows]
    # Pixels, counts on one scale and spins share a range. A table's columns do not.
    are_alike = not len(spans) or np.mean(spans >= (high - low) / 2) > 0.25
    shared = are_alike and not _crushes_a_column(X, weight, lows, highs)
    if shared:
        input_map[0], input_map[1] = (low, high) if low < high else sorted((0, high))
    else:
        input_map = _own_ranges(lows, highs)
    crushed, bulks = crushed_columns(X, weight, highs - lows)
    if len(crushed):
        warn_of_outliers(crushed, bulks, lows, highs)
    elif not chosen:
        advice = _ADVICE
        if low < 0 and _has_fractions(X):
            advice += " X looks real-valued, which a GaussianRBM would model better."
        warn(
            f"X has values in [{low:g}, {high:g}], but binary units need [0, 1]. "
            f"{'That range' if shared else 'The range of each column'} is mapped to "
            f"[0, 1], {_EVERYWHERE}. {advice}"
        )
    return input_map, _rows(X, input_map, weight, True)


def extend_map(X: Any, input_map: Array, weight: Array | None, new: Array) -> Array:
    """Give a range to the ``new`` columns, which have their first values in X."""
    value_range(X, gaps=True)
    lows, highs = column_ranges(X, weight)
    if _is_shared(input_map):  # Like the other ratings or pixels, if it fits in.
        (low, high), spans = input_map[:, 0], highs - lows
        is_narrow = (spans > 0) & (spans < _NARROW * (high - low))
        new = new & ((lows < low) | (highs > high) | is_narrow)
    return np.where(new, _own_ranges(lows, highs), input_map)


def apply_map(
    X: Any,
    input_map: Array,
    weight: Array | None = None,
    *,
    gaps: bool = False,
    training: bool = False,
) -> Rows:
    """Map later data, clipping what falls outside."""
    low, high = value_range(X, gaps)
    rows = _rows(X, input_map, weight, low < 0 or high > 1)
    fitted_low, fitted_high = input_map[0].min(), input_map[1].max()
    margin = _FAR * (fitted_high - fitted_low)
    floor, ceiling = fitted_low - margin, fitted_high + margin
    if low < floor or high > ceiling:
        n_far = _count(X, lambda values: (values < floor) | (values > ceiling))
        n_nonzero = _count(X, np.asarray)
        in_other_units = n_far > _FAR_SHARE * n_nonzero
    else:
        is_tiny = fitted_high >= _WIDE and low >= 0 and high <= 1
        if is_tiny and gaps:  # The wide columns may be the ones that are missing.
            is_tiny = not np.isnan(
                sample_of(X, weight)[0][:, input_map[1] >= _WIDE]
            ).all()
        in_other_units = is_tiny and _has_fractions(X)
    if in_other_units:
        warn(
            f"X has values in [{low:g}, {high:g}], but the model was fitted on values "
            f"in [{fitted_low:g}, {fitted_high:g}]. Scale X as the training data was "
            "scaled; values outside that range are clipped."
        )
        return rows
    share = _FAR if is_identity(input_map) else _MARGIN
    bounds = input_map + share * (input_map - input_map[::-1])
    if low < bounds[0].max() or high > bounds[1].min():
        warn_if_outside(X, weight, input_map, bounds, training=training)
    return rows


def unit_rows(X: Any) -> Rows:
    """Read values that are meant to lie in [0, 1], such as hidden means."""
    return apply_map(X, unit_map(X.shape[1]))


def unit_map(n_features: int) -> Array:
    return np.repeat([[0.0], [1.0]], n_features, axis=1)


def span_of_constant(values: Array) -> Array:
    """Give constant columns a span of 1, or more where that would be rounded away."""
    span: Array = np.maximum(1, 1e-6 * abs(values))
    return span


def is_identity(input_map: Array) -> bool:
    return bool((input_map == [[0], [1]]).all())


def to_input_units(values: Array, input_map: Array) -> Array:
    """Map a float array back, in place."""
    if not is_identity(input_map):
        values *= input_map[1] - input_map[0]
        values += input_map[0]
    return values


def value_range(X: Any, gaps: bool = False) -> tuple[float, float]:
    """Find the least and greatest value. Refuse infinity, and NaN unless ``gaps``."""
    parts = map_parts(lambda part, _: _extremes(part, gaps), X)
    extremes = [value for part in parts for value in part]
    if np.isnan(extremes).any():
        raise ValueError(
            "Input X contains NaN or masked values. Fill missing values first, for "
            "example with skboltz.RBMImputer."
        )
    low, high = min(extremes, default=0), max(extremes, default=0)
    if max(-low, high) > LARGEST:
        raise ValueError(
            f"Input X contains infinity or a value too large (over {LARGEST:g})."
        )
    return low, high


def _is_unit(X: Any, low: float, high: float) -> bool:
    is_small = low < high and max(-low, high) < _SMALL and X.shape[0] >= _SMALL_ROWS
    return low >= -_SLACK and high <= 1 + _SLACK and not is_small


def _is_shared(input_map: Array) -> bool:
    return bool((input_map == input_map[:, :1]).all())


def _own_ranges(lows: Array, highs: Array) -> Array:
    return np.array(
        [lows, np.where(highs > lows, highs, lows + span_of_constant(lows))]
    )


def _rows(X: Any, input_map: Array, weight: Array | None, outside: bool) -> Rows:
    as_is = is_identity(input_map) and not outside
    return Rows(X, X.shape[1], None if as_is else partial(_rescale, input_map), weight)


def _rescale(input_map: Array, block: Array) -> Array:
    low, span = input_map[0], input_map[1] - input_map[0]
    if not (span.min() > 1e-30 and abs(input_map).max() < 1e30):  # Beyond float32.
        block = block.astype(np.float64)
    with np.errstate(over="ignore"):
        values: Array = block - low.astype(block.dtype)
        values /= span.astype(block.dtype)
    return np.clip(values, 0, 1, out=values)


def _stored_values(X: Any) -> list[Array]:
    """Cut the values into views that fit the cache, leaving out unstored zeros."""
    values = X.data[: X.nnz, None] if sparse.issparse(X) else X
    if values.flags.f_contiguous and not sparse.issparse(X):
        values = values.T
    return [values[part] for part in blocks(*values.shape)]


def _extremes(X: Any, gaps: bool) -> list[float]:
    has_unstored_zeros = sparse.issparse(X) and X.nnz < X.shape[0] * X.shape[1]
    extremes = [0.0] if has_unstored_zeros else []
    for values in _stored_values(X):
        if gaps:
            values = values[~np.isnan(values)]
        if values.size:
            extremes += float(values.min()), float(values.max())
    return extremes


def _count(X: Any, test: Callable[[Array], Array]) -> int:
    """Count the stored values that pass a test."""

    def count(part: Any, _: Any) -> int:
        return sum(int(np.count_nonzero(test(each))) for each in _stored_values(part))

    return sum(map_parts(count, X))


def _has_fractions(X: Any) -> bool:
    return X.dtype.kind == "f" and _count(X, lambda values: values % 1 > 0) > 0


def _crushes_a_column(X: Any, weight: Array | None, lows: Array, highs: Array) -> bool:
    """Tell a flag beside wide columns from a border pixel, which hardly ever varies."""
    spans = highs - lows
    narrow = (spans > 0) & (spans < _NARROW * (highs.max() - lows.min()))
    if not narrow.any():
        return False

    def count(part: Any, weight: Array | None) -> Array:
        counts, rows = np.zeros((2, narrow.sum())), Rows(part, len(lows), weight=weight)
        for block, _ in rows.weighted_blocks(np.float64):
            block = block[:, narrow]
            counts += np.sum([block > lows[narrow], block < highs[narrow]], axis=1)
        return counts

    n_varying = np.sum(map_parts(count, X, weight), axis=0).min(axis=0)
    return bool(n_varying.max() >= max(_BUSY_ROWS, _BUSY_SHARE * X.shape[0]))


def column_ranges(X: Any, weight: Array | None) -> tuple[Array, Array]:
    def ranges(part: Any, weight: Array | None) -> tuple[Array, Array]:
        lows, highs = np.full(part.shape[1], np.inf), np.full(part.shape[1], -np.inf)
        rows = Rows(part, part.shape[1], weight=weight)
        for block, _ in rows.weighted_blocks(np.float64):
            lows = np.fmin(lows, np.fmin.reduce(block))
            highs = np.fmax(highs, np.fmax.reduce(block))
        return lows, highs

    parts = np.array(map_parts(ranges, X, weight))
    lows, highs = parts[:, 0].min(axis=0), parts[:, 1].max(axis=0)
    empty = lows > highs
    lows[empty] = highs[empty] = 0 if empty.all() else lows.min()
    return lows, highs
