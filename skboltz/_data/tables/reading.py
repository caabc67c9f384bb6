"""Reading a DataFrame, or an array of objects, as a table of cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..._backend import Array
from .cells import (
    TIMES,
    are_words,
    cell_of,
    check_size,
    kind_of,
    plain,
    seconds,
    value_of,
)

_ROWS_AT_ONCE = 2**14


@dataclass(frozen=True)
class Form:
    """How a column was stored, so that it can be written in the same way."""

    name: Any
    # As in `kind_of`.
    kind: str = "number"
    # The name of its dtype, and any arguments. An array's columns have none.
    dtype: Sequence[Any] = ()
    # Those that a categorical dtype declares.
    categories: list[Any] | None = None
    # The values behind the cells that are not plain numbers.
    words: dict[float, Any] = field(default_factory=dict)

    def value(self, cell: float) -> Any:
        return value_of(float(cell), self.kind, self.words)


@dataclass(frozen=True)
class Legend:
    """What a table's cells stand for. ``library`` is "numpy" for an object array."""

    forms: list[Form]
    library: str | None = None

    @property
    def is_numeric(self) -> bool:
        """Whether each value is a number, if only as text, or a gap."""
        return not any(
            form.kind in TIMES
            or are_words(np.array(list(form.words))).any()
            or any(kind_of(each) == "gap" for each in form.words.values())
            for form in self.forms
        )


class Table:
    """Gives rows of cells. A column is a view of its numbers, or codes of its cells."""

    def __init__(self, X: Any) -> None:
        self.source = X
        if isinstance(X, np.ndarray):
            library, columns = "numpy", list(enumerate(X.T))
        else:
            frame = nw.from_native(X, eager_only=True)
            library = frame.implementation.value
            columns = [(each.name, each) for each in frame.iter_columns()]
        forms, self._values, self._cells = zip(
            *(_read_column(*each) for each in columns), strict=True
        )
        self.legend = Legend(list(forms), library)
        self.shape = len(self._values[0]), len(forms)
        is_single = all(each.dtype == np.float32 for each in self._values)
        self.dtype = np.dtype(np.float32 if is_single else np.float64)

    def __getitem__(self, index: Array | slice) -> Array:
        columns = [
            values[index] if cells is None else cells[values[index]]
            for values, cells in zip(self._values, self._cells, strict=True)
        ]
        return np.array(columns, np.float64).T


def is_frame(X: Any) -> bool:
    return bool(nw.dependencies.is_into_dataframe(X))


def is_table(X: Any) -> bool:
    """Say whether X came with a legend, rather than as an array of numbers."""
    return hasattr(X, "legend")


def legend_of(X: Any) -> Legend:
    return X.legend if is_table(X) else Legend(list(map(Form, range(X.shape[1]))))


def _read_column(name: Any, column: Any) -> tuple[Form, Array, Array | None]:
    try:
        if isinstance(column, np.ndarray):
            return _read_objects(name, column, ())
        return _read_series(column)
    except (TypeError, ValueError) as error:
        family = TypeError if isinstance(error, TypeError) else ValueError
        raise family(f"Column {name!r} of X cannot be read: {error}.") from error


def _read_series(series: Any) -> tuple[Form, Array, Array | None]:
    name, dtype, stored = series.name, series.dtype, _describe_dtype(series)
    if dtype.is_numeric() or dtype == nw.Boolean:
        is_plain = not (dtype.is_decimal() or series.null_count())
        values = (series if is_plain else series.cast(nw.Float64)).to_numpy()
        kind = "flag" if dtype == nw.Boolean else "number"
        return Form(name, kind, stored), check_size(values), None
    if dtype in (nw.Datetime, nw.Duration):
        kind = "duration" if dtype == nw.Duration else "datetime"
        kind = "zoned" if getattr(dtype, "time_zone", None) else kind
        return Form(name, kind, stored), seconds(series.to_numpy()), None
    if dtype not in (nw.Categorical, nw.Enum):
        return _read_objects(name, series, stored)
    owner = series.to_native().dtype if stored[0] == "category" else dtype
    declared = list(getattr(owner, "categories", ()))
    return _read_objects(name, series, stored, declared)


def _read_objects(
    name: Any, column: Any, stored: Sequence[Any], declared: list[Any] | None = None
) -> tuple[Form, Array, Array]:
    read = cell_of if declared is None else lambda value: cell_of(plain(value))
    words = {read(each): each for each in declared or () if kind_of(each) != "gap"}
    places, kinds, parts = {np.nan: 0}, set(), []
    for first in range(0, len(column), _ROWS_AT_ONCE):
        part = column[first : first + _ROWS_AT_ONCE]
        values = list(part) if isinstance(part, np.ndarray) else part.to_list()
        codes = _distinct(values)
        for value in codes:
            if (kind := kind_of(value)) != "gap":
                kinds.add(kind)
                codes[value] = places.setdefault(cell := read(value), len(places))
                if kind == "text" or declared is not None:
                    words.setdefault(cell, value)
            elif isinstance(value, str):
                words.setdefault(-np.inf, value)  # A blank is no number.
        parts.append(
            np.array([*map(codes.get, values)], np.min_scalar_type(len(places)))
        )
    kind = kinds.pop() if len(kinds) == 1 else "number"
    kind = "text" if declared is not None and kind in TIMES else kind
    form = Form(name, kind, stored, declared, words)
    return form, np.concatenate(parts), np.array(list(places))


def _distinct(values: list[Any]) -> dict[Any, int]:
    try:
        return dict.fromkeys(values, 0)
    except TypeError as error:
        raise TypeError(
            f"each argument must be a string, a number or a time, not a collection "
            f"({error})"
        ) from error


def _describe_dtype(series: Any) -> list[Any]:
    """pandas has several dtypes for each of narwhals's, so it keeps its own names."""
    if series.implementation.is_pandas_like():
        native = series.to_native().dtype
        if series.dtype in (nw.Categorical, nw.Enum) and hasattr(native, "categories"):
            return ["category", bool(native.ordered), str(native.categories.dtype)]
        return [str(native)]
    dtype, names = series.dtype, ("time_unit", "time_zone", "precision", "scale")
    arguments = [getattr(dtype, name) for name in names if hasattr(dtype, name)]
    return [type(dtype).__name__, *arguments]
