"""Where a table's rows are: in this process, or in `Shards` that stay elsewhere."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._backend import Array

Result = TypeVar("Result")

# A larger table may be on disk, so it is shuffled in windows, made of runs of rows.
WINDOW_ENTRIES = 2**26


class Shaped(Protocol):
    """A DataFrame, a sparse matrix or a Dask collection, of whichever library."""

    @property
    def shape(self) -> tuple[object, ...]: ...


# What a user may pass as X, and as y.
MatrixLike: TypeAlias = ArrayLike | Shaped | Sequence[Sequence[object]]
Labels: TypeAlias = ArrayLike | Shaped | Sequence[object]
# Rows of numbers in this process.
Block: TypeAlias = Array | sparse.csr_array


class Matrix(Protocol):
    """Rows of numbers: an array, a CSR matrix, a `Table`'s cells, or `Shards`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[np.generic]: ...

    def __getitem__(self, index: Array, /) -> Block: ...


class Storage:
    """A table of this process, any row of which is cheap to read."""

    is_at_hand, runs_per_window = True, 1024
    # The Dask client of the cluster that holds the rows.
    client: Any = None

    def __init__(self, table: Matrix) -> None:
        self._table = table

    def affordable(self, n_rows: int, most_to_fetch: int) -> int:
        """Lower a number of rows to read, if they would have to be fetched."""
        return n_rows

    def map(
        self, function: Callable[[Block, Array | None], Result], weight: Array | None
    ) -> list[Result]:
        """Call a function on each part of the table and its weights, where it is."""
        return [function(self._table, weight)]

    def windows(self, batches: Array, width: int) -> Iterator[tuple[Matrix, Array]]:
        """Yield tables at hand, each with the places in it of the next batches."""
        yield self._table, batches


def storage_of(X: Matrix) -> Storage:
    return X if isinstance(X, Storage) else Storage(X)


def map_parts(
    function: Callable[[Block, Array | None], Result],
    X: Matrix,
    weight: Array | None = None,
) -> list[Result]:
    return storage_of(X).map(function, weight)
