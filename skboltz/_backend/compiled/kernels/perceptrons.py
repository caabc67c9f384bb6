"""Kernels for a stack of perceptrons, whose members' matrices lie one below another."""

from ..functions import sigmoid, uniforms
from ..machine import integers
from ..matrix import FLOAT_BYTES, Matrix, Task, matrices, reserve, share
from ..vectors import LANES, splat
from .products import multiply


def matmul_each_kernel(task: Task) -> None:
    out, add, a, b = matrices(task.operands, 4)
    count, is_transposed = integers(task.settings, 2)
    n_parts, n_rows, size = task.n_tasks // count, out.rows // count, b.rows // count
    member, part = divmod(task.number, n_parts)
    first, last = share(n_rows, part, n_parts)
    top, rows = member * n_rows + first, last - first
    start = add.block(top, 0, rows, out.columns)
    if add.rows == count:
        start = Matrix(add.at(member, 0), rows, out.columns, 0, FLOAT_BYTES)
    left = a.band(top, rows)
    right = b.band(member * size, size)
    right = right.transposed() if is_transposed else right
    multiply(out.band(top, rows), left, right, start, task.scratch)


def take_columns_kernel(task: Task) -> None:
    out, source, picks = matrices(task.operands, 3)
    columns, rows = picks.int_row(task.number), task.share(out.rows)
    skipped = rows.start - rows.start % source.rows
    for i in rows:
        target, values = out.row(i), source.row(i - skipped)
        for j in range(out.columns):
            target[j] = values[columns[j]]


def gate_kernel(task: Task) -> None:
    out, source, gates, owners = matrices(task.operands, 4)
    factors, _ = reserve(task.scratch, 1, out.columns, out.columns)
    for j in range(out.columns):
        factors.row(0)[j] = gates.row(task.number)[owners.int_row(task.number)[j]]
    for i in task.share(out.rows):
        for j in range(0, out.columns, LANES):
            out.write(i, j, source.read(i, j) * factors.read(0, j))


def sum_by_gate_kernel(task: Task) -> None:
    a, b, out, owners = matrices(task.operands, 4)
    sums, _ = reserve(task.scratch, 1, a.columns, a.columns)
    sums.clear()
    for i in task.share(a.rows):
        for j in range(0, a.columns, LANES):
            sums.write(0, j, sums.read(0, j) + a.read(i, j) * b.read(i, j))
    out.band(task.number, 1).clear()
    for j in range(a.columns):
        out.row(task.number)[owners.int_row(task.number)[j]] += sums.entry(0, j)


def activate_hidden_kernel(task: Task) -> None:
    field, slopes, rectifying, keeping = matrices(task.operands, 4)
    rectifies, keep = rectifying.entry(0, 0), keeping.entry(0, 0)
    rows, lines = task.portion(field)
    for i in rows:
        for j in lines:
            fields = field.read(i, j)
            means, kept = sigmoid(fields), splat(1)
            values = fields * means if rectifies else means
            if keep < 1:
                noise = uniforms(i * field.columns + j, 1, task.key)
                kept = (noise < keep) * (kept / keep)
            field.write(i, j, values * kept)
            slopes.write(i, j, (rectifies * means + values * (1 - means)) * kept)
