"""Copying a right factor into a layout for many products.

A *table* is a matrix rounded to 16 bits. It has a row for each panel of columns: first
the panel's steps, then a line of zeros, then an entry of `ENTRY` bytes for each of the
matrix's rows. A value is its integer times its column's step.
"""

import numpy as np

from ...arrays import QUANTIZATION_STEP
from ..jit import helper, inlined
from ..machine import prefetch
from ..matrix import (
    FLOAT_BYTES,
    LINE,
    PANEL,
    Matrix,
    at,
    block,
    clear,
    operand,
    pack,
    reserve,
    share_panels,
    transposed,
)
from ..shorts import LARGEST, pair
from ..vectors import (
    LANES,
    OCTET,
    Vector,
    larger,
    load,
    minus,
    over,
    plus,
    smaller,
    splat,
    store,
    times,
    transpose_to_vectors,
)

ENTRY = 2 * PANEL
FIRST_ENTRY = PANEL * FLOAT_BYTES + ENTRY
# So many entries are summed in 16 bits at a time.
RUN = 32
TILE = 2 * LANES
TILE_SCRATCH = 2 * TILE**2

_ZERO, _TINY = np.float32(0), np.float32(1e-30)
_PER_STEP, _LARGEST = np.float32(1 / QUANTIZATION_STEP), np.float32(LARGEST)
_PER_UNIT, _RUN = np.float32(1 / (LARGEST - RUN)), np.float32(RUN)


def table_shape(rows: int, columns: int) -> tuple[int, int]:
    n_bytes = FIRST_ENTRY + -(-rows // TILE) * TILE * ENTRY
    return -(-columns // PANEL), n_bytes // FLOAT_BYTES


def transpose_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, source = operand(frame, 0), transposed(operand(frame, 1))
    left, size = share_panels(out.columns, task, n_tasks)
    pack(block(out, 0, left, out.rows, size), block(source, 0, left, out.rows, size))


def quantize_weights_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    """Fill the tables of a matrix and its transpose, at `QUANTIZATION_STEP`."""
    up, down, weights = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    first, size = share_panels(weights.rows, task, n_tasks)
    for top in range(first, first + size, TILE):
        for left in range(0, weights.columns, TILE):
            ahead = at(weights, top + TILE, TILE * left)
            for j in range(2 * TILE):  # The next band is a block of memory.
                prefetch(ahead + j * LINE)
            quantize_tile(up, down, weights, top, left, scratch)


@helper
def quantize_tile(
    up: Matrix, down: Matrix, weights: Matrix, top: int, left: int, scratch: int
) -> None:
    """Copy a square of side `TILE` into both tables."""
    buffer, flipped = reserve(scratch, TILE, TILE, TILE)
    tile = whole(block(weights, top, left, TILE, TILE), buffer)
    entries = place(up, top, left)
    for i in range(LANES):
        a0, a1 = _in_steps(tile, i, 0), _in_steps(tile, i, 1)
        b0, b1 = _in_steps(tile, LANES + i, 0), _in_steps(tile, LANES + i, 1)
        store(entries + i * ENTRY, pair(a0, a1))
        store(entries + (LANES + i) * ENTRY, pair(b0, b1))
        store(flipped + i * ENTRY, pair(a0, b0))
        store(flipped + i * ENTRY + LINE, pair(a1, b1))
    entries = place(down, left, top)
    for j in range(0, TILE, OCTET):
        source = flipped + j * FLOAT_BYTES
        transpose_to_vectors(entries + j * ENTRY, ENTRY, source, ENTRY)


def quantize_columns_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    """Fill a table, with the finest steps at which no run can overflow."""
    table, values = operand(frame, 0), operand(frame, 1)
    buffer, _ = reserve(scratch, values.rows, TILE, TILE)
    first, size = share_panels(values.columns, task, n_tasks)
    for left in range(first, first + size, TILE):
        strip = whole(block(values, 0, left, values.rows, TILE), buffer)
        low, high = _step_for(strip, 0), _step_for(strip, 1)
        steps = table.address + left // PANEL * table.row_stride
        store(steps + left % PANEL * FLOAT_BYTES, low)
        store(steps + left % PANEL * FLOAT_BYTES + LINE, high)
        low, high = over(splat(np.float32(1)), low), over(splat(np.float32(1)), high)
        entries = place(table, 0, left)
        for i in range(strip.rows):
            line = at(strip, i, 0)
            both = pair(times(load(line), low), times(load(line + LINE), high))
            store(entries + i * ENTRY, both)


@helper
def whole(part: Matrix, buffer: Matrix) -> Matrix:
    """Get a part that an edge has cut short in the shape of ``buffer``, with zeros."""
    if part.rows == buffer.rows and part.columns == buffer.columns:
        return part
    clear(buffer)
    pack(buffer, part)
    return buffer


@helper
def place(table: Matrix, index: int, left: int) -> int:
    panel = table.address + left // PANEL * table.row_stride
    return panel + FIRST_ENTRY + index * ENTRY + 2 * (left % PANEL)


@inlined
def _in_steps(tile: Matrix, index: int, half: int) -> Vector:
    values = load(tile.address + index * tile.row_stride + half * LINE)
    steps = times(values, splat(_PER_STEP))
    return smaller(larger(steps, splat(-_LARGEST)), splat(_LARGEST))


@inlined
def _step_for(strip: Matrix, half: int) -> Vector:
    total = highest = splat(_TINY)
    for i in range(strip.rows):
        values = load(strip.address + i * strip.row_stride + half * LINE)
        sizes = larger(values, minus(splat(_ZERO), values))
        total, highest = plus(total, sizes), larger(highest, sizes)
    return times(smaller(total, times(highest, splat(_RUN))), splat(_PER_UNIT))
