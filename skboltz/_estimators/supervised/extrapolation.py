"""Noticing when a regressor is asked to carry a trend beyond its training rows.

Trends are an array of three rows: each column's least and greatest training value,
and whether a target follows that column.
"""

from typing import Any

import numpy as np

from ..._backend import Array
from ..._data.codecs.lost_columns import listed, sample_of
from ..._data.containers.table import is_table
from ..._data.ranges import column_ranges
from ..._messages import warn

# A target follows a column if their correlation is this high, and not by chance.
_CORRELATION, _STANDARD_ERRORS = 0.3, 3
# Rows extrapolate if this share of them lies so much of a column's range beyond it.
_SHARE, _MARGIN = 0.1, 0.05


def learn_trends(
    X: Any, targets: Array, weight: Array | None, before: Array | None
) -> Array:
    """Measure the training rows, and add them to those from ``before``."""
    sample, index = sample_of(X, weight)
    if is_table(X):  # The cells of categories have no order.
        sample[:, [each.kind == "category" for each in X.fields]] = np.nan
    correlations = _directions(sample).T @ _directions(targets[index])
    least = max(_CORRELATION, _STANDARD_ERRORS / np.sqrt(len(index)))
    trends = np.array([*column_ranges(X, weight), abs(correlations).max(1) > least])
    if before is None:
        return trends
    return np.vstack([np.minimum(trends, before)[0], np.maximum(trends, before)[1:]])


def warn_if_extrapolating(X: Any, trends: Array) -> None:
    columns = np.flatnonzero(trends[2])
    if not len(columns):
        return
    sample, (lows, highs) = sample_of(X, None)[0][:, columns], trends[:2, columns]
    margins = _MARGIN * (highs - lows)
    shares = np.mean((sample < lows - margins) | (sample > highs + margins), axis=0)
    if shares[worst := shares.argmax()] >= _SHARE:
        warn(
            f"X has values in {listed(columns[shares >= _SHARE])} beyond the training "
            f"rows': column {columns[worst]} spans [{np.nanmin(sample[:, worst]):g}, "
            f"{np.nanmax(sample[:, worst]):g}], but the model was fitted on "
            f"[{lows[worst]:g}, {highs[worst]:g}] there. It cannot follow a trend that "
            "far, so its predictions level off. Remove the trend first, for example "
            "by predicting differences or the residuals of a linear model."
        )


def _directions(columns: Array) -> Array:
    """Centre each column and give it a length of 1; a constant one becomes 0."""
    columns = columns - np.fmin.reduce(columns)
    counts = np.maximum(np.sum(~np.isnan(columns), axis=0), 1)
    columns = np.nan_to_num(columns - np.nansum(columns, axis=0) / counts)
    lengths = np.linalg.norm(columns, axis=0)
    directions: Array = columns / np.where(lengths > 0, lengths, 1)
    return directions
