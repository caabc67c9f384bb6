"""A softmax in each group of units.

Groups are short and ragged, so sixteen rows are turned on their side, one to a lane.
"""

import numpy as np

from ..functions import exp32
from ..jit import helper
from ..machine import floats, words
from ..matrix import (
    FLOAT_BYTES,
    KEY,
    Matrix,
    block,
    operand,
    pack,
    reserve,
    row,
    share,
    transposed,
)
from ..vectors import (
    LANES,
    at_most,
    larger,
    load,
    minus,
    over,
    plus,
    splat,
    store,
    times,
)
from .elementwise import clamp, noise_at

_LINE = LANES * FLOAT_BYTES
_ZERO, _ONE = np.float32(0), np.float32(1)


def groups_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    field, mean, sample = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    back, edges, alike = operand(frame, 3), operand(frame, 4), operand(frame, 5)
    size, n_groups, key = field.columns, edges.columns - 1, words(frame)[KEY]
    chances, scratch = reserve(scratch, size, LANES, LANES)
    drawn, scratch = reserve(scratch, size, LANES, LANES)
    noise, scratch = reserve(scratch, n_groups, LANES, LANES)
    top, bottom = share(field.rows, task, n_tasks)
    for first in range(top, bottom, LANES):
        n_rows = min(LANES, bottom - first)
        if n_rows < LANES:
            for unit in range(size):
                store(chances.address + unit * _LINE, splat(_ZERO))
        pack(chances, transposed(block(field, first, 0, n_rows, size)))
        _softmax(chances, back, edges)
        if sample.address != 0:
            values = floats(noise.address)
            for j in range(n_groups * LANES):
                values[j] = noise_at((first + j % LANES) * n_groups + j // LANES, key)
            for group in range(alike.columns):
                store(noise.address + group * _LINE, splat(row(alike, 0)[group]))
            _choose(drawn, chances, noise, edges)
            _write(block(sample, first, 0, n_rows, size), drawn, back)
        if mean.address != 0:
            _write(block(mean, first, 0, n_rows, size), chances, back)


def draw_groups_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, probability, edges = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    n_groups, edge, key = edges.columns - 1, words(edges.address), words(frame)[KEY]
    top, bottom = share(out.rows, task, n_tasks)
    for i in range(top, bottom):
        states, chance = row(out, i), row(probability, i)[0]
        for group in range(n_groups):
            state = _ONE if noise_at(i * n_groups + group, key) < chance else _ZERO
            for unit in range(edge[group], edge[group + 1]):
                states[unit] = state


def scratch_size(n_units: int) -> int:
    return 3 * n_units * LANES


@helper
def _softmax(lines: Matrix, back: Matrix, edges: Matrix) -> None:
    """Turn each unit's field into the probability of its state."""
    steps, edge = words(back.address), words(edges.address)
    for group in range(edges.columns - 1):
        start = lines.address + edge[group] * _LINE
        highest = load(start)
        for unit in range(edge[group] + 1, edge[group + 1]):
            at = lines.address + unit * _LINE
            if steps[unit] != 0:
                store(at, plus(load(at), load(at - steps[unit] * _LINE)))
            highest = larger(highest, load(at))
        for at in range(start, lines.address + edge[group + 1] * _LINE, _LINE):
            store(at, minus(load(at), highest))
    values = floats(lines.address)
    for j in range(lines.rows * LANES):
        values[j] = exp32(clamp(values[j]))
    for group in range(edges.columns - 1):
        start = lines.address + edge[group] * _LINE
        stop, total = lines.address + edge[group + 1] * _LINE, splat(_ZERO)
        for at in range(start, stop, _LINE):
            total = plus(total, load(at))
        scale = over(splat(_ONE), total)
        for at in range(start, stop, _LINE):
            store(at, times(load(at), scale))


@helper
def _choose(drawn: Matrix, chances: Matrix, noise: Matrix, edges: Matrix) -> None:
    edge = words(edges.address)
    for group in range(noise.rows):
        goal, last = load(noise.address + group * _LINE), edge[group + 1] - 1
        total, is_reached = splat(_ZERO), splat(_ONE)
        for unit in range(edge[group], last):
            total = plus(total, load(chances.address + unit * _LINE))
            is_passed = at_most(total, goal)
            store(drawn.address + unit * _LINE, minus(is_reached, is_passed))
            is_reached = is_passed
        store(drawn.address + last * _LINE, is_reached)


@helper
def _write(out: Matrix, lines: Matrix, back: Matrix) -> None:
    """Add each state's value to its ancestors', and turn the rows upright."""
    steps = words(back.address)
    for unit in range(lines.rows - 1, 0, -1):
        if steps[unit] != 0:
            at = lines.address + unit * _LINE
            parent = at - steps[unit] * _LINE
            store(parent, plus(load(parent), load(at)))
    pack(out, transposed(block(lines, 0, 0, lines.rows, out.rows)))
