"""What the imputer returns: X as it was, but for its missing values."""

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._backend import Array
from ..._messages import warn
from ..containers.libraries import Native
from ..containers.series import is_frame
from ..containers.table import Table
from ..storage import Block


def with_fills(table: Table, cells: Block, *, as_array: bool) -> Native:
    """Fill a table. ``as_array`` asks for the cells, if they hold all that it does."""
    for field, own in zip(table.fields, table.cells, strict=True):
        if own.mark:
            warn(
                f"Column {field.name!r} has {own.mark!r} among its {field.kind}s. "
                "That may be an answer, so it stays. To have it filled, make it NaN."
            )
        as_array &= field.kind == "number" and not (own.mark or field.words or own.word)
    return cells if as_array else table.filled(cells)


def with_flags(X: Native, kept: Array, flags: Block, names: Array) -> Native:
    """Take the ``kept`` columns of X, and put flags of these names after them."""
    if kept.all() and not len(names):
        return X
    if sparse.issparse(X):
        return sparse.hstack([X[:, kept], flags], format="csr", dtype=X.dtype)
    if not is_frame(X):
        return np.hstack([X[:, kept], flags])
    frame = nw.from_native(X, eager_only=True)[:, np.flatnonzero(kept).tolist()]
    backend, pairs = frame.implementation, zip(names, np.transpose(flags), strict=True)
    new = (nw.new_series(str(name), each, backend=backend) for name, each in pairs)
    return frame.with_columns(*new).to_native()


def in_library(X: Native, name: str) -> Native:
    """Convert a frame for ``set_output``, which would lose another library's dtypes."""
    if not is_frame(X) or name not in ("pandas", "polars"):
        return X
    return getattr(nw.from_native(X, eager_only=True), f"to_{name}")()
