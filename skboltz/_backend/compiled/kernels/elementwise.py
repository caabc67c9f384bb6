"""Kernels that work entry by entry, or row by row.

A loop whose output may be its input would not be vectorised, so most spell out lines.
"""

import math

import numpy as np

from ...arrays import LEAST_GAIN
from ...random import N_QUANTILES
from ..functions import fractional_bits, odds_of, sigmoid, uniforms
from ..machine import doubles, floats, prefetch
from ..matrix import FLOAT_BYTES, Task, matrices
from ..vectors import LANES, LINE, larger, load, look_up, smaller, splat, store

# As many factors of at most 2 as a float64 can hold.
_MAX_FACTORS = 1000
# Rows are taken at random, so the processor cannot guess the start of the next.
_ROWS_AHEAD, _BYTES_AHEAD = 2, 2048


def take_kernel(task: Task) -> None:
    out, source, picks = matrices(task.operands, 3)
    (rows, lines), picked = task.portion(out), picks.int_row(0)
    left, size = lines.start, lines.stop - lines.start
    for i in rows:
        ahead = source.at(picked[min(i + _ROWS_AHEAD, rows.stop - 1)], left)
        for offset in range(0, min(size * source.column_stride, _BYTES_AHEAD), LINE):
            prefetch(ahead + offset)
        if source.column_stride == FLOAT_BYTES:
            for j in lines:
                out.write(i, j, source.read(picked[i], j))
        else:
            target, values = out.row(i), doubles(source.at(picked[i], 0))
            for j in range(left, lines.stop):
                target[j] = values[j]


def multiply_add_kernel(task: Task) -> None:
    out, a, b, c = matrices(task.operands, 4)
    rows, lines = task.portion(out)
    # A test for the row's end in each line would halve the speed of so short a loop.
    whole = lines.stop - lines.stop % LANES
    for i in rows:
        scale, shift = splat(b.entry(i, 0)), splat(c.entry(i, 0))
        for j in range(lines.start, whole, LANES):
            factor = load(b.at(i, j)) if b.columns > 1 else scale
            term = load(c.at(i, j)) if c.columns > 1 else shift
            store(out.at(i, j), load(a.at(i, j)) * factor + term)
        if whole < lines.stop:
            product = a.read(i, whole) * b.read_broadcast(i, whole)
            out.write(i, whole, product + c.read_broadcast(i, whole))


def activate_kernel(task: Task) -> None:
    field, mean, sample, gains = matrices(task.operands, 4)
    rows, lines = task.portion(field)
    for i in rows:
        gain = gains.entry(i, 0)
        for j in lines:
            chances = sigmoid(gain * field.read(i, j))
            if mean.address:
                mean.write(i, j, chances)
            if sample.address:
                noise = uniforms(i * field.columns + j, 1, task.key)
                sample.write(i, j, noise < chances)


def gaussian_kernel(task: Task) -> None:
    field, mean, sample, gains, precision, quantiles = matrices(task.operands, 6)
    rows, lines = task.portion(field)
    for i in rows:
        gain = larger(LEAST_GAIN, gains.entry(i, 0))
        for j in lines:
            centre = field.read(i, j) / precision.read(0, j)
            mean.write(i, j, centre)
            if sample.address:
                places = uniforms(i * field.columns + j, 1, task.key) * N_QUANTILES
                noise = look_up(quantiles.row(0), places)
                noise = noise / math.sqrt(precision.read(0, j) * gain)
                sample.write(i, j, centre + noise)


def draw_kernel(task: Task) -> None:
    out, probability = matrices(task.operands, 2)
    rows, lines = task.portion(out)
    for i in rows:
        # Rows of 0 and 1, drawn in place, stay as they are.
        changes = int(out.address != probability.address)
        for j in lines:
            changes |= fractional_bits(out.read(i, j))
        for j in lines if changes else range(0):
            noise = uniforms(i * out.columns + j, 1, task.key)
            out.write(i, j, noise < probability.read_broadcast(i, j))


def maximum_kernel(task: Task) -> None:
    out, floor = matrices(task.operands, 2)
    rows, lines = task.portion(out)
    for i in rows:
        for j in lines:
            out.write(i, j, larger(floor.entry(0, 0), out.read(i, j)))


def find_missing_kernel(task: Task) -> None:
    missing, source = matrices(task.operands, 2)
    rows, lines = task.portion(source)
    for i in rows:
        for j in lines:
            values = source.read(i, j)
            # NaN fails every comparison.
            missing.write(i, j, 1 - (values <= values))
            source.write(i, j, larger(values, 0) + smaller(values, 0))


def sum_softplus_kernel(task: Task) -> None:
    out, field = matrices(task.operands, 2)
    for i in task.share(field.rows):
        total = 0.0
        # The sum of logarithms is the logarithm of a product, which vectorises.
        for left in range(0, field.columns, _MAX_FACTORS):
            values, product = floats(field.at(i, left)), 1.0
            for j in range(min(_MAX_FACTORS, field.columns - left)):
                total += 0.0 if values[j] < 0 else float(values[j])
                product *= float(np.float32(1) + odds_of(-abs(values[j])))
            total += math.log(product)
        out.row(i)[0] = total


def add_row_products_kernel(task: Task) -> None:
    out, a, b = matrices(task.operands, 3)
    for i in task.share(a.rows):
        left, right, total = a.row(i), b.row(i), np.float32(0)
        for j in range(a.columns):
            total += left[j] * right[j]
        out.row(i)[0] += total
