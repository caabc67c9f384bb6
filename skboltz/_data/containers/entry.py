"""From whatever a user passes to a `Table`, or to an array or CSR matrix of numbers."""

from collections.abc import Hashable, Iterable
from types import SimpleNamespace
from typing import Any, Literal, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import sklearn
from scipy import sparse
from sklearn.utils import check_array

from ..._messages import warn
from ..shards import is_dask
from ..storage import storage_of
from .column_types import ColumnTypes, are_numbers, type_and_spelling
from .fields import Field
from .inference import is_identifier, spelled
from .libraries import Native
from .masks import with_nan_for_masked
from .partitions import has_only_numbers, in_whole_rows, is_dask_frame, sharded
from .readings import brief, cells_of
from .series import is_frame
from .table import Table, is_table

# Which inputs an estimator reads as tables: none, those that have something other than
# numbers, also those with a missing value, or all DataFrames and arrays of objects.
Tables: TypeAlias = Literal["none", "words", "missing", "all"]

# Among the spellings of numbers, the key for the columns that have none of their own.
ANY_COLUMN = -1
# These are converted block by block; anything else becomes float64 at once.
KEPT_DTYPES = [np.float64, np.float32, np.float16, np.bool_] + [
    np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)
]


def read(X: Native, tables: Tables, reader: str) -> Any:
    """Read X for the estimator named ``reader``."""
    X = opened(X, tables, reader)
    return X if is_kept(X, tables) else as_matrix(X, {}, reader)


def opened(
    X: Native,
    tables: Tables,
    reader: str,
    types: ColumnTypes = None,
    shards: bool = False,
) -> Native:
    """Make a `Table` of X if it has columns of their own types.

    A Dask collection stays where it is if the estimator takes ``shards``.
    """
    if is_dask(X):
        is_plain = not is_dask_frame(X) or tables == "none"
        if is_plain or (tables != "all" and has_only_numbers(X) and are_numbers(types)):
            X = in_whole_rows(X)
        X = X if is_dask_frame(X) or are_numbers(types) else X.to_dask_dataframe()
        X = sharded(X, types) if shards else _gathered(X, reader)
    source = _with_columns(X := with_nan_for_masked(X))
    if source is None and not (are_numbers(types) or is_table(X)):
        source = as_matrix(X.toarray() if sparse.issparse(X) else X, {}, reader)
    is_pandas = nw.dependencies.is_pandas_dataframe(X)
    is_plain = tables == "none" and is_pandas and has_only_numbers(X) and not types
    return X if source is None or is_plain else Table(source, types)


def is_kept(X: Native, tables: Tables) -> bool:
    """Say whether what was `opened` goes to a codec as it is."""
    if not isinstance(X, Table):
        return not storage_of(X).is_at_hand
    return tables == "all" or (tables != "none" and _needs_columns(X, tables))


def number_spellings(table: Table, tables: Tables) -> dict[int, str]:
    """Settle how text spells the numbers, for a model whose codec keeps no fields."""
    found = {}
    for place, series in enumerate(table.columns):
        kind, own = type_and_spelling(table.types.get(place, "number"))
        if kind != "number":
            raise ValueError(
                f"column_types has {table.types[place]!r} for column {series.name!r}, "
                "which needs mixed units. Set visible='mixed', or use MixedRBM."
            )
        field = Field(series.name, spelling=own)
        if tables != "none":
            field = table.inferred(place)
        elif field.parses(series):
            field = spelled(field, series)
        if field.spelling:
            found[place] = field.spelling
    return found


def as_matrix(X: Native, spellings: dict[int, str], reader: str) -> Any:
    """Make an array or a CSR matrix of what was `opened`."""
    if isinstance(X, Table):
        is_plain = all(each.number_dtype for each in X.columns)
        X = X.source if is_plain else of_numbers(X, spellings, reader)[:]
    # Finiteness is checked with the range of the values, in `ranges`.
    checks = {"accept_sparse": True, "dtype": KEPT_DTYPES, "ensure_all_finite": False}
    X = check_array(X, input_name="X", estimator=reader, **checks)
    if sparse.issparse(X) and not (X.format == "csr" and X.has_canonical_format):
        X = X.tocsr(copy=True)
        X.sum_duplicates()
    return X


