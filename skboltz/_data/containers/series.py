"""The first step in: a DataFrame or an array as typed columns, with no fitted state."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..._backend import Array
from .libraries import LIBRARIES, Library, Native
from .spelling import is_gap
from .values import Type


@dataclass(frozen=True, eq=False)
class Series:
    """A column in its own dtype: `numbers`, `times`, or else only `distinct` values."""

    name: Hashable
    native: Native
    library: Library

    @cached_property
    def number_type(self) -> Type | None:
        """What its numbers are, if it has a dtype of numbers that NumPy has too."""
        if isinstance(self.native, np.ndarray):
            kind = self.native.dtype.kind
            is_flag, is_integer, is_float = kind == "b", kind in "iu", kind == "f"
        else:
            dtype = self._narwhals.dtype
            is_flag, is_integer = dtype == nw.Boolean, dtype.is_integer()
            is_float = dtype.is_float()
        return (
            "flag"
            if is_flag
            else "integer"
            if is_integer
            else "float"
            if is_float
            else None
        )

    @cached_property
    def numbers(self) -> Array:
        """Its own memory if it has no nulls, and otherwise floats with NaN."""
        if isinstance(self.native, np.ndarray):
            return self.native
        series = self._narwhals
        is_plain = self.number_type == "float" or not series.null_count()
        if is_plain and series.dtype not in (nw.Int128, nw.UInt128):
            return series.to_numpy()
        return self.library.floats(series.to_native())

    @property
    def has_gaps(self) -> bool:
        if self.number_type:
            return bool(np.isnan(self.numbers).any())
        values = (self.distinct[x] for x in np.flatnonzero(np.bincount(self.codes)))
        return any(is_gap(each, among_numbers=True) for each in values)

    @property
    def extremes(self) -> list[int]:
        """The least and greatest of its integers or of its times' ticks, exactly."""
        if self.times:
            values: Any = self.times[0][~np.isnat(self.times[0])].view(np.int64)
        elif self.number_type == "integer":
            values = (
                self.numbers
                if self.numbers.dtype.kind in "iu"
                else self._narwhals.drop_nulls()
            )
        else:
            return []
        return [int(values.min()), int(values.max())] if len(values) else []

    @property
    def limits(self) -> tuple[float, float]:
        """The least and greatest number that its dtype can hold."""
        if self.number_type != "integer":
            return (0, 1) if self.number_type == "flag" else (-np.inf, np.inf)
        name = str(self._narwhals.dtype).lower().replace("128", "64")
        # The greatest int64 is no float, so stay below what it would round to.
        return float(np.iinfo(name).min), min(float(np.iinfo(name).max), 2.0**63 - 1024)

    @cached_property
    def times(self) -> tuple[Array, str | None] | None:
        return None if self.number_type else self.library.times(self.native)

    @cached_property
    def declared(self) -> list[object] | None:
        return self.library.declared(self.native)

    @property
    def codes(self) -> Array:
        """Each row's place in `distinct`."""
        return self._factorized[0]

    @property
    def distinct(self) -> list[object]:
        """The different values, and None in the end."""
        return self._factorized[1]

    @cached_property
    def _factorized(self) -> tuple[Array, list[object]]:
        try:
            codes, distinct = self.library.factorize(self.native)
        except (TypeError, NotImplementedError) as error:
            raise TypeError(
                f"Column {self.name!r} of X cannot be read: each argument must be a "
                f"string, a number or a time, not a collection ({error})."
            ) from error
        codes = np.where(codes < 0, len(distinct), codes)
        return codes.astype(np.min_scalar_type(len(distinct))), [*distinct, None]

    @cached_property
    def _narwhals(self) -> "nw.Series[Any]":
        is_sparse = hasattr(self.native, "sparse")
        native = self.native.sparse.to_dense() if is_sparse else self.native
        series: nw.Series[Any] = nw.from_native(native, series_only=True)
        return series


def is_frame(X: object) -> bool:
    return bool(nw.dependencies.is_into_dataframe(X))


def columns_of(X: Native) -> list[Series]:
    if isinstance(X, np.ndarray):
        return [Series(*each, LIBRARIES["numpy"]) for each in enumerate(X.T)]
    if nw.dependencies.is_pandas_dataframe(X):  # narwhals refuses twin names.
        return [Series(name, each, LIBRARIES["pandas"]) for name, each in X.items()]
    frame = nw.from_native(X, eager_only=True)
    if (name := frame.implementation.value) not in LIBRARIES:
        return columns_of(frame.to_pandas())
    library = LIBRARIES[name]
    return [
        Series(each.name, each.to_native(), library) for each in frame.iter_columns()
    ]
