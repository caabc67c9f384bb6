"""Reading a table in blocks, so that no step needs a dense copy of all of it."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._backend import Array, Out
from .._model.units import BinaryUnits, Units
from .storage import Block, Matrix, Storage, map_parts, storage_of

Weight: TypeAlias = Array | None  # One for each row, unless they count alike.

BLOCK_ENTRIES = 2**20
_MIN_BLOCK_ROWS = 64
_MAX_KEPT_ENTRIES = 2**22
# Enough to measure a model by, and quick to fetch from anywhere.
FEW_ROWS = 256


@dataclass(frozen=True)
class Rows:
    """Rows of a dense, CSR or sharded table, as values of ``n_features`` ``units``.

    ``prepare`` turns a dense float block of the table into those values, and must
    not change its argument. All but ``observed_share`` of them are NaN. A ``weight``
    of 0 hides a row. ``labels`` has an int64 for each row.
    """

    table: Any
    n_features: int
    prepare: Callable[[Array], Array] | None = None
    weight: Array | None = None
    units: Units = field(default_factory=BinaryUnits)
    observed_share: float = 1.0
    labels: Array | None = None

    def __len__(self) -> int:
        if self.weight is None:
            return int(self.table.shape[0])
        return int(np.count_nonzero(self.weight))

    @property
    def has_missing(self) -> bool:
        return self.observed_share < 1

    @property
    def total_weight(self) -> float:
        return len(self) if self.weight is None else float(self.weight.sum())

    @property
    def width(self) -> int:
        """The most values that a row has, on its way through ``prepare``."""
        return int(max(self.n_features, self.table.shape[1]))

    @property
    def is_plain(self) -> bool:
        """Whether kernels can read the table as it is."""
        table = self.table
        return (
            self.prepare is None
            and isinstance(table, np.ndarray)
            and table.dtype in (np.float32, np.float64)
            and table.flags.c_contiguous
            and table.flags.aligned
        )

    @property
    def storage(self) -> Storage:
        return storage_of(self.table)

    def read(
        self, index: Array | slice, dtype: DTypeLike = np.float32, room: Out = None
    ) -> Array:
        """``room`` is float32 memory that sparse rows may fill; new memory is slow."""
        block = self.table[index]
        if sparse.issparse(block):
            if room is None or self.prepare is not None:
                block = block.toarray()
            else:
                block = block.astype(room.dtype).toarray(out=room[: block.shape[0]])
        if self.prepare is not None:
            # Rescale before rounding: a large offset would swallow float32's digits.
            precision = dtype if block.dtype == np.float32 else np.float64
            block = self.prepare(np.ascontiguousarray(block, precision))
        values: Array = np.ascontiguousarray(block, dtype)
        return values if values.flags.aligned else values.copy()

    def apply(
        self,
        function: Callable[[Block], Array],
        dtype: DTypeLike,
        width: int = 1,
        *,
        takes_sparse: bool = False,
    ) -> Array:
        """Stack a function's results on all blocks; it needs ``width`` values a row."""
        n_rows = self.table.shape[0]
        stay_sparse = takes_sparse and sparse.issparse(self.table) and not self.prepare

        def on_block(part: slice) -> Array:
            block = (
                self.table[part].astype(dtype)
                if stay_sparse
                else self.read(part, dtype)
            )
            return function(block).astype(dtype, copy=False)

        row_size = self.table.nnz // n_rows if stay_sparse else self.width
        return stack_blocks(on_block, n_rows, width + row_size)

    def then(self, function: Callable[[Array], Array], n_features: int) -> "Rows":
        """Pass the rows through a float32 function, whenever they are read."""
        earlier = self.prepare

        def prepare(block: Array) -> Array:
            block = block if earlier is None else earlier(block)
            return function(np.require(block, np.float32, ["C", "A"]))

        return replace(self, n_features=n_features, prepare=prepare)

    def kept_if_small(self) -> "Rows":
        is_small = self.table.shape[0] * self.n_features <= _MAX_KEPT_ENTRIES
        if not (is_small and self.storage.is_at_hand):
            return self
        return replace(self, table=self.apply(np.asarray, np.float32), prepare=None)

    def fetched(self) -> "Rows":
        """Bring the rows that are not hidden into this process, if they are sharded."""
        if self.weight is None or self.storage.is_at_hand:
            return self
        return self._moved(self.table[np.flatnonzero(self.weight)])

    def only(self, members: Array) -> "Rows":
        """Multiply the weights by a mask, or by other weights."""
        return replace(
            self, weight=members if self.weight is None else members * self.weight
        )

    def split(self, n_held_out: int, rng: np.random.Generator) -> tuple["Rows", "Rows"]:
        """Divide the rows at random into those to keep and those held out."""
        weight = np.ones(len(self), bool) if self.weight is None else self.weight
        held = np.zeros(len(weight), bool)
        held[rng.permutation(np.flatnonzero(weight))[:n_held_out]] = True
        return replace(self, weight=weight * ~held), replace(self, weight=weight * held)

    def few(self) -> "Rows":
        """Keep a random handful, for when there is no time for a pass over all."""
        return self.split(FEW_ROWS, np.random.default_rng(0))[1]

    def weighted_blocks(self, dtype: DTypeLike) -> Iterator[tuple[Array, Array | None]]:
        """Yield the rows that are not hidden, with their weights if they have any."""
        if self.weight is None:
            for part in blocks(len(self), self.width):
                yield self.read(part, dtype), None
        else:
            index = np.flatnonzero(self.weight)
            for part in blocks(len(index), self.width):
                yield self.read(index[part], dtype), self.weight[index[part]]

    def column_means(self) -> Array:
        """Average the values that are not NaN; an empty column gets the mean of all."""
        return self._column_means.copy()

    @cached_property
    def _column_means(self) -> Array:
        template = replace(self, table=None, weight=None, labels=None)
        sums, totals = sum(
            map_parts(
                lambda X, weight: _sums(replace(template, table=X, weight=weight)),
                self.table,
                self.weight,
            ),
            np.zeros((2, self.n_features)),
        )
        seen = totals > 1e-9 * self.total_weight
        usual = sums.sum() / totals.sum() if seen.any() else 0.0
        means: Array = np.divide(
            sums, totals, out=np.full_like(sums, usual), where=seen
        )
        return means

    def observed_counts(self) -> Array:
        counts = np.zeros(self.n_features, np.int64)
        for block, _ in self.weighted_blocks(np.float64):
            counts += np.count_nonzero(~np.isnan(block), axis=0)
        return counts

    def _moved(self, table: Matrix) -> "Rows":
        """Swap the table for one that has only the rows that are not hidden."""
        if self.weight is None:
            return replace(self, table=table)
        index = np.flatnonzero(self.weight)
        labels = None if self.labels is None else self.labels[index]
        return replace(self, table=table, weight=self.weight[index], labels=labels)

    def kept(self) -> "Rows":
        """Prepare the rows once. Many go to a temporary file, which has no name."""
        parts = (block for block, _ in self.weighted_blocks(np.float32))
        shape = len(self), self.n_features
        if shape[0] * shape[1] <= _MAX_KEPT_ENTRIES:
            return replace(self._moved(np.vstack(list(parts))), prepare=None)
        with tempfile.TemporaryFile() as file:
            file.writelines(block.data for block in parts)
            file.flush()
            table = np.memmap(file, np.float32, "r", shape=shape)
        return replace(self._moved(table), prepare=None)


