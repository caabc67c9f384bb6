"""A table on its way in, and the way back out."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeGuard

import numpy as np

from ..._backend import Array
from . import spelling
from .column_types import ColumnTypes, by_position
from .fields import WORD, Field
from .inference import field_of, stored_as
from .libraries import LIBRARIES, Library, Native, Values
from .readings import Cells, cells_of
from .series import Series, columns_of, is_frame
from .values import revived


class Table:
    """Typed columns, which give rows of cells once they are `read_as` some fields.

    Until then, each column is read as ``types`` says, or by what it holds itself.
    """

    def __init__(
        self,
        source: Native,
        types: ColumnTypes = None,
        columns: list[Series] | None = None,
    ) -> None:
        self.source, self.columns = source, columns or columns_of(source)
        self.types = by_position(types, [each.name for each in self.columns])
        self._inferred: dict[int, Field] = {}
        self.library = self.columns[0].library
        self.shape = len(self.columns[0].native), len(self.columns)
        is_single = all(each.number_dtype == np.float32 for each in self.columns)
        self.dtype = np.dtype(np.float32 if is_single else np.float64)

    def __getitem__(self, index: Array | slice) -> Array:
        return np.array([each.at(index) for each in self.cells], np.float64).T

    def inferred(self, place: int) -> Field:
        """Find what a column holds, at most once, since that may warn."""
        if place not in self._inferred:
            self._inferred[place] = field_of(self.columns[place], self.types.get(place))
        return self._inferred[place]

    @cached_property
    def fields(self) -> list[Field]:
        found = []
        for place, series in enumerate(self.columns):
            names = series.distinct if self.inferred(place).kind == "category" else []
            names = [each for each in names if not spelling.is_missing(each)]
            found.append(replace(self.inferred(place), categories=names, words=[]))
        return found

    @cached_property
    def cells(self) -> list[Cells]:
        return list(map(cells_of, self.fields, self.columns))

    @property
    def is_missing(self) -> Array:
        return np.column_stack([each.is_missing for each in self.columns])

    def read_as(self, fields: Sequence[Field]) -> "Table":
        table = Table(self.source, columns=self.columns)
        table.fields, table.types = list(fields), self.types
        return table

    def filled(self, cells: Array) -> Native:
        """Copy the source, with these cells for what is missing."""
        return self.like(map(_filled, self.columns, self.fields, cells.T))

    def like(self, columns: Iterable[Native]) -> Native:
        """Put other columns in the source's container, with its index and names."""
        names = [each.name for each in self.columns]
        keys = range(len(names)) if self.library.name == "pandas" else names
        return self.library.frame(dict(zip(keys, columns, strict=True)), self.source)


def is_table(X: object) -> TypeGuard["Table"]:
    """Say whether X has typed columns, rather than being an array of numbers.

    A `ShardedTable` does too, and offers as much as the codec needs.
    """
    return hasattr(X, "read_as")


def written(
    cells: Array, fields: Sequence[Field], library_name: str, given: Table | None = None
) -> Native:
    """Make the kind of table that the fields were learned from."""
    library, columns = LIBRARIES[library_name], {}
    for index, field in enumerate(fields):
        values = field.values(cells[:, index])
        if given and (field.kind == "identifier" or field.type == "integer"):
            own = given.cells[index].at(slice(None))
            values = _with_given(values, field, given.columns[index], own)
        columns[field.name] = _column(library, field, values)
    return library.frame(columns)


def shaped_like(
    X: Native, cells: Array, fields: Sequence[Field] = (), library: str | None = None
) -> Native:
    """Put cells in X's container, with its index and names.

    They are floats, or else values of ``fields`` that were learned from a ``library``.
    """
    if not is_frame(X):
        is_plain = all(each.kind in ("number", "empty") for each in fields)
        return cells if is_plain else written(cells, fields, Library.name)
    table = Table(X)
    fields = fields or [Field(None)] * table.shape[1]
    if library != table.library.name:
        fields = [replace(each, dtype=None, order=[]) for each in fields]
    pairs = zip(fields, cells.T, strict=True)
    return table.like(_column(table.library, x, x.values(own)) for x, own in pairs)


def _column(library: Library, field: Field, values: Values) -> Native:
    """If the field's dtype cannot hold the values, they get one that can."""
    with suppress(Exception):  # Each library has errors of its own.
        dtype = None if field.dtype is None else library.restored(field.dtype)
        order = list(map(revived, field.order))
        column = library.column([*order, *values] if order else values, dtype)
        return column[len(order) :]
    return library.column(values, None)


def _with_given(values: Values, field: Field, series: Series, cells: Array) -> Values:
    """Put in the given values that a cell cannot hold."""
    if field.kind == "category":
        return values
    found = [series.distinct[code] for code in np.resize(series.codes, len(values))]
    rows = zip(values, found, np.resize(cells, len(values)), strict=True)
    is_exact = field.kind == "identifier"
    return [
        new if cell == cell and (is_exact or type(new) is int) else old
        for old, new, cell in rows
    ]


def _filled(series: Series, field: Field, cells: Array) -> Native:
    """If the column's dtype cannot hold the new values, it gets one that can."""
    library, rows = series.library, np.flatnonzero(series.is_missing & ~np.isnan(cells))
    if not len(rows):
        return series.native
    field, cells = _as_spelled_in(series, stored_as(field, series)), cells[rows]
    if field.kind == "number" and (field.type == "flag" or series.type == "integer"):
        limits = (0, 1) if field.type == "flag" else series.limits
        cells = np.where(cells >= WORD, cells, np.rint(cells).clip(*limits))
    values = field.values(cells)
    is_time = field.kind in ("date", "duration") and not field.is_compact
    if not (series.number_dtype and is_time):  # Then it had only missing values.
        with suppress(Exception):
            return library.replaced(series.native, rows, values)
    if len(rows) == len(series.native):
        return library.column(values, None)
    old = np.fromiter(series.distinct, object)[series.codes]
    return library.column(Library().replaced(old, rows, values).tolist(), None)


def _as_spelled_in(series: Series, field: Field) -> Field:
    """Spell the categories as a column does, which may have other types than in fit."""
    if field.kind != "category":
        return field
    categories = list(field.categories)
    for place, each in enumerate(categories):
        with suppress(ValueError):
            if field.type in ("integer", "float") and isinstance(each, str):
                categories[place] = (int if field.type == "integer" else float)(each)
    for each in reversed([*series.distinct, *(series.declared or [])]):
        if (found := field.place(each)) >= 0:
            categories[int(found)] = each
    return replace(field, categories=categories)
