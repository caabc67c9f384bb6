"""What narwhals leaves to each library: exact dtypes, and the distinct values."""

import io
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from ..._backend import Array
from .clocks import zone_name
from .values import Plain, plain, revived

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

# A library's own frame, column or dtype. None of the libraries need be installed.
Native: TypeAlias = Any
# Python's values with None for a missing one, or NumPy's times, which are in UTC.
Values: TypeAlias = list[Any] | Array


class Library:
    """NumPy's arrays, whose columns hold objects."""

    name = "numpy"

    def factorize(self, column: Native) -> tuple[Array, list[object]]:
        """Get each row's place among the distinct values; -1 may stand for null."""
        is_time = column.dtype.kind in "Mm"  # `tolist` would make integers of some.
        return _factorized(list(column) if is_time else column.tolist())

    def times(self, column: Native) -> tuple[Array, str | None] | None:
        """Get a column that has a dtype of times as NumPy's, and the zone's name."""
        if isinstance(column, np.ndarray):
            return (column, None) if column.dtype.kind in "Mm" else None
        series = nw.from_native(column, series_only=True)
        if series.dtype not in (nw.Datetime, nw.Duration):
            return None
        return series.to_numpy(), getattr(series.dtype, "time_zone", None)

    def declared(self, column: Native) -> list[object] | None:
        """List the categories that the dtype declares, if it is a categorical one."""
        return None

    def described(self, column: Native, declared: list[Any]) -> Plain:
        """Describe its dtype for `restored`, as plain data with these categories."""
        return str(column.dtype) if column.dtype.kind in "iuf" else None

    def restored(self, described: Any) -> Native:
        return np.dtype(described)

    def column(self, values: Values, dtype: Native) -> Native:
        """Build a column. With no dtype, it gets one that holds the values."""
        return np.fromiter(values, object, len(values)).astype(dtype or object)

    def replaced(self, column: Native, rows: Array, values: Values) -> Native:
        """Copy a column, bit for bit, but for new values in some rows."""
        column = column.astype(column.dtype if column.dtype.kind in "Mmf" else object)
        column[rows] = self.column(values, None)
        return column

    def frame(self, columns: Mapping[Hashable, Native], like: Native = None) -> Native:
        return np.column_stack(list(columns.values()))


class Pandas(Library):
    name = "pandas"

    def factorize(self, column: "pd.Series") -> tuple[Array, list[object]]:
        if (arrow := self._in_arrow(column)) is not None:
            return Arrow().factorize(arrow)
        codes, distinct = column.factorize()
        return codes, distinct.tolist()

    def times(self, column: "pd.Series") -> tuple[Array, str | None] | None:
        if zone := getattr(column.dtype, "tz", None):  # narwhals knows only some.
            return column.dt.tz_convert(None).to_numpy(), zone_name(zone)
        arrow = self._in_arrow(column)
        return super().times(column if arrow is None else arrow)

    def declared(self, column: "pd.Series") -> list[object] | None:
        if (arrow := self._in_arrow(column)) is not None:
            return Arrow().declared(arrow)
        return list(column.dtype.categories) if column.dtype == "category" else None

    def described(self, column: Native, declared: list[Any]) -> Plain:
        if (arrow := self._in_arrow(column)) is not None:
            return ["arrow", Arrow().described(arrow, declared)]
        if zone := getattr(dtype := column.dtype, "tz", None):
            return [f"datetime64[{dtype.unit}, {zone_name(zone)}]"]
        if dtype.name == "string":
            return [f"string[{dtype.storage}]"]
        if hasattr(dtype, "fill_value"):
            return ["sparse", str(dtype.subtype), plain(dtype.fill_value)]
        if dtype.name != "category":
            return [str(dtype)]
        inner = self.described(dtype.categories, [])
        return ["category", bool(dtype.ordered), inner, list(map(plain, declared))]

    def restored(self, described: Any) -> Native:
        import pandas as pd

        name, *arguments = described
        if name == "arrow":
            return pd.ArrowDtype(Arrow().restored(*arguments))
        if name == "sparse":
            return pd.SparseDtype(*arguments)
        if name != "category":
            return pd.api.types.pandas_dtype(name)
        ordered, inner, declared = arguments
        values = self.column(list(map(revived, declared)), self.restored(inner))
        return pd.CategoricalDtype(pd.Index(values, dtype=values.dtype), ordered)

    def column(self, values: Values, dtype: Native) -> "pd.Series":
        import pandas as pd

        if hasattr(dtype, "pyarrow_dtype"):
            return pd.Series(Arrow().column(values, dtype.pyarrow_dtype), dtype=dtype)
        if isinstance(dtype, pd.CategoricalDtype):
            known = {None, *dtype.categories}
            if new := [each for each in dict.fromkeys(values) if each not in known]:
                categories = dtype.categories.append(pd.Index(new))
                dtype = pd.CategoricalDtype(categories, dtype.ordered)
        if getattr(dtype, "tz", None):
            return pd.Series(pd.to_datetime(values, utc=True)).astype(dtype)
        if isinstance(dtype, np.dtype) and dtype.kind in "biu" and None in values:
            dtype = None
        return pd.Series(values, dtype=dtype)

    def replaced(self, column: "pd.Series", rows: Array, values: Values) -> "pd.Series":
        import pandas as pd

        new = self.column(values, column.dtype)
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.set_categories(new.cat.categories)
        return pd.concat([column, new]).take(_places(len(column), rows))

    def frame(self, columns: Mapping[Any, Native], like: Native = None) -> Native:
        import pandas as pd

        parts = [each.reset_index(drop=True) for each in columns.values()]
        frame = pd.concat(parts, axis=1, ignore_index=True)
        if like is None:
            return frame.set_axis(list(columns), axis=1)
        return frame.set_axis(like.columns, axis=1).set_axis(like.index)

    def _in_arrow(self, column: "pd.Series") -> "pa.ChunkedArray | None":
        is_arrow = hasattr(column.dtype, "pyarrow_dtype")
        return column.array.__arrow_array__() if is_arrow else None


