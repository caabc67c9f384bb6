"""The optimiser's step, fused with the gradient: one pass over the weights."""

import numpy as np

from ...arrays import ADAM_EPSILON
from ..jit import helper, inlined
from ..machine import floats, prefetch
from ..matrix import (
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
)
from ..vectors import (
    LANES,
    Vector,
    add_product,
    add_scaled,
    load,
    plus,
    splat,
    store,
    sum_of,
    times,
)
from .products import multiply
from .quantization import ENTRY, FIRST_ENTRY, TILE, TILE_SCRATCH, place, quantize_tile
from .quantized_products import Lists, list_columns, sum_lists, sum_row

# Rows of weights in one task. Fixed, so that sums do not depend on the thread count.
BAND = TILE

_WEIGHTS, _BELOW, _ABOVE, _RATE, _SETTINGS, _VELOCITY, _POWER = range(7)
_LOWER_OFFSET, _LOWER_BIAS, _UPPER_OFFSET, _UPPER_SHIFTS = range(7, 11)
# The last two are the tables of a quantized step, and otherwise the running average.
_UP, _DOWN = _AVERAGE, _SHARE = range(11, 13)

_ZERO = np.float32(0)
_EPSILON = np.float32(ADAM_EPSILON)
# Running sums that fade would become denormal, which is slow on some processors.
_NEGLIGIBLE = np.float32(1e-30)


def ascend_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    """A task is a band of one member's weights."""
    weights, below = operand(frame, _WEIGHTS), operand(frame, _BELOW)
    count = weights.rows // below.rows
    n_bands, depth = n_tasks // count, below.columns // count
    member, first = task // n_bands, task % n_bands * BAND
    band = block(below, first, member * depth, BAND, depth)
    above = block(operand(frame, _ABOVE), member * depth, 0, depth, weights.columns)
    gradient, scratch = _begin(frame, task, band.rows, scratch)
    multiply(gradient, band, above, block(above, 0, 0, 0, 0), scratch)
    top = member * below.rows + first
    _step(frame, task, top, gradient, 0)
    average, share = operand(frame, _AVERAGE), row(operand(frame, _SHARE), 0)[0]
    for i in range(top, top + band.rows if average.address != 0 else top):
        means, values = row(average, i), row(weights, i)
        for j in range(weights.columns):
            means[j] += share * (values[j] - means[j])


def quantized_ascend_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    """Also round the new weights into their tables, while they are in the cache."""
    tiles, scratch = reserve(scratch, 1, TILE_SCRATCH, TILE_SCRATCH)
    below = operand(frame, _BELOW)
    band = block(below, task * BAND, 0, BAND, below.columns)
    gradient, scratch = _begin(frame, task, band.rows, scratch)
    table, lists = operand(frame, _ABOVE), list_columns(band, scratch)
    n_panels = gradient.columns // PANEL if _is_usual(frame) else 0
    _step_in_registers(frame, task, band, lists, n_panels, gradient.address, tiles)
    rest = block(gradient, 0, n_panels * PANEL, BAND, gradient.columns)
    if rest.columns:
        table = block(table, n_panels, 0, table.rows, table.columns)
        sum_lists(rest, band, table, block(rest, 0, 0, 0, 0), lists)
        _step(frame, task, task * BAND, rest, n_panels * PANEL)
        _quantize(frame, task, n_panels * PANEL, gradient.columns, tiles)


@helper
def _quantize(frame: int, task: int, first: int, last: int, tiles: Matrix) -> None:
    up, down = operand(frame, _UP), operand(frame, _DOWN)
    for left in range(first, last, TILE):
        quantize_tile(
            up, down, operand(frame, _WEIGHTS), task * BAND, left, tiles.address
        )


@helper
def _begin(frame: int, task: int, n_rows: int, scratch: int) -> tuple[Matrix, int]:
    """Get room for a task's gradient, and the rest of ``scratch``."""
    size = operand(frame, _WEIGHTS).columns
    clear(block(operand(frame, _UPPER_SHIFTS), task, 0, 1, size))
    return reserve(scratch, n_rows, size, padded(size))


@helper
def _is_usual(frame: int) -> bool:
    """Say whether the step is the centred gradient times the rate, and no more."""
    setting = row(operand(frame, _SETTINGS), 0)
    has_sums = operand(frame, _VELOCITY).address or operand(frame, _POWER).address
    is_plain = not (has_sums or setting[0] != 0 or setting[1] != 0)
    return is_plain and operand(frame, _LOWER_BIAS).address != 0


