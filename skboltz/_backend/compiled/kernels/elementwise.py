"""Kernels that work row by row.

A loop whose output may be its input would not be vectorised. So results pass through a
scratch row, or the loop spells out its vectors.
"""

import math

import numpy as np

from ...arrays import LEAST_GAIN
from ...random import N_QUANTILES, uniform
from ..functions import exp32, exps, uniforms
from ..jit import helper, inlined
from ..machine import doubles, floats, prefetch, words
from ..matrix import (
    FLOAT_BYTES,
    KEY,
    LINE,
    at,
    cells,
    copy_row,
    operand,
    portion,
    row,
    share,
)
from ..vectors import (
    LANES,
    Vector,
    add_product,
    below,
    differing,
    larger,
    load,
    over,
    plus,
    smaller,
    splat,
    store,
    times,
)

helper(uniform)

_ZERO, _ONE = np.float32(0), np.float32(1)
# Probabilities stop at exp(-40), where their products are still far from denormal.
_MAX_FIELD = np.float32(40)
_LEAST_GAIN, _N_QUANTILES = np.float32(LEAST_GAIN), np.float32(N_QUANTILES)
# As many factors of at most 2 as a float64 can hold.
_MAX_FACTORS = 1000
# Rows are taken at random, so the processor cannot guess the start of the next.
_ROWS_AHEAD, _BYTES_AHEAD = 2, 2048


def take_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, source = operand(frame, 0), operand(frame, 1)
    rows = words(operand(frame, 2).address)
    top, bottom, left, size = portion(frame, out, task, n_tasks)
    for i in range(top, bottom):
        address = at(source, rows[i], left)
        ahead = at(source, rows[min(i + _ROWS_AHEAD, bottom - 1)], left)
        for j in range(0, min(size * source.column_stride, _BYTES_AHEAD), LINE):
            prefetch(ahead + j)
        if source.column_stride == FLOAT_BYTES:
            copy_row(cells(out, i, left), floats(address), size)
        else:
            copy_row(cells(out, i, left), doubles(address), size)


