"""Copying a right factor into a layout for many products.

A *table* is a matrix rounded to 16 bits. It has a row for each panel of columns: first
the panel's steps, then an entry of zeros, then an entry of `ENTRY` bytes for each of
the matrix's rows. A value is its integer times its column's step.
"""

import numpy as np

from ...arrays import QUANTIZATION_STEP, Array
from ..jit import helper, inlined
from ..machine import prefetch
from ..matrix import FLOAT_BYTES, Matrix, Task, matrices, reserve, share_panels
from ..shorts import LARGEST, pair
from ..vectors import (
    LANES,
    LINE,
    OCTET,
    PANEL,
    Vector,
    larger,
    load,
    smaller,
    splat,
    store,
    transpose_to_lines,
)

ENTRY = 2 * PANEL
FIRST_ENTRY = PANEL * FLOAT_BYTES + ENTRY
# So many entries are summed in 16 bits at a time.
RUN = 32
TILE = 2 * LANES
TILE_SCRATCH = 2 * TILE**2


def table_shape(rows: int, columns: int) -> tuple[int, int]:
    n_bytes = FIRST_ENTRY + -(-rows // TILE) * TILE * ENTRY
    return -(-columns // PANEL), n_bytes // FLOAT_BYTES


def fits_16_bits(weights: Array) -> bool:
    """Say whether no run of a row's or a column's entries can leave the range.

    Weights that grow past that in training only have their runs' sums cut short.
    """
    squares = (np.einsum(f"ij,ij->{axis}", weights, weights).max() for axis in "ij")
    return bool(RUN * max(squares) < ((LARGEST - RUN) * QUANTIZATION_STEP) ** 2)


def transpose_kernel(task: Task) -> None:
    out, source = matrices(task.operands, 2)
    first, last = share_panels(source.rows, task.number, task.n_tasks)
    part = source.band(first, last - first).transposed()
    out.block(0, first, out.rows, last - first).fill_from(part)


def quantize_weights_kernel(task: Task) -> None:
    """Fill the tables of a matrix and its transpose, at `QUANTIZATION_STEP`."""
    up, down, weights = matrices(task.operands, 3)
    first, last = share_panels(weights.rows, task.number, task.n_tasks)
    for top in range(first, last, TILE):
        for left in range(0, weights.columns, TILE):
            ahead = weights.at(top + TILE, TILE * left)
            for j in range(2 * TILE):  # The next band is a block of memory.
                prefetch(ahead + j * LINE)
            quantize_tile(up, down, weights, top, left, task.scratch)


@helper
def quantize_tile(
    up: Matrix, down: Matrix, weights: Matrix, top: int, left: int, scratch: int
) -> None:
    """Copy a square of side `TILE` into both tables."""
    tile = weights.block(top, left, TILE, TILE)
    buffer, flipped = reserve(scratch, TILE, TILE, TILE)
    if tile.rows < TILE or tile.columns < TILE:
        buffer.clear()
        buffer.fill_from(tile)
        tile = buffer
    entries = place(up, top, left)
    for i in range(LANES):
        upper, lower = tile.at(i, 0), tile.at(LANES + i, 0)
        a0, a1 = _in_steps(upper), _in_steps(upper + LINE)
        b0, b1 = _in_steps(lower), _in_steps(lower + LINE)
        store(entries + i * ENTRY, pair(a0, a1))
        store(entries + (LANES + i) * ENTRY, pair(b0, b1))
        store(flipped + i * ENTRY, pair(a0, b0))
        store(flipped + i * ENTRY + LINE, pair(a1, b1))
    entries = place(down, left, top)
    for j in range(0, TILE, OCTET):
        transpose_to_lines(entries + j * ENTRY, ENTRY, flipped + j * FLOAT_BYTES, ENTRY)


def quantize_columns_kernel(task: Task) -> None:
    """Fill a table, with the finest steps at which no run can overflow."""
    table, values = matrices(task.operands, 2)
    first, last = share_panels(values.columns, task.number, task.n_tasks)
    for left in range(first, last, TILE):
        low, high = _step_for(values, left), _step_for(values, left + LANES)
        store(table.at(left // PANEL, left % PANEL), low)
        store(table.at(left // PANEL, left % PANEL + LANES), high)
        for i in range(values.rows):
            a, b = values.read(i, left), values.read(i, left + LANES)
            store(place(table, i, left), pair(a * (1 / low), b * (1 / high)))


@helper
def place(table: Matrix, i: int, left: int) -> int:
    return table.at(left // PANEL, 0) + FIRST_ENTRY + i * ENTRY + 2 * (left % PANEL)


@inlined
def _in_steps(address: int) -> Vector:
    return smaller(larger(load(address) * (1 / QUANTIZATION_STEP), -LARGEST), LARGEST)


@inlined
def _step_for(values: Matrix, left: int) -> Vector:
    total = highest = splat(1e-30)  # So that no step is 0.
    for i in range(values.rows):
        sizes = abs(values.read(i, left))
        total, highest = total + sizes, larger(highest, sizes)
    return smaller(total, highest * RUN) * (1 / (LARGEST - RUN))
