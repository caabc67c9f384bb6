"""How a kernel sees its operands, and its share of the work."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numba

from .jit import helper, inlined, with_methods
from .machine import Pointer, floats, likely, never_inline, tuple_reader, words
from .vectors import (
    LANES,
    OCTET,
    PANEL,
    Vector,
    lines_of,
    load,
    load_first,
    load_panel,
    splat,
    splat_panel,
    store,
    store_first,
    transpose_octets,
)

FLOAT_BYTES = 4


@with_methods
class Matrix(NamedTuple):
    """An array with strides in bytes. That of a single row is 0, so it broadcasts."""

    address: int
    rows: int
    columns: int
    row_stride: int
    column_stride: int

    @helper
    def at(self, i: int, j: int) -> int:
        """Get the address of an entry."""
        return self.address + i * self.row_stride + j * self.column_stride

    @helper
    def row(self, i: int) -> Pointer:
        return floats(self.at(i, 0))

    @helper
    def int_row(self, i: int) -> Pointer:
        return words(self.at(i, 0))

    @helper
    def entry(self, i: int, j: int) -> float:
        return floats(self.at(i, j))[0]  # type: ignore[no-any-return]

    @helper
    def block(self, top: int, left: int, rows: int, columns: int) -> "Matrix":
        """View a part, cut short at the edges."""
        rows, columns = min(rows, self.rows - top), min(columns, self.columns - left)
        address = self.at(top, left)
        return Matrix(address, rows, columns, self.row_stride, self.column_stride)

    @helper
    def band(self, top: int, rows: int) -> "Matrix":
        return self.block(top, 0, rows, self.columns)

    @helper
    def transposed(self) -> "Matrix":
        address, rows, columns, row_stride, column_stride = self
        return Matrix(address, columns, rows, column_stride, row_stride)

    @inlined
    def read(self, i: int, j: int) -> Vector:
        """Load a line of a row. Past the row's end it has zeros."""
        address, count = self.at(i, 0) + FLOAT_BYTES * j, self.columns - j
        if likely(count >= LANES):
            return load(address)
        return load_first(address, count, splat(0)) if count > 0 else splat(0)

    @inlined
    def read_broadcast(self, i: int, j: int) -> Vector:
        """Do as `read` does, but let one column stand for all."""
        return self.read(i, j) if self.columns > 1 else splat(self.entry(i, 0))

    @inlined
    def read_panel(self, i: int, j: int) -> Vector:
        address, count, zeros = self.at(i, j), self.columns - j, splat_panel(0)
        if likely(count >= PANEL):
            return load_panel(address)
        return load_first(address, count, zeros) if count > 0 else zeros

    @inlined
    def write(self, i: int, j: int, line: Vector) -> None:
        """Store as much of a line as the row has room for."""
        address, count = self.at(i, 0) + FLOAT_BYTES * j, self.columns - j
        if likely(count >= LANES):
            store(address, line)
        elif count > 0:
            store_first(address, count, line)

    @inlined
    def write_panel(self, i: int, j: int, panel: Vector) -> None:
        if likely(self.columns - j >= PANEL):
            store(self.at(i, j), panel)
        else:  # Some processors are slow to store with a mask, so only one line has it.
            for index, line in enumerate(lines_of(panel)):
                self.write(i, j + index * LANES, line)

    @helper
    def clear(self) -> None:
        never_inline()
        for i in range(self.rows):
            for j in range(0, self.columns, LANES):
                self.write(i, j, splat(0))

    @helper
    def fill_from(self, source: "Matrix") -> None:
        """Copy a row-major or column-major matrix into this row-major one."""
        never_inline()
        if source.column_stride == FLOAT_BYTES:
            for i in range(source.rows):
                for j in range(0, source.columns, LANES):
                    self.write(i, j, source.read(i, j))
        elif source.rows < OCTET or source.columns < OCTET:
            for i in range(source.rows):
                for j in range(source.columns):
                    self.row(i)[j] = source.entry(i, j)
        else:
            # At the edges a square overlaps its neighbour rather than the matrix's end.
            for left in range(0, source.columns, OCTET):
                j = min(left, source.columns - OCTET)
                for top in range(0, source.rows, OCTET):
                    i = min(top, source.rows - OCTET)
                    to, start = self.at(i, j), source.at(i, j)
                    transpose_octets(to, self.row_stride, start, source.column_stride)


@with_methods
class Task(NamedTuple):
    """What a kernel is called with: the task of this ``number``, out of ``n_tasks``."""

    number: int
    n_tasks: int
    # Whether tasks divide the columns rather than the rows.
    by_columns: int
    key: int
    # The addresses of its `matrices`, its `integers`, and the thread's own memory.
    operands: int
    settings: int
    scratch: int

    @inlined
    def share(self, size: int) -> range:
        top, bottom = share(size, self.number, self.n_tasks)
        return range(top, bottom)

    @inlined
    def portion(self, matrix: Matrix) -> tuple[range, range]:
        """Get the task's rows, and the columns at which its lines begin."""
        rows, left, right = self.share(matrix.rows), 0, matrix.columns
        if self.by_columns:
            rows = range(matrix.rows)
            left, right = share_panels(matrix.columns, self.number, self.n_tasks)
        return rows, range(left, right, LANES)


Kernel: TypeAlias = Callable[[Task], None]
ABSENT = Matrix(0, 0, 0, 0, 0)  # It reads as zeros, and writes to it are dropped.
matrices = tuple_reader(numba.typeof(ABSENT))


@helper
def padded(columns: int) -> int:
    """Round a row up to an odd number of cache lines, so rows spread over the cache."""
    return ((columns + LANES - 1) // LANES | 1) * LANES


@helper
def reserve(scratch: int, rows: int, columns: int, width: int) -> tuple[Matrix, int]:
    """Place a matrix with rows ``width`` apart; also return the address after it."""
    stride = width * FLOAT_BYTES
    return Matrix(scratch, rows, columns, stride, FLOAT_BYTES), scratch + rows * stride


@helper
def share(size: int, part: int, n_parts: int) -> tuple[int, int]:
    """Get the ends of one part of ``range(size)``."""
    return size * part // n_parts, size * (part + 1) // n_parts


@helper
def share_panels(columns: int, part: int, n_parts: int) -> tuple[int, int]:
    """Do as `share` does, in whole panels."""
    first, last = share(-(-columns // PANEL), part, n_parts)
    return first * PANEL, min(last * PANEL, columns)
