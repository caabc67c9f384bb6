"""The product of a CSR matrix and weights."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..jit import inlined
from ..machine import Pointer, doubles, floats, prefetch, words
from ..matrix import LINE, at, operand, share
from ..vectors import Vector, add_scaled, add_scaled_doubles, load, store

Number = TypeVar("Number", np.float32, float)

# The weights seldom fit in a core's cache, so their rows are asked for this early.
_ENTRIES_AHEAD = 16


def csr_matmul_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    _multiply(frame, task, n_tasks, floats, add_scaled)


def csr_matmul_doubles_kernel(
    frame: int, task: int, n_tasks: int, scratch: int
) -> None:
    _multiply(frame, task, n_tasks, doubles, add_scaled_doubles)


@inlined
def _multiply(
    frame: int,
    task: int,
    n_tasks: int,
    numbers: Callable[[int], Pointer[Number]],
    add: Callable[[Vector, Number, Vector], Vector],
) -> None:
    out, start, weights = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    ends, columns = words(operand(frame, 3).address), words(operand(frame, 4).address)
    values = numbers(operand(frame, 5).address)
    panel = 4 * LINE // out.column_stride
    top, bottom = share(out.rows, task, n_tasks)
    last, whole = ends[bottom] - 1, out.columns - out.columns % panel
    for left in range(0, whole, panel):
        for i in range(top, bottom):
            line = at(start, i, left)
            s0, s1 = load(line), load(line + LINE)
            s2, s3 = load(line + 2 * LINE), load(line + 3 * LINE)
            for k in range(ends[i], ends[i + 1]):
                ahead = at(weights, columns[min(k + _ENTRIES_AHEAD, last)], left)
                for j in range(4):
                    prefetch(ahead + j * LINE)
                line = at(weights, columns[k], left)
                s0 = add(s0, values[k], load(line))
                s1 = add(s1, values[k], load(line + LINE))
                s2 = add(s2, values[k], load(line + 2 * LINE))
                s3 = add(s3, values[k], load(line + 3 * LINE))
            line = at(out, i, left)
            store(line, s0)
            store(line + LINE, s1)
            store(line + 2 * LINE, s2)
            store(line + 3 * LINE, s3)
    for i in range(top, bottom if whole < out.columns else top):
        sums, initial = numbers(at(out, i, whole)), numbers(at(start, i, whole))
        for j in range(out.columns - whole):
            sums[j] = initial[j]
        for k in range(ends[i], ends[i + 1]):
            value, weight = values[k], numbers(at(weights, columns[k], whole))
            for j in range(out.columns - whole):
                sums[j] += value * weight[j]
