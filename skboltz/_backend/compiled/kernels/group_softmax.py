"""A softmax in each group of units.

Groups are short and ragged, so sixteen rows are turned on their side, one to a lane.
"""

import numpy as np

from ..functions import odds_of, uniforms
from ..jit import helper, inlined
from ..matrix import Matrix, Task, matrices, reserve
from ..vectors import LANES, LINE, Vector, larger, load, splat, store


def groups_kernel(task: Task) -> None:
    field, mean, sample, alike, back, edges = matrices(task.operands, 6)
    size, n_groups, edge = field.columns, edges.columns - 1, edges.int_row(0)
    chances, scratch = reserve(task.scratch, size, LANES, LANES)
    drawn, _ = reserve(scratch, size, LANES, LANES)
    rows = task.share(field.rows)
    for top in range(rows.start, rows.stop, LANES):
        n_rows = min(LANES, rows.stop - top)
        if n_rows < LANES:
            chances.clear()
        chances.fill_from(field.block(top, 0, n_rows, size).transposed())
        for group in range(n_groups):
            units = range(edge[group], edge[group + 1])
            _softmax(chances.address, units, back)
            if sample.address:
                noise = uniforms(top * n_groups + group, n_groups, task.key)
                goal = splat(alike.entry(0, group)) if alike.address else noise
                _choose(drawn.address, chances.address, units, goal)
        if sample.address:
            _write(sample.block(top, 0, n_rows, size), drawn, back)
        if mean.address:
            _write(mean.block(top, 0, n_rows, size), chances, back)


@inlined
def _softmax(lines: int, units: range, back: Matrix) -> None:
    """Turn each unit's field into the probability of its state."""
    steps, highest, total = back.int_row(0), splat(-np.inf), splat(0)
    for unit in units:
        address = lines + unit * LINE
        if steps[unit]:
            store(address, load(address) + load(address - steps[unit] * LINE))
        highest = larger(highest, load(address))
    for unit in units:
        odds = odds_of(load(lines + unit * LINE) - highest)
        store(lines + unit * LINE, odds)
        total += odds
    for unit in units:
        store(lines + unit * LINE, load(lines + unit * LINE) * (1 / total))


@inlined
def _choose(drawn: int, chances: int, units: range, goal: Vector) -> None:
    total, is_reached, last = splat(0), splat(1), units.stop - 1
    for unit in range(units.start, last):
        total += load(chances + unit * LINE)
        store(drawn + unit * LINE, is_reached - (total <= goal))
        is_reached = total <= goal
    store(drawn + last * LINE, is_reached)


@helper
def _write(out: Matrix, lines: Matrix, back: Matrix) -> None:
    """Add each state's value to its ancestors', and turn the rows upright."""
    steps = back.int_row(0)
    for unit in range(lines.rows - 1, 0, -1):
        if steps[unit]:
            address = lines.address + unit * LINE
            parent = address - steps[unit] * LINE
            store(parent, load(parent) + load(address))
    out.fill_from(lines.block(0, 0, lines.rows, out.rows).transposed())
