"""A softmax over each row: its means, draws from it, and its gradient."""

import math

import numpy as np

from ..functions import noise_at, odds_of
from ..jit import inlined
from ..machine import floats, integers
from ..matrix import FLOAT_BYTES, Matrix, Task, matrices, padded
from ..vectors import (
    LANES,
    LINE,
    larger,
    largest_of,
    load,
    load_first,
    splat,
    store,
    sum_of,
)


def softmax_kernel(task: Task) -> None:
    field, mean, sample, logs = matrices(task.operands, 4)
    (n_draws,), size = integers(task.settings, 1), field.columns
    # A draw finds a line by bisection among the sums before each, and walks along it.
    odds, sums = floats(task.scratch), floats(task.scratch + FLOAT_BYTES * padded(size))
    for i in task.share(field.rows):
        highest, total = _exponentiate(task.scratch, field, i), np.float32(0)
        for j in range(0, size, LANES):
            sums[j // LANES] = total
            total += sum_of(load(task.scratch + FLOAT_BYTES * j))
        if logs.address:
            logs.row(i)[0] = highest + math.log(total)
        for j in range(0, size, LANES):
            mean.write(i, j, load(task.scratch + FLOAT_BYTES * j) * n_draws / total)
            sample.write(i, j, splat(0))
        for draw in range(n_draws if sample.address else 0):
            goal = total * noise_at(i * n_draws + draw, task.key)
            line, span = 0, -(-size // LANES)
            while span > 1:
                half = span // 2
                line += half if sums[line + half] <= goal else 0
                span -= half
            unit, reached = line * LANES, sums[line]
            for j in range(unit, min(unit + LANES, size) - 1):
                reached += odds[j]
                unit += int(reached <= goal)
            sample.row(i)[unit] += 1


def softmax_error_kernel(task: Task) -> None:
    field, totals, states, shares = matrices(task.operands, 4)
    for i in task.share(field.rows):
        highest, sums = _exponentiate(task.scratch, field, i), splat(0)
        for j in range(0, field.columns, LANES):
            sums += load(task.scratch + FLOAT_BYTES * j)
        values, state, total = field.row(i), int(states.entry(i, 0)), sum_of(sums)
        weight = shares.entry(i, 0) if 0 <= state < field.columns else np.float32(0)
        if totals.address and weight:
            totals.row(i)[0] += weight * (values[state] - highest - math.log(total))
        for j in range(0, field.columns, LANES):
            field.write(i, j, -weight / total * load(task.scratch + FLOAT_BYTES * j))
        if weight:
            values[state] += weight


@inlined
def _exponentiate(odds: int, field: Matrix, i: int) -> float:
    """Return a row's highest field, and store the odds against it in whole lines."""
    lanes = never = splat(-np.inf)
    for j in range(0, field.columns, LANES):
        start, count = field.at(i, j), field.columns - j
        values = load(start) if count >= LANES else load_first(start, count, never)
        store(odds + FLOAT_BYTES * j, values)
        lanes = larger(lanes, values)
    highest = largest_of(lanes)
    for address in range(odds, odds + FLOAT_BYTES * field.columns, LINE):
        store(address, odds_of(load(address) - highest))
    return highest
