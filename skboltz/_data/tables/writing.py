"""Writing cells as the kind of table that was read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..._backend import Array
from .cells import plain
from .reading import Form, Legend, Table


def write(cells: Array, legend: Legend) -> Any:
    if legend.library is None:
        return cells
    columns = [_values(*pair) for pair in zip(cells.T, legend.forms, strict=True)]
    if legend.library == "numpy":
        return np.array(columns, object).T
    pairs = zip(columns, legend.forms, strict=True)
    series = {
        form.name: _series(values, form, legend.library).to_native()
        for values, form in pairs
    }
    return nw.from_dict(series, backend=legend.library).to_native()  # type: ignore[arg-type]


def fill(table: Table, cells: Array, fitted: Legend) -> Any:
    """Copy a table, with these ``cells`` in its gaps and all else as it was."""
    X, library, all_gaps = table.source, table.legend.library, np.isnan(table[:])
    assert library is not None
    filled: Any = X.astype(object) if library == "numpy" else nw.from_native(X).clone()
    for index in np.flatnonzero(all_gaps.any(axis=0)):
        gaps, own, known = (
            all_gaps[:, index],
            table.legend.forms[index],
            fitted.forms[index],
        )
        # Gaps alone say nothing about a column's type.
        is_blank = gaps.all() and own.categories is None
        form = replace(own, words=known.words | own.words)
        if is_blank:
            dtype = known.dtype if library == fitted.library else ()
            form = replace(known, name=own.name, dtype=dtype)
        new = _values(cells[gaps, index], form)
        if library == "numpy":
            filled[gaps, index] = new
            continue
        old = filled.get_column(own.name)
        values = np.array(old.to_list(), object)
        values[gaps] = new
        filled = filled.with_columns(_series(values.tolist(), form, library, old))
    return filled if library == "numpy" else filled.to_native()


def _values(cells: Array, form: Form) -> list[Any]:
    return list(map(form.value, cells.tolist()))


def _series(values: list[Any], form: Form, library: str, like: Any = None) -> Any:
    """Build a column. Its dtype widens if a value, given by the user, does not fit."""
    name, *arguments = form.dtype or [""]
    is_whole = name.lower().startswith(("int", "uint", "bool"))
    if is_whole and not all(isinstance(each, int | None) for each in values):
        name = ""
    categories = form.categories
    if categories is not None:
        categories = list(dict.fromkeys([*categories, *values, None]))
        categories.remove(None)
    if nw.Implementation.from_backend(library).is_pandas_like():  # type: ignore[arg-type]
        return _pandas_series(values, form, name, categories, like)
    dtype = (
        getattr(nw, name)(*[categories] if name == "Enum" else arguments)
        if name
        else None
    )
    if name.startswith("Float"):
        values = [each if each is None else float(each) for each in values]
    build: Any = nw.new_series
    return build(
        form.name, values, dtype if name != "Unknown" else None, backend=library
    )


def _pandas_series(
    values: list[Any],
    form: Form,
    name: str,
    categories: Sequence[Any] | None,
    like: Any,
) -> Any:
    import pandas as pd

    dtype: Any = name if name and not name.startswith("Sparse") else None
    if name == "category":
        _, ordered, inner = form.dtype
        is_text = inner.startswith(("str", "object"))
        dtype = pd.CategoricalDtype(
            pd.Index(categories, inner if is_text else None), ordered
        )
    elif name.startswith(("int", "uint", "bool")) and None in values:
        dtype = None if isinstance(pd.api.types.pandas_dtype(name), np.dtype) else name
    index = None if like is None else like.to_native().index
    series = pd.Series(values, index, dtype, name=form.name)
    return nw.from_native(series, series_only=True)


def storable(form: Form, cells: Array, most_categories: int) -> dict[str, Any]:
    """Keep the words for these cells alone, as plain data; see `restored`."""
    known = [cell for cell in cells.tolist() if cell in form.words]
    texts = [plain(form.words[cell]) for cell in known]
    categories = form.categories
    if categories is not None:
        is_short = len(categories) <= most_categories
        categories = list(map(plain, categories)) if is_short and categories else texts
    name = form.name if isinstance(form.name, tuple) else plain(form.name)
    fields = {"name": name, "categories": categories}
    return vars(form) | fields | {"words": [np.array(known), texts]}


def restored(stored: dict[str, Any]) -> Form:
    cells, texts = stored["words"]
    return replace(Form(**stored), words=dict(zip(cells.tolist(), texts, strict=True)))
