"""Some cells of a table as a table of their own, with a row for each."""

import narwhals.stable.v2 as nw
import numpy as np

from .._backend import Array
from .containers.libraries import Library, Native
from .containers.series import columns_of


def row_labels(X: Native, rows: Array) -> list[object]:
    """Get the index labels of the rows at these positions, if X has an index."""
    has_index = nw.dependencies.is_pandas_dataframe(X)
    return list((X.index[rows] if has_index else rows).tolist())


def values_at(X: Native, rows: Array, columns: Array) -> list[object]:
    """Get Python's values of some cells of a DataFrame or an array."""
    series, values = columns_of(X), np.full(len(rows), None)
    for place in np.unique(columns):
        distinct, own = np.fromiter(series[place].distinct, object), columns == place
        values[own] = distinct[series[place].codes[rows[own]]]
    return list(values)


def cell_list(X: Native, places: Array, expected: Native, surprise: Array) -> Native:
    """List the cells at flat ``places`` of three like tables, in the library of X."""
    series, (rows, columns) = columns_of(X), np.unravel_index(places, surprise.shape)
    library = series[0].library
    lists = {
        "row": row_labels(X, rows),
        "column": [series[each].name for each in columns],
        "value": values_at(X, rows, columns),
        "expected": values_at(expected, rows, columns),
    }
    found = {name: _column(library, each) for name, each in lists.items()}
    found["surprise"] = _column(library, surprise[rows, columns].tolist())
    if library.name != "numpy":
        return library.frame(dict(found.items()))
    dtype = [(name, each.dtype) for name, each in found.items()]
    return np.array(list(zip(*found.values(), strict=True)), dtype)


def _column(library: Library, values: list[object]) -> Native:
    """Keep each value's type, as objects if need be. Arrow has none, and takes text."""
    types = {type(each) for each in values} - {type(None)}
    if library.name == "numpy":
        is_plain = types <= {int, float} and None not in values
        return np.array(values) if is_plain else library.column(values, None)
    if len(types) < 2:
        return library.column(values, None)
    if library.name == "polars":
        return nw.new_series("", values, nw.Object, backend="polars").to_native()
    if library.name == "pandas":
        return library.column(values, object)
    return library.column([x if x is None else str(x) for x in values], None)
