"""The codecs as graphs: from the user's columns to the visible units."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._data.codecs import Codec, Documents, Mixed, Standard, UnitInterval
from .._data.codecs.patches import Patches
from .._data.codecs.standard import LIMIT
from .._data.linear_code import LinearCode
from .._data.ranges import LARGEST
from ._graph import DOUBLE, TINY, Tensor, hstack, is_nan, listed, log, where
from ._tables import table_units


def encode(codec: Codec, X: Tensor, **how: bool) -> Tensor:
    """Code rows. For a table, ``how`` has the options of its `Coder`."""
    coded: Tensor = listed(_ENCODERS, codec)(codec, X, **how)
    return coded


def are_refused(codec: Codec, X: Tensor, allow_missing: bool = False) -> Tensor:
    """Mark the rows for which the codec would raise an error."""
    lowest = 0 if isinstance(codec, Documents) else -LARGEST
    is_valid = (lowest <= X) & (X <= LARGEST)
    if allow_missing or codec.reads_tables:
        is_valid |= is_nan(X)
    return (~is_valid).any()


def in_linear_code(linear: LinearCode, X: Tensor, smooth: Tensor) -> Tensor:
    """Code rows for an autoencoder, given their smooth units."""
    if linear.moments is None:
        return smooth
    (means, scales), cells = linear.scaling, X.take(linear.numbers)
    numbers, watched = (cells - means) / scales, X.take(linear.flagged)
    # A float32 input holds a sentinel only as well as it can.
    marks = linear.marks.astype(np.float32).astype(float)
    is_mark = watched.equals(marks) | watched.equals(linear.marks)
    flags = where(np.isnan(marks), is_nan(watched).cast(DOUBLE), is_mark.cast(DOUBLE))
    if len(marks):
        counts = flags @ np.equal.outer(linear.flagged, linear.numbers).astype(float)
        numbers = where(counts >= 1, 0.0, numbers)
    parts = [
        (linear.numbers, where(is_nan(cells), 0.0, numbers)),
        (linear.flagged, flags),
        (linear.kept_units, smooth.take(linear.kept_units)),
    ]
    return hstack([part for index, part in parts if len(index)]).clip(-LIMIT, LIMIT)


def _scaled(low: float, high: float, codec: Codec, X: Tensor, **_: bool) -> Tensor:
    values: Tensor = (X - codec.input_range[0]) / codec.spans
    return values.clip(low, high)


def _images(codec: Patches, X: Tensor, **_: bool) -> Tensor:
    low, high = codec.input_range[:, 0].tolist()
    values: Tensor = (X - low) / (high - low)
    return values.clip(-LIMIT, LIMIT)


def _documents(codec: Documents, X: Tensor, **_: bool) -> Tensor:
    counts = log(1 + X) if codec.log_counts else X
    return counts / counts.sum().at_least(TINY) * codec.length


_ENCODERS: dict[type, Callable[..., Tensor]] = {
    UnitInterval: partial(_scaled, 0, 1),
    Standard: partial(_scaled, -LIMIT, LIMIT),
    Patches: _images,
    Documents: _documents,
    Mixed: table_units,
}
