"""Whether an input is read as a table, with its text and its dtypes, or as numbers."""

from typing import Any, Literal, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._backend import Array
from ..._data.codecs import Codec
from ..._data.tables.cells import TIMES, are_words
from ..._data.tables.reading import Table, is_frame

# Which inputs an estimator reads as tables: none, those that have something other than
# numbers, also those that have a gap, or all DataFrames and arrays of objects.
Tables: TypeAlias = Literal["none", "words", "gaps", "all"]


def tables_for(kind: type[Codec] | Codec | None) -> Tables:
    """None is a kind that is left to the data."""
    return "gaps" if kind is None else "all" if kind.reads_tables else "none"


def as_table(X: Any, tables: Tables) -> Table | None:
    """Read X, unless it is left to scikit-learn's check of numbers."""
    if tables == "none" or (X := _source(X)) is None:
        return None
    if tables == "all":
        return Table(X)
    if is_frame(X) and len(set(map(str, X.columns))) < X.shape[1]:
        return None  # narwhals refuses twin names, which plain numbers may have.
    has_gaps = tables == "gaps" and is_frame(X) and _has_gaps(X)
    if not has_gaps and is_frame(X) and has_only_numbers(X):
        return None
    table = Table(X)
    return table if has_gaps or not table.legend.is_numeric else None


def has_only_numbers(frame: Any) -> bool:
    dtypes = nw.from_native(frame).collect_schema().dtypes()
    return all(dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes)


def blame_a_column(estimator: Any, X: Any) -> None:
    """Name a column that is no number, if that is why X could not be converted."""
    source = _source(X)
    for form in [] if source is None else Table(source).legend.forms:
        words = [
            w for cell, w in form.words.items() if are_words(cell) or cell == -np.inf
        ]
        if words or form.kind in TIMES:
            what = f"strings, such as {str(words[0])[:40]!r}" if words else "times"
            raise ValueError(
                f"Column {form.name!r} of X has {what}, but this "
                f"{type(estimator).__name__} takes numbers only. For a table of "
                "numbers, categories and dates use skboltz.MixedRBM, or "
                "visible='mixed'."
            )


def only_columns(X: Any, kept: Array) -> Any:
    if not is_frame(X):
        return X[:, kept]
    return nw.from_native(X, eager_only=True)[
        :, np.flatnonzero(kept).tolist()
    ].to_native()


def _source(X: Any) -> Any:
    """Get a DataFrame or an array of objects that has rows and columns, or None."""
    if isinstance(X, list | tuple) and np.asarray(X, object).ndim == 2:
        is_numeric = np.asarray(X).dtype.kind not in "OUS"
        X = None if is_numeric else np.array(X, object)
    if isinstance(X, np.ndarray) and X.dtype.kind in "OUSMm":
        X = np.asarray(X.astype(str) if X.dtype.kind == "S" else X)
    elif sparse.issparse(X) or not is_frame(X):
        return None
    return X if len(X.shape) == 2 and min(X.shape) else None


def _has_gaps(frame: Any) -> bool:
    return any(
        each.null_count() or (each.dtype.is_float() and each.is_nan().any())
        for each in nw.from_native(frame, eager_only=True).iter_columns()
    )