class Polars(Library):
    name = "polars"

    def factorize(self, column: "pl.Series") -> tuple[Array, list[object]]:
        import polars as pl

        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return _factorized(column.to_list())
        column = column.cast(pl.String)
        distinct = column.drop_nulls().unique(maintain_order=True)
        codes = column.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64)
        return codes.fill_null(-1).to_numpy(), distinct.to_list()

    def declared(self, column: "pl.Series") -> list[object] | None:
        dtype = nw.from_native(column, series_only=True).dtype
        is_categorical = dtype in (nw.Categorical, nw.Enum)
        return list(getattr(dtype, "categories", [])) if is_categorical else None

    def described(self, column: "pl.Series", declared: list[Any]) -> Plain:
        import polars as pl

        dtype = pl.Enum(declared) if column.dtype == pl.Enum else column.dtype
        empty = pl.DataFrame(schema={"": dtype})
        return None if dtype == pl.Object else empty.write_ipc(None).getvalue()

    def restored(self, described: Any) -> Native:
        import polars as pl

        if isinstance(described, bytes):
            return pl.read_ipc(io.BytesIO(described)).dtypes[0]
        return _of_format_3(described, "polars").dtype

    def column(self, values: Values, dtype: Native) -> "pl.Series":
        import polars as pl

        if dtype is None or dtype == pl.Null:
            return pl.Series("", values, strict=False)
        if dtype == pl.Enum:
            known = dict.fromkeys([*dtype.categories, *values])
            dtype = pl.Enum([each for each in known if each is not None])
        if isinstance(values, np.ndarray):
            return pl.Series(values).cast(dtype)
        return pl.Series("", values, dtype)

    def replaced(self, column: "pl.Series", rows: Array, values: Values) -> "pl.Series":
        import polars as pl

        new = self.column(values, column.dtype)
        both = pl.concat([column.cast(new.dtype), new])
        return both.gather(_places(len(column), rows))

    def frame(self, columns: Mapping[Any, Native], like: Native = None) -> Native:
        return nw.from_dict(columns, backend="polars").to_native()


class Arrow(Library):
    name = "pyarrow"

    def factorize(self, column: "pa.ChunkedArray") -> tuple[Array, list[object]]:
        import pyarrow as pa

        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        with suppress(pa.ArrowNotImplementedError):  # As for lists.
            coded = column.dictionary_encode().combine_chunks()
            return coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist()
        return _factorized(column.to_pylist())

    def declared(self, column: "pa.ChunkedArray") -> list[object] | None:
        if not hasattr(column.type, "index_type"):
            return None
        chunks = column.chunks if column.type.ordered else []
        values = (x for each in chunks for x in each.dictionary.drop_null().to_pylist())
        return list(dict.fromkeys(values))

    def described(self, column: "pa.ChunkedArray", declared: list[Any]) -> Plain:
        import pyarrow as pa

        return bytes(pa.schema([("", column.type)]).serialize())

    def restored(self, described: Any) -> "pa.DataType":
        import pyarrow as pa

        if isinstance(described, bytes):
            return pa.ipc.read_schema(pa.py_buffer(described)).types[0]
        return _of_format_3(described, "pyarrow").type

    def column(self, values: Values, dtype: "pa.DataType | None") -> "pa.ChunkedArray":
        import pyarrow as pa

        if dtype is None or dtype == pa.null():
            if any(isinstance(each, str) for each in values):  # It has no objects.
                values = [None if each is None else str(each) for each in values]
            return pa.chunked_array([pa.array(values)])
        if pa.types.is_dictionary(dtype):
            return self.column(values, dtype.value_type).dictionary_encode().cast(dtype)
        return pa.chunked_array([pa.array(values, dtype)])

    def replaced(self, column: Native, rows: Array, values: Values) -> Native:
        import pyarrow as pa

        new = self.column(values, column.type)
        both = pa.chunked_array([*column.cast(new.type).chunks, *new.chunks])
        if pa.types.is_string_view(new.type):  # Arrow cannot take from these.
            both = both.cast(pa.large_string())
        return both.take(_places(len(column), rows)).cast(new.type)

    def frame(self, columns: Mapping[Any, Native], like: Native = None) -> Native:
        import pyarrow as pa

        table = pa.table(dict(columns))
        if like is None or like.schema.types != table.schema.types:
            return table
        return table.cast(like.schema)


LIBRARIES = {each.name: each for each in (Library(), Pandas(), Polars(), Arrow())}


def _factorized(values: list[object]) -> tuple[Array, list[object]]:
    places = {each: place for place, each in enumerate(dict.fromkeys(values))}
    return np.array([*map(places.get, values)], np.int64), list(places)


def _places(n_rows: int, rows: Array) -> Array:
    """Find each row in a column that is followed by new values for ``rows``."""
    places = np.arange(n_rows)
    places[rows] = n_rows + np.arange(len(rows))
    return places


def _of_format_3(described: list[Any], library: Any) -> Native:
    """Make an empty column, from the name and the arguments of narwhals's dtype."""
    dtype = getattr(nw, described[0])(*described[1:])
    return nw.new_series("", [], dtype, backend=library).to_native()