def multiply_add_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, a = operand(frame, 0), operand(frame, 1)
    b, c = operand(frame, 2), operand(frame, 3)
    b_varies, c_varies = b.column_stride != 0, c.column_stride != 0
    top, bottom, left, size = portion(frame, out, task, n_tasks)
    for i in range(top, bottom):
        target, values = at(out, i, left), at(a, i, left)
        scales, shifts = at(b, i, left), at(c, i, left)
        scale, shift = floats(scales)[0], floats(shifts)[0]
        for j in range(0, size // LANES * LINE, LINE):
            factor = load(scales + j) if b_varies else splat(scale)
            term = load(shifts + j) if c_varies else splat(shift)
            store(target + j, add_product(term, load(values + j), factor))
        for j in range(size - size % LANES, size):
            product = floats(values)[j] * (floats(scales)[j] if b_varies else scale)
            floats(target)[j] = product + (floats(shifts)[j] if c_varies else shift)


def activate_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    field, gains = operand(frame, 0), operand(frame, 1)
    mean, sample = operand(frame, 2), operand(frame, 3)
    key = words(frame)[KEY]
    top, bottom, left, size = portion(frame, field, task, n_tasks)
    for i in range(top, bottom):
        values, gain = at(field, i, left), row(gains, i)[0]
        means, states = at(mean, i, left), at(sample, i, left)
        first = i * field.columns + left
        for j in range(0, size - size % LANES, LANES):
            chances = probabilities(times(load(values + FLOAT_BYTES * j), splat(-gain)))
            if mean.address != 0:
                store(means + FLOAT_BYTES * j, chances)
            if sample.address != 0:
                store(states + FLOAT_BYTES * j, draws(chances, first + j, key))
        for j in range(size - size % LANES, size):
            chance = probability_of(gain * floats(values)[j])
            if mean.address != 0:
                floats(means)[j] = chance
            if sample.address != 0:
                floats(states)[j] = _ONE if noise_at(first + j, key) < chance else _ZERO


def gaussian_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    field, gains = operand(frame, 0), operand(frame, 1)
    mean, sample = operand(frame, 2), operand(frame, 3)
    quantiles = row(operand(frame, 5), 0)
    centre = floats(scratch)
    key = words(frame)[KEY]
    top, bottom, left, size = portion(frame, field, task, n_tasks)
    precision = cells(operand(frame, 4), 0, left)
    for i in range(top, bottom):
        values, gain = cells(field, i, left), max(row(gains, i)[0], _LEAST_GAIN)
        for j in range(size):
            centre[j] = values[j] / precision[j]
        if mean.address != 0:
            copy_row(cells(mean, i, left), centre, size)
        if sample.address != 0:
            states, first = cells(sample, i, left), i * field.columns + left
            for j in range(size):
                place = np.int32(noise_at(first + j, key) * _N_QUANTILES)
                noise = quantiles[place]  # type: ignore[index]
                states[j] = centre[j] + noise / np.sqrt(precision[j] * gain)


def one_of_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    field, mean, sample = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    chances, size = floats(scratch), field.columns
    top, bottom = share(field.rows, task, n_tasks)
    for i in range(top, bottom):
        values, total = row(field, i), _ZERO
        highest = values[0]
        for j in range(size):
            highest = max(highest, values[j])
        for j in range(size):
            chances[j] = exp32(clamp(values[j] - highest))
            total += chances[j]
        for j in range(size):
            chances[j] /= total
        if mean.address != 0:
            copy_row(row(mean, i), chances, size)
        if sample.address != 0:
            left, chosen = noise_at(i, words(frame)[KEY]), 0
            while chosen < size - 1 and left >= chances[chosen]:
                left -= chances[chosen]
                chosen += 1
            for j in range(size):
                row(sample, i)[j] = _ONE if j == chosen else _ZERO


def maximum_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, floor = operand(frame, 0), row(operand(frame, 1), 0)[0]
    top, bottom, left, size = portion(frame, out, task, n_tasks)
    for i in range(top, bottom):
        values = cells(out, i, left)
        for j in range(size):
            values[j] = floor if values[j] < floor else values[j]


def find_missing_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, source = operand(frame, 0), operand(frame, 1)
    top, bottom, left, size = portion(frame, out, task, n_tasks)
    for i in range(top, bottom):
        missing, values = cells(out, i, left), cells(source, i, left)
        for j in range(size):
            is_missing = math.isnan(values[j])
            missing[j] = _ONE if is_missing else _ZERO
            values[j] = _ZERO if is_missing else values[j]


def draw_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, probability = operand(frame, 0), operand(frame, 1)
    key = words(frame)[KEY]
    top, bottom, left, size = portion(frame, out, task, n_tasks)
    for i in range(top, bottom):
        values, states = at(probability, i, left), at(out, i, left)
        first, fractional = i * out.columns + left, 0
        for j in range(0, size // LANES * LINE, LINE):
            fractional |= fractional_lanes(load(values + j))
        if fractional or states != values:
            for j in range(0, size - size % LANES, LANES):
                chances = load(values + FLOAT_BYTES * j)
                store(states + FLOAT_BYTES * j, draws(chances, first + j, key))
        for j in range(size - size % LANES, size):
            is_on = noise_at(first + j, key) < floats(values)[j]
            floats(states)[j] = _ONE if is_on else _ZERO


def sum_softplus_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, field = operand(frame, 0), operand(frame, 1)
    top, bottom = share(field.rows, task, n_tasks)
    for i in range(top, bottom):
        total = 0.0
        # The sum of logarithms is the logarithm of a product, which vectorises.
        for left in range(0, field.columns, _MAX_FACTORS):
            values = floats(field.address + i * field.row_stride + left * FLOAT_BYTES)
            product = 1.0
            for j in range(min(_MAX_FACTORS, field.columns - left)):
                value = values[j]
                total += 0.0 if value < 0 else float(value)
                product *= float(_ONE + exp32(clamp(-abs(value))))
            total += math.log(product)
        row(out, i)[0] = total


def add_row_products_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, a, b = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    top, bottom = share(a.rows, task, n_tasks)
    for i in range(top, bottom):
        left, right, total = row(a, i), row(b, i), _ZERO
        for j in range(a.columns):
            total += left[j] * right[j]
        row(out, i)[0] += total


@helper
def probability_of(field: np.float32) -> np.float32:
    return _ONE / (_ONE + exp32(clamp(-field)))


@helper
def noise_at(position: int, key: int) -> np.float32:
    key_low, key_high = np.uint32(key & 0xFFFFFFFF), np.uint32(key >> 32 & 0xFFFFFFFF)
    return np.float32(uniform(np.uint32(position), key_low, key_high))


@helper
def clamp(value: np.float32) -> np.float32:
    value = _MAX_FIELD if value > _MAX_FIELD else value
    return -_MAX_FIELD if value < -_MAX_FIELD else value


@inlined
def fractional_lanes(values: Vector) -> int:
    """Set a bit for each lane that is neither 0 nor 1."""
    return differing(values, splat(_ZERO)) & differing(values, splat(_ONE))


@inlined
def probabilities(minus_fields: Vector) -> Vector:
    clamped = smaller(splat(_MAX_FIELD), larger(splat(-_MAX_FIELD), minus_fields))
    return over(splat(_ONE), plus(splat(_ONE), exps(clamped)))


@inlined
def draws(chances: Vector, first: int, key: int) -> Vector:
    return below(uniforms(first, key), chances)
