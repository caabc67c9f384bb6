"""The product of a CSR matrix and weights, in either precision."""

from collections.abc import Callable

from ..jit import inlined
from ..machine import Pointer, doubles, floats
from ..matrix import FLOAT_BYTES, Task, matrices
from ..vectors import PANEL, Vector, load_doubles, load_panel, prefetch_panel, store

# The weights seldom fit in a core's cache, so their rows are asked for this early.
_ENTRIES_AHEAD = 16


def floats_kernel(task: Task) -> None:
    _multiply(task, floats, load_panel)


def doubles_kernel(task: Task) -> None:
    _multiply(task, doubles, load_doubles)


@inlined
def _multiply(
    task: Task, numbers: Callable[[int], Pointer], load: Callable[[int], Vector]
) -> None:
    out, start, weights, indptr, indices, data = matrices(task.operands, 6)
    ends, columns = indptr.int_row(0), indices.int_row(0)
    values, width = numbers(data.address), PANEL * FLOAT_BYTES // out.column_stride
    rows = task.share(out.rows)
    last, whole = ends[rows.stop] - 1, out.columns - out.columns % width
    for left in range(0, whole, width):
        for i in rows:
            sums = load(start.at(i, left))
            for k in range(ends[i], ends[i + 1]):
                prefetch_panel(weights.at(columns[min(k + _ENTRIES_AHEAD, last)], left))
                sums += values[k] * load(weights.at(columns[k], left))
            store(out.at(i, left), sums)
    for i in rows if whole < out.columns else range(0):
        totals, initial = numbers(out.at(i, whole)), numbers(start.at(i, whole))
        for j in range(out.columns - whole):
            totals[j] = initial[j]
        for k in range(ends[i], ends[i + 1]):
            value, weight = values[k], numbers(weights.at(columns[k], whole))
            for j in range(out.columns - whole):
                totals[j] += value * weight[j]
