"""The product of states and a table; see `quantization`.

Adding up the rows of active units is bound by loads, which 16 bits halve.
"""

from typing import NamedTuple

import numpy as np

from ..jit import helper, inlined
from ..machine import floats, indices, prefetch, words
from ..matrix import (
    FLOAT_BYTES,
    LINE,
    PANEL,
    Matrix,
    at,
    block,
    cells,
    clear,
    operand,
    padded,
    reserve,
    row,
    share,
    transposed,
)
from ..shorts import add_pairs, highs, lows
from ..vectors import (
    LANES,
    OCTET,
    Vector,
    add_product,
    add_scaled,
    differing,
    list_bits,
    load,
    plus,
    splat,
    store,
)
from .elementwise import fractional_lanes
from .products import BAND, own_part
from .quantization import ENTRY, FIRST_ENTRY, RUN, TILE, whole

_ZERO, _ONE = np.float32(0), np.float32(1)
# Lists of ones are filled up to a multiple of this, with the table's line of zeros.
_UNROLLED, _NOTHING = 4, -1


class Lists(NamedTuple):
    """For each row of a left factor, the columns of its ones and of its other values.

    These are addresses: of all lists one after another, of where each ends, and of two
    panels of scratch memory.
    """

    columns: int
    ends: int
    buffer: int


