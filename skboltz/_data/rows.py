"""Reading a table in blocks, so that no step needs a dense copy of all of it."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import starmap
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
MAX_KEPT_ENTRIES = 2**22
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

    @classmethod
    def of(cls, table: Matrix, weight: Weight = None) -> "Rows":
        """Read a table as it is."""
        return cls(table, table.shape[1], weight=weight)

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
        table, n_rows = self.table, self.table.shape[0]
        stay_sparse = takes_sparse and sparse.issparse(table) and not self.prepare

        def on_block(part: slice) -> Array:
            block = table[part].astype(dtype) if stay_sparse else self.read(part, dtype)
            return function(block).astype(dtype, copy=False)

        row_size = table.nnz // n_rows if stay_sparse else self.width
        return stack_blocks(on_block, n_rows, width + row_size)

    def then(self, function: Callable[[Array], Array], n_features: int) -> "Rows":
        """Pass the rows through a float32 function, whenever they are read."""
        earlier = self.prepare

        def prepare(block: Array) -> Array:
            block = block if earlier is None else earlier(block)
            return function(np.require(block, np.float32, ["C", "A"]))

        return replace(self, n_features=n_features, prepare=prepare)

    def kept_if_small(self) -> "Rows":
        is_small = self.table.shape[0] * self.n_features <= MAX_KEPT_ENTRIES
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
        weight = members if self.weight is None else members * self.weight
        return replace(self, weight=weight)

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

    def merged(
        self,
        measure: Callable[[Array, Weight], Array],
        start: Array,
        merge: Callable[[Array, Array], Array] = np.add,
        dtype: DTypeLike = np.float64,
    ) -> Array:
        """Merge the measures of all `weighted_blocks`, taken where the rows are."""
        reader = replace(self, table=None, weight=None, labels=None)

        def of_part(table: Block, weight: Weight) -> Array:
            found = replace(reader, table=table, weight=weight).weighted_blocks(dtype)
            return reduce(merge, starmap(measure, found), start)

        return reduce(merge, map_parts(of_part, self.table, self.weight))

    def column_means(self) -> Array:
        """Average the values that are not NaN; an empty column gets the mean of all."""
        return self._column_means.copy()

    @cached_property
    def _column_means(self) -> Array:
        table, is_as_stored = self.table, self.prepare is None and self.weight is None
        # Only sums of ones come out the same in any order.
        if is_as_stored and sparse.issparse(table) and (table.data == 1).all():
            return np.bincount(table.indices, minlength=self.n_features) / len(self)
        start = np.zeros((2, self.n_features))
        measure = partial(_sums, self.has_missing)
        sums, missing = self.merged(measure, start, dtype=np.float32)
        totals = self.total_weight - missing
        seen = totals > 1e-9 * self.total_weight
        usual = sums.sum() / totals.sum() if seen.any() else 0
        return np.where(seen, sums / np.where(seen, totals, 1), usual)

    def observed_counts(self) -> Array:
        start = np.zeros(self.n_features, np.int64)
        return self.merged(lambda block, _: np.sum(~np.isnan(block), axis=0), start)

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
        if shape[0] * shape[1] <= MAX_KEPT_ENTRIES:
            return replace(self._moved(np.vstack(list(parts))), prepare=None)
        with tempfile.TemporaryFile() as file:
            file.writelines(block.data for block in parts)
            file.flush()
            table = np.memmap(file, np.float32, "r", shape=shape)
        return replace(self._moved(table), prepare=None)


def _sums(has_missing: bool, block: Array, weight: Weight) -> Array:
    """Sum each column's values that are not NaN, and the weights of the others."""
    sums = np.zeros((2, block.shape[1]))
    parts = [np.nan_to_num(block), np.isnan(block)] if has_missing else [block]
    for total, part in zip(sums, parts, strict=False):
        if weight is None:
            total += part.sum(axis=0)
        else:
            total += np.einsum("i,ij", weight.astype(float), part)
    return sums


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
