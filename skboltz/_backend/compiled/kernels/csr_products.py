"""The product of a CSR matrix and weights."""

from ..machine import floats, prefetch, words
from ..matrix import LINE, PANEL, at, cells, operand, share
from ..vectors import add_scaled, load, store

# The weights seldom fit in a core's cache, so their rows are asked for this early.
_ENTRIES_AHEAD = 16


def csr_matmul_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, start, weights = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    ends, columns = words(operand(frame, 3).address), words(operand(frame, 4).address)
    values = floats(operand(frame, 5).address)
    top, bottom = share(out.rows, task, n_tasks)
    last, whole = ends[bottom] - 1, out.columns - out.columns % PANEL
    for left in range(0, whole, PANEL):
        for i in range(top, bottom):
            line = at(start, i, left)
            s0, s1 = load(line), load(line + LINE)
            s2, s3 = load(line + 2 * LINE), load(line + 3 * LINE)
            for k in range(ends[i], ends[i + 1]):
                ahead = at(weights, columns[min(k + _ENTRIES_AHEAD, last)], left)
                for j in range(4):
                    prefetch(ahead + j * LINE)
                line = at(weights, columns[k], left)
                s0 = add_scaled(s0, values[k], load(line))
                s1 = add_scaled(s1, values[k], load(line + LINE))
                s2 = add_scaled(s2, values[k], load(line + 2 * LINE))
                s3 = add_scaled(s3, values[k], load(line + 3 * LINE))
            line = at(out, i, left)
            store(line, s0)
            store(line + LINE, s1)
            store(line + 2 * LINE, s2)
            store(line + 3 * LINE, s3)
    for i in range(top, bottom if whole < out.columns else top):
        sums, initial = cells(out, i, whole), cells(start, i, whole)
        for j in range(out.columns - whole):
            sums[j] = initial[j]
        for k in range(ends[i], ends[i + 1]):
            value, weight = values[k], cells(weights, columns[k], whole)
            for j in range(out.columns - whole):
                sums[j] += value * weight[j]
