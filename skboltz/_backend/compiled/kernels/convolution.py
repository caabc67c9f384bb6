"""Filters, their activation and pooling in one pass, a line of patches at a time."""

import numpy as np

from ..jit import helper
from ..machine import floats, words
from ..matrix import FLOAT_BYTES, Matrix, operand, padded, reserve, row, share
from ..vectors import LANES, add_scaled, larger, load, minus, splat, store

# Filters are padded to whole strips. With AVX2, a strip's sums for six patches fill
# the registers.
STRIP, _TILE = LANES, 6
_LINE = LANES * FLOAT_BYTES
_ZERO, _ONE = np.float32(0), np.float32(1)
# With a variance under this share of the floor, a patch is flat.
_FLAT = np.float32(1e-4)


def pool_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, images, strips = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    offsets, down, across = operand(frame, 3), operand(frame, 4), operand(frame, 5)
    sizes, floor = words(operand(frame, 6).address), row(operand(frame, 7), 0)[0]
    line_size, n_channels, patch_height = sizes[0], sizes[1], sizes[2]
    n_cells, n_filters, n_signs = sizes[3], sizes[4], sizes[5]
    # A row has all filters with one sign, and then with the other.
    width, n_totals = 2 * strips.rows * STRIP, out.columns // (n_signs * n_filters)
    totals, scratch = reserve(scratch, n_totals + n_cells, width, width)
    cells, scratch = reserve(scratch, n_cells + 1, width, width)
    contrast, scratch = reserve(scratch, 2, across.rows, padded(across.rows))
    columns, scratch = reserve(scratch, 2, line_size, padded(line_size))
    sums, scratch = reserve(scratch, across.rows + _TILE, STRIP, STRIP)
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
            for strip in range(strips.rows):
                weights = strips.address + strip * strips.row_stride
                _filter_line(sums, line, n_channels, weights, offsets, contrast)
                tail = weights + offsets.columns * _LINE
                _pool_line(cells, strip, sums, tail, contrast, across)
            pair = row(down, y)
            for step in range(2):
                top, weight = (int(pair[0]) + step) * n_cells, pair[1 + step]
                total, values = row(totals, top), row(cells, 0)
                for j in range(n_cells * width):
                    total[j] += weight * values[j]
        at = out.address + image * out.row_stride
        for cell in range(n_totals):
            for sign in range(n_signs):
                roots, skip = floats(at), sign * width // 2 * FLOAT_BYTES
                means = floats(totals.address + cell * totals.row_stride + skip)
                for j in range(n_filters):
                    roots[j] = np.sqrt(means[j])
                at += n_filters * FLOAT_BYTES


def scratch_size(grid: tuple[int, int], width: int, line_size: int) -> int:
    pooled = ((grid[0] + 2) * grid[1] + 1) * 2 * width
    return pooled + 4 * padded(line_size) + (line_size + _TILE) * STRIP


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
    sums: Matrix,
    line: int,
    n_channels: int,
    weights: int,
    offsets: Matrix,
    contrast: Matrix,
) -> None:
    """Multiply each patch by a strip, which has a row for each of its values."""
    last, step, gains = contrast.columns - 1, n_channels * FLOAT_BYTES, row(contrast, 1)
    offset = words(offsets.address)
    for x0 in range(0, contrast.columns, _TILE):
        x1, x2, x3 = min(x0 + 1, last), min(x0 + 2, last), min(x0 + 3, last)
        x4, x5 = min(x0 + 4, last), min(x0 + 5, last)
        p0, p1 = floats(line + x0 * step), floats(line + x1 * step)
        p2, p3 = floats(line + x2 * step), floats(line + x3 * step)
        p4, p5 = floats(line + x4 * step), floats(line + x5 * step)
        s0 = s1 = s2 = s3 = s4 = s5 = splat(_ZERO)
        if gains[x0] + gains[x1] + gains[x2] + gains[x3] + gains[x4] + gains[x5] != 0:
            for k in range(offsets.columns):
                j, w = offset[k], load(weights + k * _LINE)
                s0, s1 = add_scaled(s0, p0[j], w), add_scaled(s1, p1[j], w)
                s2, s3 = add_scaled(s2, p2[j], w), add_scaled(s3, p3[j], w)
                s4, s5 = add_scaled(s4, p4[j], w), add_scaled(s5, p5[j], w)
        at = sums.address + x0 * _LINE
        store(at, s0)
        store(at + _LINE, s1)
        store(at + 2 * _LINE, s2)
        store(at + 3 * _LINE, s3)
        store(at + 4 * _LINE, s4)
        store(at + 5 * _LINE, s5)


@helper
def _pool_line(
    cells: Matrix, strip: int, sums: Matrix, tail: int, contrast: Matrix, across: Matrix
) -> None:
    """Rectify a strip's fields both ways, and add each place to its two cells.

    The ``tail`` has the weights of a patch's mean and of 1, and the thresholds.
    """
    means, gains, zero = row(contrast, 0), row(contrast, 1), splat(_ZERO)
    at, other = cells.address + strip * _LINE, cells.columns // 2 * FLOAT_BYTES
    threshold, cell = load(tail + 2 * _LINE), _ZERO
    up = down = next_up = next_down = zero
    for x in range(across.rows):
        pair = row(across, x)
        if pair[0] != cell:  # No cell is passed over, since places are no fewer.
            store(at, up)
            store(at + other, down)
            up, down, next_up, next_down = next_up, next_down, zero, zero
            at, cell = at + cells.row_stride, pair[0]
        field = add_scaled(load(tail + _LINE), means[x], load(tail))
        field = add_scaled(field, gains[x], load(sums.address + x * _LINE))
        above = larger(minus(field, threshold), zero)
        under = larger(minus(minus(zero, threshold), field), zero)
        up, next_up = (
            add_scaled(up, pair[1], above),
            add_scaled(next_up, pair[2], above),
        )
        down = add_scaled(down, pair[1], under)
        next_down = add_scaled(next_down, pair[2], under)
    store(at, up)
    store(at + other, down)
    store(at + cells.row_stride, next_up)
    store(at + cells.row_stride + other, next_down)
