"""The product of states and a table; see `quantization`.

Adding up the rows of active units is bound by loads, which 16 bits halve.
"""

from typing import NamedTuple

import numpy as np

from ..functions import fractional_bits
from ..jit import helper, inlined
from ..machine import Pointer, indices, integers, prefetch
from ..matrix import FLOAT_BYTES, Matrix, Task, matrices, padded, reserve, share
from ..shorts import add_shorts, load_shorts, unpaired, zero_shorts
from ..vectors import (
    LANES,
    PANEL,
    Vector,
    list_bits,
    load_panel,
    nonzero_bits,
    prefetch_panel,
    splat,
    splat_panel,
    store,
)
from .products import BAND, own_part
from .quantization import ENTRY, FIRST_ENTRY, RUN, TILE

# Lists of ones are filled up to a multiple of this, with the table's entry of zeros.
_UNROLLED, _NOTHING = 4, -1


class Lists(NamedTuple):
    """For each row of a left factor, the columns of its ones and of its other values.

    All lists follow one another, and ``ends`` begins with a 0.
    """

    columns: Pointer
    ends: Pointer


def quantized_matmul_kernel(task: Task) -> None:
    table, n_slabs = matrices(task.operands, 5)[4], integers(task.settings, 1)[0]
    out, start, a, left, first, depth = own_part(task)
    n_bands = -(-out.rows // BAND)
    for band in range(n_bands):
        top, bottom = share(out.rows, band, n_bands)
        part = a.block(top, 0, bottom - top, first + depth)
        sums = out.band(top, part.rows)
        initial = start.block(top, 0, part.rows, out.columns)
        for slab in range(n_slabs):
            low, high = share(-(-depth // LANES), slab, n_slabs)
            slab_columns = range(first + low * LANES, first + high * LANES, LANES)
            lists = _list_rows(part, slab_columns, task.scratch)
            sum_lists(sums, part, table, left, initial, lists)
            initial = sums


def scratch_size(rows: int, depth: int) -> int:
    """Count the floats that the lists need for a left factor of this shape."""
    rows = min(rows, BAND)
    return padded(2 * rows + 1) + (rows + TILE) * padded(depth + LANES)


@helper
def list_columns(a: Matrix, scratch: int) -> Lists:
    """List up to `TILE` rows of a column-major matrix."""
    codes, scratch = reserve(scratch, -(-a.columns // LANES), TILE, TILE)
    fractions, scratch = indices(scratch), scratch + FLOAT_BYTES * padded(a.columns)
    n_fractions = _code_ones(codes, fractions, a.transposed())
    lists = _new_lists(a.rows, scratch)
    columns, ends = lists
    for i in range(a.rows):
        count = begin = int(ends[2 * i])
        for word in range(codes.rows):
            count = list_bits(columns, count, int(codes.entry(word, i)), word * LANES)
        count = ends[2 * i + 1] = _fill_up(columns, count, begin)
        for k in range(n_fractions):
            columns[count] = fractions[k]
            count += a.entry(i, fractions[k]) != 0
        ends[2 * i + 2] = count
    return lists


@helper
def sum_lists(
    out: Matrix, a: Matrix, table: Matrix, left: int, start: Matrix, lists: Lists
) -> None:
    """Compute ``start + a @ table[:, left:]``, where ``start`` may be absent."""
    for j in range(0, out.columns, PANEL):
        steps = table.at((left + j) // PANEL, 0)
        for i in range(out.rows):
            if j + PANEL < out.columns:
                prefetch_panel(out.at(i, j + PANEL))
            sums = sum_row(steps + FIRST_ENTRY, a, i, lists)
            out.write_panel(i, j, start.read_panel(i, j) + sums * load_panel(steps))


@inlined
def sum_row(entries: int, a: Matrix, i: int, lists: Lists) -> Vector:
    """Multiply one row by a panel, in units of the panel's steps."""
    sums, (columns, ends) = splat_panel(0), lists
    k, middle = ends[2 * i], ends[2 * i + 1]
    while k < middle:
        run, last = zero_shorts(), min(k + RUN, middle)
        while k < last:
            for offset in range(_UNROLLED):
                run = add_shorts(
                    run, load_shorts(entries + ENTRY * columns[k + offset])
                )
            k += _UNROLLED
        sums += unpaired(run)
    while k < ends[2 * i + 2]:
        entry = load_shorts(entries + ENTRY * columns[k])
        sums += a.entry(i, columns[k]) * unpaired(entry)
        k += 1
    return sums


@helper
def _new_lists(n_rows: int, scratch: int) -> Lists:
    indices(scratch)[0] = 0
    return Lists(indices(scratch + 4 * padded(2 * n_rows + 1)), indices(scratch))


@helper
def _code_ones(codes: Matrix, fractions: Pointer, strip: Matrix) -> int:
    """Read each column's ones as binary numbers, but list the rows with fractions."""
    n_fractions = 0
    for word in range(codes.rows):
        low, high, bit = splat(0), splat(0), np.float32(1)
        for k in range(word * LANES, min((word + 1) * LANES, strip.rows)):
            first, second = strip.read(k, 0), strip.read(k, LANES)
            prefetch(strip.at(k, TILE))
            prefetch(strip.at(k, TILE + LANES))
            if fractional_bits(first) | fractional_bits(second):
                fractions[n_fractions] = k
                n_fractions += 1
            else:
                low, high = low + bit * first, high + bit * second
            bit += bit
        store(codes.at(word, 0), low)
        store(codes.at(word, LANES), high)
    return n_fractions


@helper
def _list_rows(a: Matrix, lines: range, scratch: int) -> Lists:
    """A row with any fraction has all its entries in the second list."""
    lists = _new_lists(a.rows, scratch)
    (columns, ends), count = lists, 0
    for i in range(a.rows):
        begin, fractional = count, 0
        for j in range(lines.start, lines.stop, LANES):
            values = a.read(i, j)
            count = list_bits(columns, count, nonzero_bits(values), j)
            fractional |= fractional_bits(values)
        if not fractional:
            count = begin = _fill_up(columns, count, begin)
        ends[2 * i + 1], ends[2 * i + 2] = begin, count
    return lists


@inlined
def _fill_up(columns: Pointer, count: int, begin: int) -> int:
    for k in range(_UNROLLED):
        columns[count + k] = _NOTHING
    return count + (begin - count) % _UNROLLED