def quantized_matmul_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    a, table = operand(frame, 1), operand(frame, 2)
    out, start, top, left, first, depth = own_part(frame, task, n_tasks)
    table = block(table, left // PANEL, 0, table.rows, table.columns)
    n_bands, n_slabs = -(-out.rows // BAND), words(operand(frame, 5).address)[0]
    for band in range(n_bands):
        i, last = share(out.rows, band, n_bands)
        part = block(a, top + i, 0, last - i, a.columns)
        sums = block(out, i, 0, part.rows, out.columns)
        initial = block(start, i, 0, part.rows, out.columns)
        for slab in range(n_slabs):
            low, high = share(-(-depth // LANES), slab, n_slabs)
            low, high = first + low * LANES, first + min(high * LANES, depth)
            sum_lists(sums, part, table, initial, _list_rows(part, low, high, scratch))
            initial = sums


def scratch_size(rows: int, depth: int) -> int:
    """Count the floats that the lists need for a left factor of this shape."""
    rows = min(rows, BAND)
    return 2 * PANEL + padded(2 * rows + 1) + (rows + 2 * TILE) * padded(depth + LANES)


@helper
def list_columns(a: Matrix, scratch: int) -> Lists:
    """List up to `TILE` rows of a column-major matrix."""
    buffer, scratch = reserve(scratch, a.columns, TILE, TILE)
    codes, scratch = reserve(scratch, -(-a.columns // LANES), TILE, TILE)
    fractions, scratch = reserve(scratch, 1, 1, padded(a.columns))
    n_fractions = _code_ones(codes, fractions.address, whole(transposed(a), buffer))
    lists, count = _new_lists(a.rows, scratch), 0
    for i in range(a.rows):
        begin = count
        for word in range(codes.rows):
            count = _append(lists, count, int(row(codes, word)[i]), word * LANES)
        count = indices(lists.ends)[2 * i + 1] = _fill_up(lists, count, begin)
        for k in range(n_fractions):
            column = indices(lists.columns)[count] = indices(fractions.address)[k]
            count += cells(a, i, column)[0] != 0
        indices(lists.ends)[2 * i + 2] = count
    return lists


@helper
def sum_lists(
    out: Matrix, a: Matrix, table: Matrix, start: Matrix, lists: Lists
) -> None:
    """Compute ``start + a @ table``; a ``start`` with no columns counts as zero."""
    zeros, narrow = reserve(lists.buffer, 1, PANEL, PANEL)
    clear(zeros)
    for left in range(0, out.columns, PANEL):
        steps, size = at(table, left // PANEL, 0), min(PANEL, out.columns - left)
        for i in range(a.rows):
            target = at(out, i, left)
            for j in range(0, 4 * LINE if left + PANEL < out.columns else 0, LINE):
                prefetch(target + 4 * LINE + j)
            s0, s1, s2, s3 = sum_row(steps + FIRST_ENTRY, a, i, lists)
            initial = at(start, i, left) if start.columns > 0 else zeros.address
            places = (target, initial) if size == PANEL else (narrow, zeros.address)
            _put(places, steps, 0, s0)
            _put(places, steps, LINE, s1)
            _put(places, steps, 2 * LINE, s2)
            _put(places, steps, 3 * LINE, s3)
            if size < PANEL:
                for j in range(size):
                    floats(target)[j] = floats(initial)[j] + floats(narrow)[j]


@inlined
def sum_row(
    entries: int, a: Matrix, i: int, lists: Lists
) -> tuple[Vector, Vector, Vector, Vector]:
    """Multiply one row by a panel, in units of the panel's steps."""
    s0 = s1 = s2 = s3 = splat(_ZERO)
    columns, ends = indices(lists.columns), indices(lists.ends)
    k, middle = ends[2 * i], ends[2 * i + 1]
    while k < middle:
        left = right = splat(_ZERO)
        last = min(k + RUN, middle)
        while k < last:
            for offset in range(_UNROLLED):
                entry = entries + ENTRY * columns[k + offset]
                left = add_pairs(left, load(entry))
                right = add_pairs(right, load(entry + LINE))
            k += _UNROLLED
        s0, s1 = plus(s0, lows(left)), plus(s1, highs(left))
        s2, s3 = plus(s2, lows(right)), plus(s3, highs(right))
    while k < ends[2 * i + 2]:
        value, entry = cells(a, i, columns[k])[0], entries + ENTRY * columns[k]
        left, right = load(entry), load(entry + LINE)
        s0, s1 = add_scaled(s0, value, lows(left)), add_scaled(s1, value, highs(left))
        s2, s3 = add_scaled(s2, value, lows(right)), add_scaled(s3, value, highs(right))
        k += 1
    return s0, s1, s2, s3


@helper
def _new_lists(n_rows: int, scratch: int) -> Lists:
    buffer, scratch = reserve(scratch, 2, PANEL, PANEL)
    ends, scratch = reserve(scratch, 1, 1, padded(2 * n_rows + 1))
    indices(ends.address)[0] = 0
    return Lists(scratch, ends.address, buffer.address)


@helper
def _code_ones(codes: Matrix, fractions: int, strip: Matrix) -> int:
    """Read each column's ones as binary numbers, but list the rows with fractions."""
    n_fractions = 0
    for word in range(codes.rows):
        low, high, bit = splat(_ZERO), splat(_ZERO), _ONE
        for k in range(word * LANES, min((word + 1) * LANES, strip.rows)):
            first, second = load(at(strip, k, 0)), load(at(strip, k, 0) + LINE)
            prefetch(at(strip, k, TILE))
            prefetch(at(strip, k, TILE) + LINE)
            if fractional_lanes(first) | fractional_lanes(second):
                indices(fractions)[n_fractions] = k
                n_fractions += 1
            else:
                low, high = add_scaled(low, bit, first), add_scaled(high, bit, second)
            bit += bit
        store(at(codes, word, 0), low)
        store(at(codes, word, LANES), high)
    return n_fractions


@helper
def _list_rows(a: Matrix, first: int, last: int, scratch: int) -> Lists:
    """A row with any fraction has all its entries in the second list."""
    lists, count = _new_lists(a.rows, scratch), 0
    tail = last - (last - first) % LANES
    for i in range(a.rows):
        begin, fractional = count, 0
        for j in range(first, tail, LANES):
            values = load(at(a, i, 0) + FLOAT_BYTES * j)
            count = _append(lists, count, differing(values, splat(_ZERO)), j)
            fractional |= fractional_lanes(values)
        for j in range(tail, last):
            value, indices(lists.columns)[count] = row(a, i)[j], j
            count += value != 0
            fractional |= value != 0 and value != 1
        if not fractional:
            count = begin = _fill_up(lists, count, begin)
        indices(lists.ends)[2 * i + 1], indices(lists.ends)[2 * i + 2] = begin, count
    return lists


@inlined
def _append(lists: Lists, count: int, bits: int, first: int) -> int:
    count += list_bits(lists.columns + 4 * count, bits & 0xFF, first)
    return count + list_bits(lists.columns + 4 * count, bits >> OCTET, first + OCTET)


@inlined
def _fill_up(lists: Lists, count: int, begin: int) -> int:
    for k in range(_UNROLLED):
        indices(lists.columns)[count + k] = _NOTHING
    return count + (begin - count) % _UNROLLED


@inlined
def _put(places: tuple[int, int], steps: int, offset: int, sums: Vector) -> None:
    target, initial = places
    total = add_product(load(initial + offset), sums, load(steps + offset))
    store(target + offset, total)
