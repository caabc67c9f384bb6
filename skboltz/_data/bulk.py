"""The bulk of a column: the values that no wide empty stretch parts from its middle.

A long tail has no such stretch, and so belongs to the bulk. A wild value does not.
"""

from typing import Any

import numpy as np

from .._backend import Array
from .ranges import column_ranges, sample_of
from .rows import FEW_ROWS, Weight
from .storage import Matrix, storage_of

# Fewer values than this say nothing about a column.
FEWEST_VALUES = 20
# A wild value lies this many spans of all nearer values from them.
WILD_SPANS = 2
# If this share of later values is unlike the training rows, they are no outliers.
_LOST_SHARE = 0.25


def bulk(
    ordered: Array, n_outer: Array | int, n_spans: float, least_span: Array | float = 0
) -> Array:
    """Find the two ends of the bulk of each sorted column, whose NaN come last.

    It has all but the ``n_outer`` values at either end, and grows from there until a
    step is ``n_spans`` times its span so far. A side with no such step has no end.
    """
    counts = np.sum(~np.isnan(ordered), axis=0)
    places = np.arange(len(ordered))[:, None]
    first = np.minimum(n_outer, counts // 2)
    last = np.maximum(counts - 1 - first, first)
    low, high = np.take_along_axis(ordered, np.array([first, last]), axis=0)
    steps = np.diff(ordered, axis=0)

    def end(sign: int, values: Array, other_end: Array, is_outer: Array) -> Array:
        spans = np.maximum(sign * (values - other_end), least_span)
        is_cut = is_outer & (spans > 0) & (steps > n_spans * spans)
        found: Array = sign * np.min(sign * values, 0, initial=np.inf, where=is_cut)
        return found

    lows = end(-1, ordered[1:], high, places[1:] <= first)
    return np.array([lows, end(1, ordered[:-1], low, places[:-1] >= last)])


def few_of(n_values: Array | int) -> Array:
    """Say how many values can be wild. More are a group that is worth learning."""
    few: Array = np.sqrt(n_values).astype(int) // 2 * (n_values >= FEWEST_VALUES)
    return few


def is_much(n_lost: Any, n_values: Any, training: bool, usual: float = 0) -> Any:
    """Say whether a column has far more than its ``usual`` share of odd values."""
    # A stream may come a few rows at a time, but a few rows to score may be outliers.
    fewest = np.clip(n_values if training else np.inf, 1, FEWEST_VALUES / 2)
    return n_lost >= np.maximum(fewest, (_LOST_SHARE + 2 * usual) * n_values)


def tame_range(X: Matrix, weight: Weight) -> Array:
    """Get the range to which each column's wild values are clipped for training."""
    n_rows = X.shape[0] if weight is None else np.count_nonzero(weight)
    if n_rows < FEWEST_VALUES:
        return np.repeat([[-np.inf], [np.inf]], X.shape[1], axis=1)
    sample = sample_of(X, weight, most=storage_of(X).affordable(4096, FEW_ROWS))
    share = len(sample) / n_rows
    n_values = np.sum(~np.isnan(sample), axis=0) / share
    n_outer = np.ceil(share * few_of(n_values)).astype(int)
    if share < 1:  # The sample may have missed the wild rows.
        sample, n_outer = np.vstack([sample, *column_ranges(X, weight)]), n_outer + 1
    ordered, counts = np.sort(sample, axis=0), np.sum(~np.isnan(sample), axis=0)

    def spans(n_left_out: Array) -> Array:
        places = np.clip([n_left_out, counts - 1 - n_left_out], 0, None)
        found: Array = np.diff(np.take_along_axis(ordered, places, axis=0), axis=0)[0]
        return found

    # A column that mostly has one value, as a border pixel does, borrows a scale.
    widest = np.fmax.reduce(spans(n_outer), initial=0)
    least = np.where(spans(counts // 4) > 0, 0, widest)
    return bulk(ordered, n_outer, WILD_SPANS, least)
