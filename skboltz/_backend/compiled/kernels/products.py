"""The matrix product.

Binary states are mostly zeros, so adding up the weight rows of the active units
beats a dense product, which takes over when the left factor is full enough. Both
add in the same order, so the choice never changes a result. BLAS is not used:
its threads cannot be limited without changing a global setting.
"""

from ..jit import helper
from ..machine import Pointer, indices
from ..matrix import (
    ABSENT,
    FLOAT_BYTES,
    Matrix,
    Task,
    matrices,
    padded,
    reserve,
    share,
    share_panels,
)
from ..vectors import LANES, PANEL, list_bits, load, load_panel, nonzero_bits

BAND = 256  # Rows of the left factor at a time.
_SLAB = 96  # Rows of a panel that stay in the first-level cache.
_DENSE_ROWS = 6
_DENSE_FROM = 0.55  # The share of nonzero entries at which both take as long.


def matmul_kernel(task: Task) -> None:
    out, start, a, left, first, depth = own_part(task)
    b = matrices(task.operands, 5)[4]
    a, b = a.block(0, first, a.rows, depth), b.block(first, left, depth, out.columns)
    multiply(out, a, b, start, task.scratch)


@helper
def own_part(task: Task) -> tuple[Matrix, Matrix, Matrix, int, int, int]:
    """Get a task's blocks of the result and the start, and its rows of the left factor.

    Then come its first column, and where its share of the depth begins and its size.
    """
    out, buffer, start, a = matrices(task.operands, 4)
    first, last = 0, a.columns
    if buffer.address:
        # The second half of the tasks sums the second half of the depth into `buffer`.
        half, number = divmod(task.number, task.n_tasks // 2)
        task = Task(number, task.n_tasks // 2, task.by_columns, 0, 0, 0, 0)
        first, last = share_panels(a.columns, half, 2)
        if half:
            out, start = buffer, ABSENT
    rows, lines = task.portion(out)
    top, left = rows.start, lines.start
    out = out.block(top, left, rows.stop - top, lines.stop - left)
    start = start.block(top, left, out.rows, out.columns)
    return out, start, a.band(top, out.rows), left, first, last - first


def scratch_size(rows: int, depth: int) -> int:
    """Count the floats that `multiply` needs for a left factor of this shape."""
    rows = min(rows, BAND)
    n_lists = rows * -(-depth // _SLAB)
    return (2 * rows + 1) * padded(depth) + padded(n_lists + 1) + _SLAB * PANEL


@helper
def multiply(out: Matrix, a: Matrix, b: Matrix, start: Matrix, scratch: int) -> None:
    """Compute ``start + a @ b``, where ``start`` may be absent."""
    n_bands = -(-out.rows // BAND)
    for band in range(n_bands):
        top, bottom = share(out.rows, band, n_bands)
        sums, part = out.band(top, bottom - top), a.band(top, bottom - top)
        _multiply_band(sums, part, b, start.band(top, sums.rows), scratch)


@helper
def _multiply_band(
    out: Matrix, a: Matrix, b: Matrix, start: Matrix, scratch: int
) -> None:
    rows, depth = a.rows, a.columns
    n_slabs = -(-depth // _SLAB)
    # Slabs of equal depth, in whole lines.
    slab_depth = -(-depth // (n_slabs * LANES)) * LANES
    packed_slab, scratch = reserve(scratch, slab_depth, PANEL, PANEL)
    packed_a, scratch = reserve(scratch, rows, depth, padded(depth))
    lists, scratch = reserve(scratch, rows + 1, depth, padded(depth))
    if a.column_stride != FLOAT_BYTES:
        packed_a.fill_from(a)
        a = packed_a
    active = indices(lists.address)
    n_active = _list_active(active, indices(scratch), a, slab_depth)
    dense = rows >= _DENSE_ROWS - 2 and n_active > _DENSE_FROM * rows * depth

    for left in range(0, out.columns, PANEL):
        sums = out.block(0, left, rows, PANEL)
        initial = start.block(0, left, rows, PANEL)
        # Loops read whole panels, so a narrow one is filled up with zeros.
        is_narrow = sums.columns < PANEL
        if is_narrow:
            packed_slab.clear()
        for top in range(0, depth, slab_depth):
            slab = b.block(top, left, slab_depth, PANEL)
            if is_narrow or b.column_stride != FLOAT_BYTES:
                packed_slab.fill_from(slab)
                slab = packed_slab
            part = a.block(0, top, rows, slab_depth)
            if dense:
                _add_all_rows(sums, initial, part, slab)
            else:
                ends = indices(scratch + 4 * rows * (top // slab_depth))
                _add_active_rows(sums, initial, part, slab, active, ends)
            initial = sums


@helper
def _list_active(active: Pointer, ends: Pointer, a: Matrix, slab_depth: int) -> int:
    """List the nonzero columns of each row as a CSR matrix does, slab after slab."""
    count = n_lists = ends[0] = 0
    for left in range(0, a.columns, slab_depth):
        part = a.block(0, left, a.rows, slab_depth)
        for i in range(a.rows):
            for j in range(0, part.columns, LANES):
                count = list_bits(active, count, nonzero_bits(part.read(i, j)), j)
            n_lists += 1
            ends[n_lists] = count
    return count


@helper
def _add_active_rows(
    out: Matrix, start: Matrix, a: Matrix, slab: Matrix, active: Pointer, ends: Pointer
) -> None:
    for i in range(a.rows):
        values, sums = a.row(i), start.read_panel(i, 0)
        for entry in range(ends[i], ends[i + 1]):
            sums += values[active[entry]] * load_panel(slab.at(active[entry], 0))
        out.write_panel(i, 0, sums)


@helper
def _add_all_rows(out: Matrix, start: Matrix, a: Matrix, slab: Matrix) -> None:
    last = a.rows - 1
    for i0 in range(0, a.rows, _DENSE_ROWS):
        # Past the end, the last row is computed again.
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        i4, i5 = min(i0 + 4, last), min(i0 + 5, last)
        a0, a1, a2 = a.row(i0), a.row(i1), a.row(i2)
        a3, a4, a5 = a.row(i3), a.row(i4), a.row(i5)
        for j in range(0, out.columns, LANES):
            s0, s1, s2 = start.read(i0, j), start.read(i1, j), start.read(i2, j)
            s3, s4, s5 = start.read(i3, j), start.read(i4, j), start.read(i5, j)
            for k in range(a.columns):
                line = load(slab.at(k, j))
                s0, s1, s2 = s0 + a0[k] * line, s1 + a1[k] * line, s2 + a2[k] * line
                s3, s4, s5 = s3 + a3[k] * line, s4 + a4[k] * line, s5 + a5[k] * line
            out.write(i0, j, s0)
            out.write(i1, j, s1)
            out.write(i2, j, s2)
            out.write(i3, j, s3)
            out.write(i4, j, s4)
            out.write(i5, j, s5)
