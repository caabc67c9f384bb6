"""Kernels that work row by row.

Results pass through a scratch row: a loop whose output may be its input would
not be vectorised.
"""

import math
from typing import Any

import numpy as np

from ...arrays import LEAST_GAIN
from ...random import N_QUANTILES, uniform
from ..jit import helper
from ..machine import doubles, floats, words
from ..matrix import (
    FLOAT_BYTES,
    KEY,
    Matrix,
    block,
    cells,
    copy_row,
    operand,
    portion,
    row,
    share,
)
from ..vectors import exp32

helper(uniform)

_ZERO, _ONE = np.float32(0), np.float32(1)
# Probabilities stop at exp(-40), where their products are still far from denormal.
_MAX_FIELD = np.float32(40)
_LEAST_GAIN, _N_QUANTILES = np.float32(LEAST_GAIN), np.float32(N_QUANTILES)
# As many factors of at most 2 as a float64 can hold.
_MAX_FACTORS = 1000


def take_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, source = operand(frame, 0), operand(frame, 1)
    rows = words(operand(frame, 2).address)
    top, bottom, left, size = portion(frame, out, task, n_tasks)
    for i in range(top, bottom):
        address = block(source, rows[i], left, 1, size).address
        if source.column_stride == FLOAT_BYTES:
            copy_row(cells(out, i, left), floats(address), size)
        else:
            copy_row(cells(out, i, left), doubles(address), size)


def multiply_add_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, a = operand(frame, 0), operand(frame, 1)
    b, c = operand(frame, 2), operand(frame, 3)
    result = floats(scratch)
    b_varies, c_varies = b.column_stride != 0, c.column_stride != 0
    top, bottom, left, size = portion(frame, out, task, n_tasks)
    for i in range(top, bottom):
        values, scales, shifts = cells(a, i, left), cells(b, i, left), cells(c, i, left)
        scale, shift = scales[0], shifts[0]
        for j in range(size):
            product = values[j] * (scales[j] if b_varies else scale)
            result[j] = product + (shifts[j] if c_varies else shift)
        copy_row(cells(out, i, left), result, size)


def activate_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    field, gains = operand(frame, 0), operand(frame, 1)
    mean, sample = operand(frame, 2), operand(frame, 3)
    probability = floats(scratch)
    top, bottom, left, size = portion(frame, field, task, n_tasks)
    for i in range(top, bottom):
        values, gain = cells(field, i, left), row(gains, i)[0]
        for j in range(size):
            probability[j] = probability_of(gain * values[j])
        if mean.address != 0:
            copy_row(cells(mean, i, left), probability, size)
        if sample.address != 0:
            _draw_row(sample, i, left, size, probability, words(frame)[KEY])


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
                noise = quantiles[np.int32(noise_at(first + j, key) * _N_QUANTILES)]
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


def find_gaps_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, source = operand(frame, 0), operand(frame, 1)
    top, bottom, left, size = portion(frame, out, task, n_tasks)
    for i in range(top, bottom):
        gaps, values = cells(out, i, left), cells(source, i, left)
        for j in range(size):
            is_missing = math.isnan(values[j])
            gaps[j] = _ONE if is_missing else _ZERO
            values[j] = _ZERO if is_missing else values[j]


def draw_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    out, probability = operand(frame, 0), operand(frame, 1)
    top, bottom, left, size = portion(frame, out, task, n_tasks)
    for i in range(top, bottom):
        values, copied, n_grey = cells(probability, i, left), floats(scratch), _ZERO
        for j in range(size):
            copied[j] = value = values[j]
            n_grey += _ONE if value * value != value else _ZERO
        if n_grey:
            _draw_row(out, i, left, size, copied, words(frame)[KEY])
        else:
            copy_row(cells(out, i, left), copied, size)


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
                total += 0.0 if value < 0 else value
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
def probability_of(field: np.float32) -> Any:
    return _ONE / (_ONE + exp32(clamp(-field)))


@helper
def noise_at(position: int, key: int) -> Any:
    key_low, key_high = np.uint32(key & 0xFFFFFFFF), np.uint32(key >> 32 & 0xFFFFFFFF)
    return uniform(np.uint32(position), key_low, key_high)


@helper
def clamp(value: np.float32) -> np.float32:
    value = _MAX_FIELD if value > _MAX_FIELD else value
    return -_MAX_FIELD if value < -_MAX_FIELD else value


@helper
def _draw_row(
    out: Matrix, index: int, left: int, size: int, probability: Any, key: int
) -> None:
    states, first = cells(out, index, left), index * out.columns + left
    for j in range(size):
        states[j] = _ONE if noise_at(first + j, key) < probability[j] else _ZERO