def _sums(rows: Rows) -> Array:
    """Sum each column's values that are not NaN, and their weights."""
    sums = np.zeros(rows.n_features)
    totals = np.full(rows.n_features, rows.total_weight, float)

    table, is_as_stored = rows.table, rows.prepare is None and rows.weight is None
    # Only sums of ones come out the same in any order.
    if is_as_stored and sparse.issparse(table) and (table.data == 1).all():
        return np.array([np.bincount(table.indices, minlength=len(sums)), totals])

    def column_sums(block: Array, weight: Array | None) -> Array:
        sums: Array = (
            block.sum(0)
            if weight is None
            else np.einsum("i,ij", weight.astype(float), block)
        )
        return sums

    for block, weight in rows.weighted_blocks(np.float32):
        if rows.has_missing:
            totals -= column_sums(np.isnan(block), weight)
            block = np.nan_to_num(block)
        sums += column_sums(block, weight)
    return np.array([sums, totals])


def float_type(*arrays: Matrix) -> type[np.floating]:
    """Work in float32 if all arrays do, as scikit-learn does."""
    are_single = all(each.dtype == np.float32 for each in arrays)
    return np.float32 if are_single else np.float64


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut rows of this width into blocks of a few megabytes."""
    size = max(_MIN_BLOCK_ROWS, BLOCK_ENTRIES // width)
    for first in range(0, n_rows, size):
        yield slice(first, min(first + size, n_rows))


def stack_blocks(compute: Callable[[slice], Array], n_rows: int, width: int) -> Array:
    """Fill one array with the results for all `blocks`."""
    result = np.empty(0)
    for part in blocks(n_rows, width):
        values = compute(part)
        if part.start == 0:
            result = np.empty((n_rows, *values.shape[1:]), values.dtype)
        result[part] = values
    return result
