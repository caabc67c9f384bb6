"""How a kernel sees its operands.

Every kernel is ``kernel(frame, task, n_tasks, scratch)``. The frame is the
address of a row of int64 words: a random key, whether tasks divide the columns
rather than the rows, and the fields of a `Matrix` for each operand. The kernel does
its share of the work, and may use the thread's own memory at ``scratch``.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from .jit import helper
from .machine import Doubles, Floats, floats, never_inline, words
from .vectors import LANES, OCTET, transpose_octets

Kernel: TypeAlias = Callable[[int, int, int, int], None]

FLOAT_BYTES = 4
LINE = LANES * FLOAT_BYTES
PANEL = 4 * LANES  # Columns whose sums stay in registers; tasks get whole panels.
KEY, BY_COLUMNS, FIRST_OPERAND = range(3)


class Matrix(NamedTuple):
    """A strided array. Strides are in bytes, 0 to broadcast; address 0 is absent."""

    address: int
    rows: int
    columns: int
    row_stride: int
    column_stride: int


MATRIX_WORDS = len(Matrix._fields)


@helper
def operand(frame: int, index: int) -> Matrix:
    word = words(frame + 8 * (FIRST_OPERAND + MATRIX_WORDS * index))
    return Matrix(word[0], word[1], word[2], word[3], word[4])


@helper
def row(matrix: Matrix, index: int) -> Floats:
    return floats(matrix.address + index * matrix.row_stride)


@helper
def at(matrix: Matrix, index: int, left: int) -> int:
    """Get the address of an entry."""
    return matrix.address + index * matrix.row_stride + left * matrix.column_stride


@helper
def cells(matrix: Matrix, index: int, left: int) -> Floats:
    """Point into a row, at a column."""
    return floats(at(matrix, index, left))


@helper
def block(matrix: Matrix, top: int, left: int, rows: int, columns: int) -> Matrix:
    """View part of a matrix, cut short at its edges."""
    return Matrix(
        at(matrix, top, left),
        min(rows, matrix.rows - top),
        min(columns, matrix.columns - left),
        matrix.row_stride,
        matrix.column_stride,
    )


@helper
def transposed(matrix: Matrix) -> Matrix:
    address, rows, columns, row_stride, column_stride = matrix
    return Matrix(address, columns, rows, column_stride, row_stride)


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
def share(size: int, task: int, n_tasks: int) -> tuple[int, int]:
    """Get one task's range out of ``range(size)``."""
    return size * task // n_tasks, size * (task + 1) // n_tasks


@helper
def share_panels(columns: int, task: int, n_tasks: int) -> tuple[int, int]:
    """Get one task's first column and number of columns."""
    first, last = share(-(-columns // PANEL), task, n_tasks)
    return first * PANEL, min(last * PANEL, columns) - first * PANEL


@helper
def portion(frame: int, matrix: Matrix, task: int, n_tasks: int) -> tuple[int, ...]:
    """Get one task's range of rows, first column and number of columns."""
    by_columns = words(frame)[BY_COLUMNS]
    top, bottom = share(matrix.rows, task, n_tasks)
    left, size = share_panels(matrix.columns, task, n_tasks)
    return (
        (0, matrix.rows, left, size) if by_columns else (top, bottom, 0, matrix.columns)
    )


@helper
def copy_row(target: Floats, source: Floats | Doubles, size: int) -> None:
    for j in range(size):
        target[j] = source[j]


@helper
def clear(matrix: Matrix) -> None:
    never_inline()
    for i in range(matrix.rows):
        values = row(matrix, i)
        for j in range(matrix.columns):
            values[j] = 0


@helper
def pack(target: Matrix, source: Matrix) -> None:
    """Copy a row-major or column-major matrix into a row-major one."""
    never_inline()
    if source.column_stride == FLOAT_BYTES:
        for i in range(source.rows):
            copy_row(row(target, i), row(source, i), source.columns)
        return
    if source.rows < OCTET or source.columns < OCTET:
        for i in range(source.rows):
            for j in range(source.columns):
                row(target, i)[j] = row(source, i)[j * source.column_stride // 4]
        return
    # At the edges a square overlaps its neighbour rather than the matrix's end.
    for column in range(0, source.columns, OCTET):
        j = min(column, source.columns - OCTET)
        for line in range(0, source.rows, OCTET):
            i = min(line, source.rows - OCTET)
            transpose_octets(
                target.address + i * target.row_stride + j * FLOAT_BYTES,
                target.row_stride,
                source.address + j * source.column_stride + i * FLOAT_BYTES,
                source.column_stride,
            )
