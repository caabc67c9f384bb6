"""The optimiser's step, fused with the gradient: one pass over the weights."""

import math
from typing import NamedTuple

from ...arrays import ADAM_EPSILON
from ..jit import helper, inlined
from ..machine import prefetch
from ..matrix import ABSENT, Matrix, Task, matrices, padded, reserve
from ..vectors import (
    LANES,
    LINE,
    PANEL,
    Vector,
    lines_of,
    load,
    load_panel,
    prefetch_panel,
    splat,
    splat_panel,
    store,
    sum_of,
)
from .products import multiply
from .quantization import ENTRY, FIRST_ENTRY, TILE, TILE_SCRATCH, place, quantize_tile
from .quantized_products import Lists, list_columns, sum_lists, sum_row

# Rows of weights in one task. Fixed, so that sums do not depend on the thread count.
BAND = TILE
# Running sums that fade would become denormal, which is slow on some processors.
_NEGLIGIBLE = 1e-30


class _Operands(NamedTuple):
    """Those of `Backend.ascend`, with ``below`` transposed."""

    weights: Matrix
    below: Matrix
    above: Matrix
    rate: Matrix
    # The two decays, and the memories of the two running sums.
    rule: Matrix
    velocity: Matrix
    power: Matrix
    average: Matrix
    share: Matrix
    lower_offset: Matrix
    lower_bias: Matrix
    upper_offset: Matrix
    # All tasks move the upper bias, so each leaves its part in a padded row here.
    upper_shifts: Matrix
    # The tables of a quantized step.
    up: Matrix
    down: Matrix


@inlined
def _operands(task: Task) -> _Operands:
    return _Operands(*matrices(task.operands, 15))


def ascend_kernel(task: Task) -> None:
    """A task is a band of one member's weights."""
    weights, below, above = matrices(task.operands, 3)
    count, size = weights.rows // below.rows, weights.columns
    n_bands, depth = task.n_tasks // count, below.columns // count
    member, first = task.number // n_bands, task.number % n_bands * BAND
    band = below.block(first, member * depth, BAND, depth)
    above = above.block(member * depth, 0, depth, size)
    gradient, scratch = reserve(task.scratch, band.rows, size, padded(size))
    multiply(gradient, band, above, ABSENT, scratch)
    _step(task, gradient, member * below.rows + first, 0)


def quantized_ascend_kernel(task: Task) -> None:
    """Also round the new weights into their tables, while they are in the cache."""
    weights, below, table = matrices(task.operands, 3)
    top, size = task.number * BAND, weights.columns
    band = below.band(top, BAND)
    _, scratch = reserve(task.scratch, 1, TILE_SCRATCH, TILE_SCRATCH)
    gradient, scratch = reserve(scratch, band.rows, size, padded(size))
    lists = list_columns(band, scratch)
    is_usual = _is_plain(task) and _operands(task).lower_bias.address != 0
    done = size - size % PANEL if is_usual else 0
    if done:
        _step_in_registers(task, band, lists, done, gradient.address)
    if done < size:
        rest = gradient.block(0, done, BAND, size)
        sum_lists(rest, band, table, done, ABSENT, lists)
        _step(task, rest, top, done)
        _quantize(task, done, size)


@helper
def _quantize(task: Task, first: int, last: int) -> None:
    given, top = _operands(task), task.number * BAND
    for left in range(first, last, TILE):
        quantize_tile(given.up, given.down, given.weights, top, left, task.scratch)


@helper
def _is_plain(task: Task) -> bool:
    """Say whether the step is the gradient times the rate, and no more."""
    given = _operands(task)
    has_sums = given.velocity.address or given.power.address or given.average.address
    return not (has_sums or given.rule.entry(0, 0) or given.rule.entry(0, 1))


@helper
def _step_in_registers(
    task: Task, band: Matrix, lists: Lists, size: int, totals: int
) -> None:
    """Take the usual step in whole panels, with a gradient that is never stored."""
    given, top = _operands(task), task.number * BAND
    for left in range(0, size, PANEL):
        steps = given.above.at(left // PANEL, 0)
        rates, shifts = load_panel(steps) * given.rate.entry(0, 0), splat_panel(0)
        up, down = place(given.up, top, left), place(given.down, left, top)
        for i in range(band.rows):
            target = given.weights.at(top + i, left)
            prefetch_panel(given.weights.at(top + i, left + PANEL))
            for j in range(2):
                prefetch(up + i * ENTRY + j * LINE)
                prefetch(down + (j * TILE + i) * ENTRY)
            changes = sum_row(steps + FIRST_ENTRY, band, i, lists) * rates
            store(target, load_panel(target) + changes)
            shifts -= given.lower_offset.entry(0, top + i) * changes
            total = load(totals + i * LINE) if left else splat(0)
            for line in lines_of(load_panel(given.upper_offset.at(0, left)) * changes):
                total += line
            store(totals + i * LINE, total)
        store(given.upper_shifts.at(task.number, left), shifts)
        _quantize(task, left, left + PANEL)
    for i in range(band.rows):
        given.lower_bias.row(0)[top + i] -= sum_of(load(totals + i * LINE))


@helper
def _step(task: Task, gradient: Matrix, top: int, left: int) -> None:
    """Step the task's weights, whose corner is at ``top`` and ``left``."""
    given = _operands(task)
    size, rate = gradient.columns, given.rate.entry(0, 0)
    weights = given.weights.block(top, left, BAND, size)
    shifts = given.upper_shifts.block(task.number, left, 1, size)
    means = given.upper_offset.block(0, left, 1, size)
    average, share = given.average.block(top, left, BAND, size), given.share.entry(0, 0)
    shifts.clear()
    is_plain = _is_plain(task)
    for i in range(gradient.rows):
        if not is_plain:
            _apply_rule(given, gradient.band(i, 1), top + i, left)
        if given.lower_bias.address:
            own_mean, total = given.lower_offset.entry(0, top + i), splat(0)
            for j in range(0, size, LANES):
                change = rate * gradient.read(i, j)
                weights.write(i, j, weights.read(i, j) + change)
                store(shifts.at(0, j), load(shifts.at(0, j)) - own_mean * change)
                total += means.read(0, j) * change
            given.lower_bias.row(0)[top + i] -= sum_of(total)
        else:
            for j in range(0, size, LANES):
                weights.write(i, j, weights.read(i, j) + rate * gradient.read(i, j))
        for j in range(0, average.columns, LANES):
            old = average.read(i, j)
            average.write(i, j, old + share * (weights.read(i, j) - old))


@inlined
def _apply_rule(given: _Operands, gradient: Matrix, i: int, left: int) -> None:
    """Turn a row of the gradient into the step, but for the rate."""
    velocity, power, rule = given.velocity, given.power, given.rule.row(0)
    l1, l2, velocity_memory, power_memory = rule[0], rule[1], rule[2], rule[3]
    for j in range(left, left + gradient.columns, LANES):
        step, values = gradient.read(0, j - left), given.weights.read(i, j)
        step -= l2 * values + l1 * ((values > 0) - (values < 0))
        squares = step * step
        if velocity.address:
            step = _flushed(velocity_memory * velocity.read(i, j) + step)
            velocity.write(i, j, step)
        if power.address:
            squares = _flushed(power_memory * power.read(i, j) + squares)
            power.write(i, j, squares)
            step = step / (math.sqrt(squares) + ADAM_EPSILON)
        gradient.write(0, j - left, step)


@inlined
def _flushed(values: Vector) -> Vector:
    return values * (abs(values) > _NEGLIGIBLE)
