"""The matrix product.

Binary states are mostly zeros, so adding up the weight rows of the active units
beats a dense product, which takes over when the left factor is full enough. Both
add in the same order, so the choice never changes a result. BLAS is not used:
its threads cannot be limited without changing a global setting.
"""

from ..jit import helper
from ..machine import floats, indices
from ..matrix import (
    FLOAT_BYTES,
    LINE,
    PANEL,
    Matrix,
    block,
    clear,
    operand,
    pack,
    padded,
    portion,
    reserve,
    row,
    share,
    share_panels,
)
from ..vectors import OCTET, add_scaled, list_bits, load, nonzero_bits, store

BAND = 256  # Rows of the left factor at a time.
_SLAB = 96  # Rows of a panel that stay in the first-level cache.
_DENSE_ROWS = 6
_DENSE_FROM = 0.55  # The share of nonzero entries at which both take as long.


def matmul_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    a, b = operand(frame, 1), operand(frame, 2)
    out, start, top, left, first, depth = own_part(frame, task, n_tasks)
    n_bands = -(-out.rows // BAND)
    for band in range(n_bands):
        i, last = share(out.rows, band, n_bands)
        multiply(
            block(out, i, 0, last - i, out.columns),
            block(a, top + i, first, last - i, depth),
            block(b, first, left, depth, out.columns),
            block(start, i, 0, last - i, out.columns),
            scratch,
        )


@helper
def own_part(
    frame: int, task: int, n_tasks: int
) -> tuple[Matrix, Matrix, int, int, int, int]:
    """Get a task's block of the result and of the start, its corner and its depths."""
    out, start, buffer = operand(frame, 0), operand(frame, 3), operand(frame, 4)
    first, depth = 0, operand(frame, 1).columns
    if buffer.address != 0:
        # The second half of the tasks sums the second half of the depth into `buffer`.
        n_tasks //= 2
        half, task = task // n_tasks, task % n_tasks
        first, depth = share_panels(depth, half, 2)
        if half:
            out, start = buffer, block(start, 0, 0, 0, 0)
    top, bottom, left, columns = portion(frame, out, task, n_tasks)
    out = block(out, top, left, bottom - top, columns)
    return out, block(start, top, left, bottom - top, columns), top, left, first, depth


def scratch_size(rows: int, depth: int) -> int:
    """Count the floats that `multiply` needs for a left factor of this shape."""
    rows = min(rows, BAND)
    n_lists = rows * -(-depth // _SLAB)
    return (
        (2 * rows + 1) * padded(depth)
        + padded(n_lists + 1)
        + (_SLAB + rows + 1) * PANEL
    )


@helper
def multiply(out: Matrix, a: Matrix, b: Matrix, start: Matrix, scratch: int) -> None:
    """Compute ``start + a @ b``; a ``start`` with no columns counts as zero."""
    rows, depth = a.rows, a.columns
    n_slabs = -(-depth // _SLAB)
    # Slabs of equal depth, in whole octets.
    slab_depth = -(-depth // (n_slabs * OCTET)) * OCTET
    packed_slab, scratch = reserve(scratch, _SLAB, PANEL, PANEL)
    tile, scratch = reserve(scratch, rows, PANEL, PANEL)
    zeros, scratch = reserve(scratch, 1, PANEL, PANEL)
    packed_a, scratch = reserve(scratch, rows, depth, padded(depth))
    active, ends = reserve(scratch, rows + 1, depth, padded(depth))

    clear(zeros)
    if a.column_stride != FLOAT_BYTES:
        pack(packed_a, a)
        a = packed_a
    n_active = _list_active(active.address, ends, a, slab_depth)
    dense = rows >= _DENSE_ROWS - 2 and n_active > _DENSE_FROM * rows * depth

    for left in range(0, out.columns, PANEL):
        target = block(out, 0, left, rows, PANEL)
        initial = block(start, 0, left, rows, PANEL)
        # Loops run over whole panels, so a narrow one goes through scratch memory.
        narrow = target.columns < PANEL
        sums = block(tile, 0, 0, rows, target.columns) if narrow else target
        if narrow:
            clear(packed_slab)
        if start.columns <= 0:
            initial = Matrix(zeros.address, rows, PANEL, 0, FLOAT_BYTES)
        elif narrow:
            clear(tile)
            pack(tile, initial)
            initial = tile
        for top in range(0, depth, slab_depth):
            slab = block(b, top, left, slab_depth, PANEL)
            if narrow or b.column_stride != FLOAT_BYTES:
                pack(packed_slab, slab)
                slab = packed_slab
            part = block(a, 0, top, rows, slab_depth)
            if dense:
                _add_all_rows(sums, initial, part, slab)
            else:
                first_list = ends + 4 * rows * (top // slab_depth)
                _add_active_rows(sums, initial, part, slab, active.address, first_list)
            initial = sums
        if narrow:
            pack(target, sums)


@helper
def _list_active(active: int, ends: int, a: Matrix, slab_depth: int) -> int:
    """List the nonzero columns of each row as a CSR matrix does, slab after slab."""
    count = n_lists = indices(ends)[0] = 0
    for left in range(0, a.columns, slab_depth):
        part = block(a, 0, left, a.rows, slab_depth)
        whole = part.columns - part.columns % OCTET
        for i in range(a.rows):
            address = part.address + i * a.row_stride
            for j in range(0, whole, OCTET):
                bits = nonzero_bits(address + FLOAT_BYTES * j)
                count += list_bits(active + 4 * count, bits, j)
            for j in range(whole, part.columns):
                indices(active)[count] = j
                count += floats(address)[j] != 0
            n_lists += 1
            indices(ends)[n_lists] = count
    return count


@helper
def _add_active_rows(
    out: Matrix, start: Matrix, a: Matrix, slab: Matrix, active: int, ends: int
) -> None:
    for i in range(a.rows):
        values = row(a, i)
        at = start.address + i * start.row_stride
        s0, s1 = load(at), load(at + LINE)
        s2, s3 = load(at + 2 * LINE), load(at + 3 * LINE)
        for entry in range(indices(ends)[i], indices(ends)[i + 1]):
            k = indices(active)[entry]
            at = slab.address + k * slab.row_stride
            s0 = add_scaled(s0, values[k], load(at))
            s1 = add_scaled(s1, values[k], load(at + LINE))
            s2 = add_scaled(s2, values[k], load(at + 2 * LINE))
            s3 = add_scaled(s3, values[k], load(at + 3 * LINE))
        at = out.address + i * out.row_stride
        store(at, s0)
        store(at + LINE, s1)
        store(at + 2 * LINE, s2)
        store(at + 3 * LINE, s3)


@helper
def _add_all_rows(out: Matrix, start: Matrix, a: Matrix, slab: Matrix) -> None:
    last = a.rows - 1
    for i0 in range(0, a.rows, _DENSE_ROWS):
        # Past the end, the last row is computed again.
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        i4, i5 = min(i0 + 4, last), min(i0 + 5, last)
        a0, a1, a2 = row(a, i0), row(a, i1), row(a, i2)
        a3, a4, a5 = row(a, i3), row(a, i4), row(a, i5)
        for left in range(0, out.columns * FLOAT_BYTES, LINE):
            at, stride = start.address + left, start.row_stride
            s0, s1 = load(at + i0 * stride), load(at + i1 * stride)
            s2, s3 = load(at + i2 * stride), load(at + i3 * stride)
            s4, s5 = load(at + i4 * stride), load(at + i5 * stride)
            for k in range(a.columns):
                line = load(slab.address + left + k * slab.row_stride)
                s0, s1 = add_scaled(s0, a0[k], line), add_scaled(s1, a1[k], line)
                s2, s3 = add_scaled(s2, a2[k], line), add_scaled(s3, a3[k], line)
                s4, s5 = add_scaled(s4, a4[k], line), add_scaled(s5, a5[k], line)
            at, stride = out.address + left, out.row_stride
            store(at + i0 * stride, s0)
            store(at + i1 * stride, s1)
            store(at + i2 * stride, s2)
            store(at + i3 * stride, s3)
            store(at + i4 * stride, s4)
            store(at + i5 * stride, s5)
