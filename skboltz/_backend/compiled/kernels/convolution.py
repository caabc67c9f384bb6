"""Filters, their activation and pooling in one pass, a line of patches at a time."""

import numpy as np

from ..jit import helper, inlined
from ..machine import floats, words
from ..matrix import FLOAT_BYTES, Matrix, operand, padded, reserve, row, share
from ..vectors import LANES, Vector, add_scaled, larger, load, splat, store

# Filters are padded to whole strips. A strip's sums for four patches fill registers.
STRIP = 2 * LANES
_TILE = 4
_LINE = LANES * FLOAT_BYTES
_ZERO, _ONE = np.float32(0), np.float32(1)
# With a variance under this share of the floor, a patch is flat.
_FLAT = np.float32(1e-4)


def pool_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, images, strips = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    offsets, down, across = operand(frame, 3), operand(frame, 4), operand(frame, 5)
    sizes, floor = words(operand(frame, 6).address), row(operand(frame, 7), 0)[0]
    line_size, n_channels, patch_height, n_cells, n_filters = (
        sizes[0],
        sizes[1],
        sizes[2],
        sizes[3],
        sizes[4],
    )
    width = strips.rows * STRIP
    totals, scratch = reserve(scratch, out.columns // n_filters + n_cells, width, width)
    cells, scratch = reserve(scratch, n_cells + 1, width, width)
    contrast, scratch = reserve(scratch, 2, across.rows, padded(across.rows))
    columns, scratch = reserve(scratch, 2, line_size, padded(line_size))
    patch_size = offsets.columns // patch_height
    first, last = share(images.rows, task, n_tasks)
    for image in range(first, last):
        _clear(totals)
        for y in range(down.rows):
            line = (
                images.address + image * images.row_stride + y * line_size * FLOAT_BYTES
            )
            _sum_columns(columns, line, patch_height)
            _measure(contrast, columns, n_channels, patch_size, patch_height, floor)
            _clear(cells)
            for strip in range(strips.rows):
                weights = strips.address + strip * strips.row_stride
                at = cells.address + 2 * strip * _LINE
                target = Matrix(at, cells.rows, STRIP, cells.row_stride, FLOAT_BYTES)
                _filter_line(
                    target, line, n_channels, weights, offsets, contrast, across
                )
            pair = row(down, y)
            for step in range(2):
                top, weight = (int(pair[0]) + step) * n_cells, pair[1 + step]
                total, values = row(totals, top), row(cells, 0)
                for j in range(n_cells * width):
                    total[j] += weight * values[j]
        for cell in range(out.columns // n_filters):
            at = out.address + image * out.row_stride + cell * n_filters * FLOAT_BYTES
            roots, means = floats(at), row(totals, cell)
            for j in range(n_filters):
                roots[j] = np.sqrt(means[j])


def scratch_size(grid: tuple[int, int], width: int, line_size: int) -> int:
    return ((grid[0] + 2) * grid[1] + 1) * width + 4 * padded(line_size)


@helper
def _clear(matrix: Matrix) -> None:
    values = row(matrix, 0)
    for j in range(matrix.rows * matrix.columns):
        values[j] = 0


@helper
def _sum_columns(columns: Matrix, line: int, height: int) -> None:
    sums, squares = row(columns, 0), row(columns, 1)
    for j in range(columns.columns):
        sums[j] = squares[j] = 0
    for y in range(height):
        values = floats(line + y * columns.columns * FLOAT_BYTES)
        for j in range(columns.columns):
            sums[j] += values[j]
            squares[j] += values[j] * values[j]


@helper
def _measure(
    contrast: Matrix,
    columns: Matrix,
    step: int,
    width: int,
    height: int,
    floor: np.float32,
) -> None:
    """Find each patch's mean, and the gain that normalises it, or 0 if it is flat."""
    sums, squares, scale = (
        row(columns, 0),
        row(columns, 1),
        _ONE / np.float32(width * height),
    )
    for x in range(contrast.columns):
        mean = power = _ZERO
        for j in range(x * step, x * step + width):
            mean += sums[j]
            power += squares[j]
        mean *= scale
        variance = power * scale - mean * mean
        gain = _ONE / np.sqrt(max(variance, _ZERO) + floor)
        row(contrast, 0)[x] = mean
        row(contrast, 1)[x] = gain if variance > _FLAT * floor else _ZERO


@helper
def _filter_line(
    cells: Matrix,
    line: int,
    n_channels: int,
    weights: int,
    offsets: Matrix,
    contrast: Matrix,
    across: Matrix,
) -> None:
    """A strip has a row for each value of a patch, then for its mean and for 1."""
    last, step, gains = across.rows - 1, n_channels * FLOAT_BYTES, row(contrast, 1)
    offset, tail = words(offsets.address), weights + offsets.columns * 2 * _LINE
    for x0 in range(0, across.rows, _TILE):
        x1, x2, x3 = min(x0 + 1, last), min(x0 + 2, last), min(x0 + 3, last)
        p0, p1 = floats(line + x0 * step), floats(line + x1 * step)
        p2, p3 = floats(line + x2 * step), floats(line + x3 * step)
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(_ZERO)
        if gains[x0] + gains[x1] + gains[x2] + gains[x3] != 0:
            for k in range(offsets.columns):
                j, at = offset[k], weights + k * 2 * _LINE
                a, b = load(at), load(at + _LINE)
                a0, b0 = add_scaled(a0, p0[j], a), add_scaled(b0, p0[j], b)
                a1, b1 = add_scaled(a1, p1[j], a), add_scaled(b1, p1[j], b)
                a2, b2 = add_scaled(a2, p2[j], a), add_scaled(b2, p2[j], b)
                a3, b3 = add_scaled(a3, p3[j], a), add_scaled(b3, p3[j], b)
        _pool(cells, x0, a0, b0, tail, contrast, across)
        if x1 > x0:
            _pool(cells, x1, a1, b1, tail, contrast, across)
        if x2 > x1:
            _pool(cells, x2, a2, b2, tail, contrast, across)
        if x3 > x2:
            _pool(cells, x3, a3, b3, tail, contrast, across)


@inlined
def _pool(
    cells: Matrix,
    x: int,
    a: Vector,
    b: Vector,
    tail: int,
    contrast: Matrix,
    across: Matrix,
) -> None:
    """Rectify a patch's two halves of a strip, and add them to its two cells."""
    mean, gain, pair = row(contrast, 0)[x], row(contrast, 1)[x], row(across, x)
    near, far = pair[1], pair[2]
    at = cells.address + int(pair[0]) * cells.row_stride
    for sums in a, b:
        field = add_scaled(load(tail + 2 * _LINE), mean, load(tail))
        active = larger(add_scaled(field, gain, sums), splat(_ZERO))
        store(at, add_scaled(load(at), near, active))
        beside = at + cells.row_stride
        store(beside, add_scaled(load(beside), far, active))
        at, tail = at + _LINE, tail + _LINE