@helper
def _step_in_registers(
    frame: int,
    task: int,
    band: Matrix,
    lists: Lists,
    n_panels: int,
    scratch: int,
    tiles: Matrix,
) -> None:
    """Take the usual step in whole panels, with a gradient that is never stored."""
    weights, table, top = operand(frame, _WEIGHTS), operand(frame, _ABOVE), task * BAND
    rate = splat(row(operand(frame, _RATE), 0)[0])
    own_means = cells(operand(frame, _LOWER_OFFSET), 0, top)
    for panel in range(n_panels):
        left, steps = panel * PANEL, at(table, panel, 0)
        means = at(operand(frame, _UPPER_OFFSET), 0, left)
        shifts = at(operand(frame, _UPPER_SHIFTS), task, left)
        r0, r1 = times(load(steps), rate), times(load(steps + LINE), rate)
        r2 = times(load(steps + 2 * LINE), rate)
        r3 = times(load(steps + 3 * LINE), rate)
        t0 = t1 = t2 = t3 = splat(_ZERO)
        up = place(operand(frame, _UP), top, left)
        down = place(operand(frame, _DOWN), left, top)
        for i in range(band.rows):
            target, mean = at(weights, top + i, left), -own_means[i]
            for j in range(0, 4 * LINE, LINE):
                prefetch(target + 4 * LINE + j)
            for j in range(2):
                prefetch(up + i * ENTRY + j * LINE)
                prefetch(down + (j * TILE + i) * ENTRY)
            s0, s1, s2, s3 = sum_row(steps + FIRST_ENTRY, band, i, lists)
            s0, s1, s2, s3 = times(s0, r0), times(s1, r1), times(s2, r2), times(s3, r3)
            t0, t1 = add_scaled(t0, mean, s0), add_scaled(t1, mean, s1)
            t2, t3 = add_scaled(t2, mean, s2), add_scaled(t3, mean, s3)
            total = load(scratch + i * LINE) if panel else splat(_ZERO)
            total = _move(target, means, 0, s0, total)
            total = _move(target, means, LINE, s1, total)
            total = _move(target, means, 2 * LINE, s2, total)
            total = _move(target, means, 3 * LINE, s3, total)
            store(scratch + i * LINE, total)
        store(shifts, t0)
        store(shifts + LINE, t1)
        store(shifts + 2 * LINE, t2)
        store(shifts + 3 * LINE, t3)
        _quantize(frame, task, left, left + PANEL, tiles)
    for i in range(band.rows if n_panels else 0):
        row(operand(frame, _LOWER_BIAS), 0)[top + i] -= sum_of(load(scratch + i * LINE))


@helper
def _step(frame: int, task: int, top: int, gradient: Matrix, left: int) -> None:
    """Step the task's weights, whose corner is at ``top`` and ``left``."""
    weights, size = operand(frame, _WEIGHTS), gradient.columns
    rate, setting = row(operand(frame, _RATE), 0)[0], row(operand(frame, _SETTINGS), 0)
    l1, l2 = setting[0], setting[1]
    velocity_memory, power_memory = setting[2], setting[3]
    velocity, power = operand(frame, _VELOCITY), operand(frame, _POWER)
    lower_offset = operand(frame, _LOWER_OFFSET)
    lower_bias = operand(frame, _LOWER_BIAS)
    means = at(operand(frame, _UPPER_OFFSET), 0, left)
    shifts = at(operand(frame, _UPPER_SHIFTS), task, left)

    for i in range(top, top + gradient.rows):
        step, weight = row(gradient, i - top), cells(weights, i, left)
        if l1 != 0 or l2 != 0:
            for j in range(size):
                pull = l1 if weight[j] > 0 else -l1 if weight[j] < 0 else _ZERO
                step[j] -= l2 * weight[j] + pull
        if power.address != 0:
            squares = cells(power, i, left)
            for j in range(size):
                squares[j] = _flush(power_memory * squares[j] + step[j] * step[j])
        if velocity.address != 0:
            sums = cells(velocity, i, left)
            for j in range(size):
                sums[j] = step[j] = _flush(velocity_memory * sums[j] + step[j])
        if power.address != 0:
            squares = cells(power, i, left)
            for j in range(size):
                step[j] /= np.sqrt(squares[j]) + _EPSILON
        if lower_bias.address == 0:
            for j in range(size):
                weight[j] += rate * step[j]
            continue
        own_mean, total = row(lower_offset, 0)[i], splat(_ZERO)
        for j in range(0, size // LANES * LINE, LINE):
            changes = times(load(at(gradient, i - top, 0) + j), splat(rate))
            total = _move(at(weights, i, left), means, j, changes, total)
            store(shifts + j, add_scaled(load(shifts + j), -own_mean, changes))
        own_shift = sum_of(total)
        for j in range(size - size % LANES, size):
            change = rate * step[j]
            weight[j] += change
            floats(shifts)[j] -= own_mean * change
            own_shift += floats(means)[j] * change
        row(lower_bias, 0)[i] -= own_shift


@inlined
def _move(
    weights: int, means: int, offset: int, changes: Vector, total: Vector
) -> Vector:
    """Change some weights, and add to the shift of their own unit."""
    store(weights + offset, plus(load(weights + offset), changes))
    return add_product(total, load(means + offset), changes)


@helper
def _flush(value: np.float32) -> np.float32:
    return _ZERO if abs(value) < _NEGLIGIBLE else value