def header_of(X: Native) -> object:
    """Get what scikit-learn can take the names of X's columns from, if it has any."""
    if is_dask(X) and is_dask_frame(X):
        return one_row(X)
    if not is_frame(X):
        return None
    is_old = sklearn.__version__.startswith(("1.7", "1.8"))
    if not is_old or nw.dependencies.is_pandas_dataframe(X):
        return X
    # Before 1.9, scikit-learn finds names by a protocol that polars has dropped.
    frame = nw.from_native(X, eager_only=True)
    names = SimpleNamespace(column_names=lambda: frame.columns)
    return SimpleNamespace(__dataframe__=lambda: names, shape=frame.shape)


def one_row(X: Native, all_missing: bool = False) -> Native:
    """Make a row of zeros that stands for a Dask collection."""
    if not is_dask_frame(X):
        return np.zeros((1, X.shape[1]), X.dtype)
    import pandas as pd  # A Dask DataFrame has brought it.

    if all_missing:
        return pd.DataFrame(None, [0], X.columns, object)
    is_single = all(each == np.float32 for each in X.dtypes)
    return pd.DataFrame(0, [0], X.columns, np.float32 if is_single else np.float64)


def _with_columns(X: Native) -> Native:
    """Get a DataFrame or an array of objects that has rows and columns, or None."""
    if isinstance(X, list | tuple) and np.asarray(X, object).ndim == 2:
        is_numeric = np.asarray(X).dtype.kind not in "OUS"
        X = None if is_numeric else np.array(X, object)
    if isinstance(X, np.ndarray) and X.dtype.kind in "OUSTMm":
        X = np.asarray(np.char.decode(X, "utf-8") if X.dtype.kind == "S" else X)
    elif isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError(
            f"X is a {type(X).__name__}, whose rows are not computed yet. Pass "
            "X.collect(), or a Dask DataFrame if they do not fit in memory."
        )
    elif not is_frame(X):
        return None
    return X if len(X.shape) == 2 and min(X.shape) else None


def _needs_columns(table: Table, tables: Tables) -> bool:
    for index, series in enumerate(table.columns):
        if series.times or (series.declared is not None and index not in table.types):
            return True
        field = table.inferred(index)
        if field.kind != "number" or field.words:
            return True
        cells = cells_of(field, series)
        if index not in table.types and is_identifier(series, field, table.shape[1]):
            return True
        has_missing = tables == "missing" and np.isnan(cells.at(slice(None))).any()
        if has_missing or cells.word is not None:
            return True
    return False


def number_fields(names: Iterable[Hashable], spellings: dict[int, str]) -> list[Field]:
    usual = spellings.get(ANY_COLUMN)
    return [Field(x, spelling=spellings.get(i, usual)) for i, x in enumerate(names)]


def of_numbers(table: Table, spellings: dict[int, str], reader: str = "") -> Table:
    """Read each column as numbers, even one of codes, or name one that has none."""
    table = table.read_as(number_fields([x.name for x in table.columns], spellings))
    for series, field in zip(table.columns, table.fields, strict=True):
        if series.times or (word := cells_of(field, series).word) is not None:
            what = "times" if series.times else f"strings, such as {brief(word)}"
            raise ValueError(
                f"Column {series.name!r} of X has {what}, but this {reader} takes "
                "numbers only. For a table of numbers, categories and dates use "
                "skboltz.MixedRBM, or visible='mixed'."
            )
    return table


def _gathered(X: Native, reader: str) -> Native:
    warn(
        f"{reader} does not do this block by block, so it gathers the whole Dask array "
        "in this process. Pass X.compute() to silence this, or a memmap if X is too "
        "large for that."
    )
    return X.compute()
