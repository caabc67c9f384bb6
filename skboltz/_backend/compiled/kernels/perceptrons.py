"""Kernels for a stack of perceptrons, whose members' matrices lie one below another."""

import math

import numpy as np

from ..functions import exps
from ..machine import floats, words
from ..matrix import (
    FLOAT_BYTES,
    KEY,
    LINE,
    Matrix,
    at,
    block,
    copy_row,
    operand,
    portion,
    row,
    share,
    transposed,
)
from ..vectors import (
    LANES,
    add_scaled,
    larger,
    largest_of,
    load,
    minus,
    plus,
    splat,
    store,
    sum_of,
    times,
)
from .elementwise import draws, noise_at, probabilities, probability_of
from .products import BAND, multiply

_ZERO, _ONE = np.float32(0), np.float32(1)


def matmul_each_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, a, b = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    add, settings = operand(frame, 3), words(operand(frame, 4).address)
    count = settings[0]
    n_parts, n_rows, size = n_tasks // count, out.rows // count, b.rows // count
    member = task // n_parts
    right = block(b, member * size, 0, size, b.columns)
    if settings[1]:
        right = transposed(right)
    first, last = share(n_rows, task % n_parts, n_parts)
    for i in range(first, last, BAND):
        top, rows = member * n_rows + i, min(BAND, last - i)
        if add.rows == count:
            start = Matrix(at(add, member, 0), rows, out.columns, 0, FLOAT_BYTES)
        else:
            start = block(add, top, 0, rows, out.columns)
        left = block(a, top, 0, rows, a.columns)
        multiply(block(out, top, 0, rows, out.columns), left, right, start, scratch)


def take_columns_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, source = operand(frame, 0), operand(frame, 1)
    columns, size = words(at(operand(frame, 2), task, 0)), out.rows // n_tasks
    first = task * size % source.rows
    for i in range(size):
        target, values = row(out, task * size + i), row(source, first + i)
        for j in range(out.columns):
            target[j] = values[columns[j]]


def softmax_error_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    field, states, shares = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    totals, size = operand(frame, 3), field.columns
    # Odds stop at exp(-40), where their products are still far from denormal.
    odds, end, floor = floats(scratch), scratch + size * FLOAT_BYTES, np.float32(-40)
    top, bottom = share(field.rows, task, n_tasks)
    for i in range(top, bottom):
        values, state = row(field, i), int(row(states, i)[0])
        weight = row(shares, i)[0] if 0 <= state < size else _ZERO
        store(scratch + (size - 1) // LANES * LINE, splat(np.float32(-np.inf)))
        copy_row(odds, values, size)
        highest, sums = load(scratch), splat(_ZERO)
        for address in range(scratch, end, LINE):
            highest = larger(highest, load(address))
        shift = largest_of(highest)
        for address in range(scratch, end, LINE):
            found = exps(larger(splat(floor), minus(load(address), splat(shift))))
            store(address, found)
            sums = plus(sums, found)
        total = sum_of(sums)
        if totals.address != 0 and weight != 0:
            row(totals, i)[0] += weight * (values[state] - shift - math.log(total))
        factor = -weight / total
        for j in range(size):
            values[j] = factor * odds[j]
        if weight != 0:
            values[state] += weight


def gate_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, source, gates = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    owners, factors = words(at(operand(frame, 3), task, 0)), floats(scratch)
    for j in range(out.columns):
        factors[j] = row(gates, task)[owners[j]]
    top, bottom = share(out.rows, task, n_tasks)
    for i in range(top, bottom):
        target, values = row(out, i), row(source, i)
        for j in range(out.columns):
            target[j] = values[j] * factors[j]


def sum_by_gate_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    a, b, out = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    owners, sums = words(at(operand(frame, 3), task, 0)), floats(scratch)
    for j in range(a.columns):
        sums[j] = _ZERO
    top, bottom = share(a.rows, task, n_tasks)
    for i in range(top, bottom):
        left, right = row(a, i), row(b, i)
        for j in range(a.columns):
            sums[j] += left[j] * right[j]
    for j in range(out.columns):
        row(out, task)[j] = _ZERO
    for j in range(a.columns):
        row(out, task)[owners[j]] += sums[j]


def activate_hidden_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    field, slopes, key = operand(frame, 0), operand(frame, 1), words(frame)[KEY]
    rectifies, keep = row(operand(frame, 2), 0)[0], row(operand(frame, 2), 0)[1]
    gain, ones = _ONE / keep, splat(_ONE)
    top, bottom, left, size = portion(frame, field, task, n_tasks)
    for i in range(top, bottom):
        source, target = at(field, i, left), at(slopes, i, left)
        first = i * field.columns + left
        for j in range(0, size - size % LANES, LANES):
            fields = load(source + FLOAT_BYTES * j)
            means = probabilities(times(fields, splat(-_ONE)))
            values, kept = times(fields, means) if rectifies else means, ones
            if keep < 1:
                kept = times(draws(splat(keep), first + j, key), splat(gain))
            store(source + FLOAT_BYTES * j, times(values, kept))
            if slopes.address != 0:
                rises = add_scaled(times(values, minus(ones, means)), rectifies, means)
                store(target + FLOAT_BYTES * j, times(rises, kept))
        for j in range(size - size % LANES, size):
            mean = probability_of(floats(source)[j])
            value = floats(source)[j] * mean if rectifies else mean
            factor = gain if noise_at(first + j, key) < keep else _ZERO
            floats(source)[j] = value * factor
            if slopes.address != 0:
                floats(target)[j] = (value * (_ONE - mean) + rectifies * mean) * factor
