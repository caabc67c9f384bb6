"""The codecs as graphs: from the user's columns to the visible units."""

import numpy as np

from .._data.codecs import Codec, Documents, Mixed, Standard, UnitInterval
from .._data.codecs.patches import Patches
from .._data.codecs.standard import LIMIT
from .._data.linear_code import LinearCode
from .._data.ranges import LARGEST
from ._tables import table_units
from ._tensors import Value

# The codecs that only scale each column, with the range of their units.
_LIMITS = {UnitInterval: (0, 1), Standard: (-LIMIT, LIMIT), Patches: (-LIMIT, LIMIT)}


def encode(
    codec: Codec, X: Value, is_smooth: bool = False, passes_through: bool = False
) -> Value:
    """Code rows as `Codec.encode` does, or if ``is_smooth`` as `for_predicting`."""
    if isinstance(codec, Mixed):
        return table_units(codec, X, is_smooth, passes_through)
    if isinstance(codec, Documents):
        counts = np.log1p(X) if codec.log_counts else X
        totals = counts.sum(axis=1, keepdims=True)
        units = counts / np.where(totals > 0, totals, 1) * codec.length
    elif limits := _LIMITS.get(type(codec)):
        # All pixels have one range.
        low, high = codec.input_range[:, : 1 if isinstance(codec, Patches) else None]
        units = ((X - low) / (high - low)).clip(*limits)
    else:
        raise NotImplementedError(f"there is no graph for its {type(codec).__name__}")
    return np.hstack([units, units]) if passes_through else units


def unless_refused(
    codec: Codec, X: Value, results: Value, allow_missing: bool = False
) -> Value:
    """Put NaN in the rows for which the codec would raise an error."""
    lowest = 0 if isinstance(codec, Documents) else -LARGEST
    is_valid = (lowest <= X) & (X <= LARGEST)
    if allow_missing or codec.reads_tables:
        is_valid |= np.isnan(X)
    return np.where((~is_valid).any(axis=1)[:, None], np.nan, results)


def in_linear_code(linear: LinearCode, X: Value, smooth: Value) -> Value:
    """Code rows for an autoencoder, given their smooth units."""
    if linear.moments is None:
        return smooth
    (means, scales), watched, marks = linear.scaling, X[:, linear.flagged], linear.marks
    # A float32 input holds a sentinel only as well as it can.
    flags = (watched == marks) | (watched == marks.astype(np.float32))
    flags |= np.isnan(watched) & np.isnan(marks)
    is_marked = flags.astype(float) @ np.equal.outer(linear.flagged, linear.numbers) > 0
    numbers = np.nan_to_num((X[:, linear.numbers] - means) / scales)
    numbers = np.where(is_marked, 0, numbers.clip(-LIMIT, LIMIT))
    return np.hstack([numbers, flags, smooth[:, linear.kept_units]])
