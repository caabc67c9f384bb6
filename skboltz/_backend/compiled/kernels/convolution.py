"""Filters, their activation and pooling in one pass, a row of patches at a time.

The filters come in *strips* of `LANES`, one below the other. With AVX2, a strip's sums
for six patches fill the registers.
"""

import numpy as np

from ...windows import Windows
from ..jit import helper
from ..machine import floats, integers
from ..matrix import FLOAT_BYTES, Matrix, Task, matrices, padded, reserve
from ..vectors import LANES, LINE, larger, load, splat, store, sum_of

_TILE = 6
# With a variance under this share of the floor, a patch is flat.
_FLAT = np.float32(1e-4)


def pool_kernel(task: Task) -> None:
    out, images, strips, offsets, down, across, floor = matrices(task.operands, 7)
    sizes = integers(task.settings, 7)
    width, n_channels, high, wide, n_down, n_across, n_filters = sizes
    depth, n_cells = offsets.columns + 3, n_down * n_across
    # A cell has all filters with one sign, and then with the other.
    n_signs, size = out.columns // (n_cells * n_filters), strips.rows // depth * LANES
    totals, scratch = reserve(task.scratch, n_cells + n_across, 2 * size, 2 * size)
    cells, scratch = reserve(scratch, n_across + 1, 2 * size, 2 * size)
    contrast, scratch = reserve(scratch, 2, across.rows, padded(across.rows))
    span = width * n_channels
    for image in task.share(images.rows):
        totals.clear()
        for y in range(down.rows):
            pixels, _ = reserve(images.at(image, y * span), high, span, span)
            _measure(contrast, pixels, n_channels, wide * n_channels, floor.entry(0, 0))
            for strip in range(size // LANES):
                weights = strips.at(strip * depth, 0)
                _filter(scratch, pixels, n_channels, weights, offsets, contrast)
                tail = weights + offsets.columns * LINE
                _pool(cells, strip, scratch, tail, contrast, across)
            pair, values = down.row(y), cells.row(0)
            for k in range(2):
                total, weight = totals.row((int(pair[0]) + k) * n_across), pair[1 + k]
                for j in range(n_across * cells.columns):
                    total[j] += weight * values[j]
        for part in range(n_cells * n_signs):
            roots = floats(out.at(image, part * n_filters))
            means = floats(totals.at(part // n_signs, part % n_signs * size))
            for j in range(n_filters):
                roots[j] = np.sqrt(means[j])


def scratch_size(windows: Windows, n_filters: int) -> int:
    (high, wide), n_places = windows.grid, windows.places[1]
    pooled = ((high + 2) * wide + 1) * 2 * n_filters
    return pooled + 2 * padded(n_places) + (n_places + _TILE) * LANES


@helper
def _measure(
    contrast: Matrix, pixels: Matrix, step: int, size: int, floor: float
) -> None:
    """Find each patch's mean, and the gain that normalises it, or 0 if it is flat."""
    one, count = np.float32(1), np.float32(pixels.rows * size)
    for x in range(contrast.columns):
        patch = pixels.block(0, x * step, pixels.rows, size)
        sums = squares = splat(0)
        for i in range(patch.rows):
            for j in range(0, patch.columns, LANES):
                values = patch.read(i, j)
                sums, squares = sums + values, squares + values * values
        contrast.row(0)[x] = mean = sum_of(sums) / count
        variance = sum_of(squares) / count - mean * mean
        gain = one / np.sqrt(variance + floor)
        contrast.row(1)[x] = gain if variance > _FLAT * floor else 0


@helper
def _filter(
    sums: int, pixels: Matrix, step: int, strip: int, offsets: Matrix, contrast: Matrix
) -> None:
    """Multiply each patch by a strip, which has a line for each of its values."""
    last, gains = contrast.columns - 1, contrast.row(1)
    for x0 in range(0, contrast.columns, _TILE):
        x1, x2, x3 = min(x0 + 1, last), min(x0 + 2, last), min(x0 + 3, last)
        x4, x5 = min(x0 + 4, last), min(x0 + 5, last)
        p0, p1 = floats(pixels.at(0, x0 * step)), floats(pixels.at(0, x1 * step))
        p2, p3 = floats(pixels.at(0, x2 * step)), floats(pixels.at(0, x3 * step))
        p4, p5 = floats(pixels.at(0, x4 * step)), floats(pixels.at(0, x5 * step))
        s0 = s1 = s2 = s3 = s4 = s5 = splat(0)
        if gains[x0] + gains[x1] + gains[x2] + gains[x3] + gains[x4] + gains[x5] != 0:
            for k in range(offsets.columns):
                j, line = offsets.int_row(0)[k], load(strip + k * LINE)
                s0, s1, s2 = s0 + p0[j] * line, s1 + p1[j] * line, s2 + p2[j] * line
                s3, s4, s5 = s3 + p3[j] * line, s4 + p4[j] * line, s5 + p5[j] * line
        for x, fields in enumerate((s0, s1, s2, s3, s4, s5), x0):
            store(sums + x * LINE, fields)


@helper
def _pool(
    cells: Matrix, strip: int, sums: int, tail: int, contrast: Matrix, across: Matrix
) -> None:
    """Rectify a strip's fields both ways, and add each place to its two cells.

    The ``tail`` has the weights of a patch's mean and of 1, and the thresholds.
    """
    means, gains, threshold = contrast.row(0), contrast.row(1), load(tail + 2 * LINE)
    target, other = cells.at(0, strip * LANES), cells.columns // 2 * FLOAT_BYTES
    up = down = next_up = next_down = splat(0)
    cell = np.float32(0)
    for x in range(across.rows):
        pair = across.row(x)
        if pair[0] != cell:  # No cell is passed over, since places are no fewer.
            store(target, up)
            store(target + other, down)
            up, down, next_up, next_down = next_up, next_down, splat(0), splat(0)
            target, cell = target + cells.row_stride, pair[0]
        field = load(tail + LINE) + means[x] * load(tail)
        field += gains[x] * load(sums + x * LINE)
        above, under = larger(field - threshold, 0), larger(0 - threshold - field, 0)
        up, next_up = up + pair[1] * above, next_up + pair[2] * above
        down, next_down = down + pair[1] * under, next_down + pair[2] * under
    store(target, up)
    store(target + other, down)
    store(target + cells.row_stride, next_up)
    store(target + cells.row_stride + other, next_down)
