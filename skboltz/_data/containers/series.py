"""The first step in: a DataFrame or an array as typed columns, with no fitted state."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..._backend import Array
from .libraries import LIBRARIES, Library, Native
from .spelling import is_blank, is_missing
from .values import Type, type_of

# So many values stand for a column.
N_JUDGED = 400


@dataclass(frozen=True, eq=False)
class Series:
    """A column in its own dtype: `numbers`, `times`, or else only `distinct` values."""

    name: Hashable
    native: Native
    library: Library
    # For `readings`, since parsing is slow.
    cache: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def number_dtype(self) -> "np.dtype[Any] | None":
        """NumPy's counterpart of its dtype, if that is one of numbers or flags."""
        if isinstance(self.native, np.ndarray):
            return self.native.dtype if self.native.dtype.kind in "biuf" else None
        name = re.match(r"bool|(u?int|float)\d+", str(self._narwhals.dtype).lower())
        return np.dtype(name[0].replace("128", "64")) if name else None

    @cached_property
    def type(self) -> Type | None:
        """The type of its values, if its dtype is one of `numbers` or of `times`."""
        dtype = self.times[0].dtype if self.times else self.number_dtype
        return None if dtype is None else type_of(np.zeros(1, dtype)[0])

    @cached_property
    def numbers(self) -> Array:
        """Its own memory if it has no nulls, and otherwise floats with NaN."""
        if isinstance(self.native, np.ndarray):
            return self.native
        series = self._narwhals
        has_null_flags = self.type == "flag" and series.null_count()
        if has_null_flags or series.dtype in (nw.Int128, nw.UInt128):
            series = series.cast(nw.Float64)
        return series.to_numpy()

    @cached_property
    def is_missing(self) -> Array:
        """Mark the rows that have no value at all, not even a word such as "NA"."""
        if self.type:
            return np.isnan(self.times[0] if self.times else self.numbers)
        return np.array(list(map(is_missing, self.distinct)))[self.codes]

    @property
    def extremes(self) -> list[int]:
        """The least and greatest of its integers or of its times' ticks, exactly."""
        values: Any = []
        if self.times:
            values = self.times[0][~self.is_missing].view(np.int64)
        elif self.type == "integer":
            is_exact = self.numbers.dtype.kind in "iu"
            values = self.numbers if is_exact else self._narwhals.drop_nulls()
        return [int(values.min()), int(values.max())] if len(values) else []

    @property
    def limits(self) -> tuple[float, float]:
        """The least and greatest whole number that its dtype holds exactly."""
        if self.type != "integer":
            return (-(2**24), 2**24) if self.number_dtype == "f4" else (-np.inf, np.inf)
        info = np.iinfo(self.number_dtype)
        # The greatest int64 is no float, so stay below what it would round to.
        return float(info.min), min(float(info.max), 2.0**63 - 1024)

    @cached_property
    def times(self) -> tuple[Array, str | None] | None:
        return None if self.number_dtype else self.library.times(self.native)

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
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.distinct))

    @cached_property
    def judged(self) -> tuple[Array, Array]:
        """The places of the commonest values and of some others, and their rows."""
        counts = self.counts.astype(float)
        common, rest = np.split(np.argsort(-counts, kind="stable"), [N_JUDGED // 2])
        some = rest[:: 2 * len(rest) // N_JUDGED + 1]
        counts[some] *= counts[rest].sum() / (counts[some].sum() or 1)
        places = [x for x in np.r_[common, some] if not is_blank(self.distinct[x])]
        return np.array(places, int), counts[places]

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
    return [Series(x.name, x.to_native(), library) for x in frame.iter_columns()]
