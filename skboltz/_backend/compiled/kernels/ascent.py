"""The optimiser's step, fused with the gradient: one pass over the weights."""

import numpy as np

from ...arrays import ADAM_EPSILON
from ..jit import helper
from ..matrix import block, operand, padded, reserve, row
from .products import multiply

# Rows of weights in one task. Fixed, so that sums do not depend on the thread count.
BAND = 32

_ZERO = np.float32(0)
_EPSILON = np.float32(ADAM_EPSILON)
# Running sums that fade would become denormal, which is slow on some processors.
_NEGLIGIBLE = np.float32(1e-30)


def ascend_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    weights, below, above = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    rate, setting = row(operand(frame, 3), 0)[0], row(operand(frame, 4), 0)
    l1, l2 = setting[0], setting[1]
    velocity_memory, power_memory = setting[2], setting[3]
    velocity, power = operand(frame, 5), operand(frame, 6)
    lower_offset, lower_bias = operand(frame, 7), operand(frame, 8)
    upper_offset, upper_shifts = operand(frame, 9), operand(frame, 10)

    top, size = task * BAND, weights.columns
    band = block(below, top, 0, BAND, below.columns)
    gradient, scratch = reserve(scratch, band.rows, size, padded(size))
    multiply(gradient, band, above, block(above, 0, 0, 0, 0), scratch)

    anchored, shift = lower_bias.address != 0, row(upper_shifts, task)
    for j in range(upper_shifts.columns):
        shift[j] = 0
    for i in range(top, top + band.rows):
        step, weight = row(gradient, i - top), row(weights, i)
        if l1 != 0 or l2 != 0:
            for j in range(size):
                pull = l1 if weight[j] > 0 else -l1 if weight[j] < 0 else _ZERO
                step[j] -= l2 * weight[j] + pull
        if power.address != 0:
            squares = row(power, i)
            for j in range(size):
                squares[j] = _flush(power_memory * squares[j] + step[j] * step[j])
        if velocity.address != 0:
            sums = row(velocity, i)
            for j in range(size):
                sums[j] = step[j] = _flush(velocity_memory * sums[j] + step[j])
        if power.address != 0:
            squares = row(power, i)
            for j in range(size):
                step[j] /= np.sqrt(squares[j]) + _EPSILON
        if anchored:
            own_mean, means = row(lower_offset, 0)[i], row(upper_offset, 0)
            own_shift = _ZERO
            for j in range(size):
                change = rate * step[j]
                weight[j] += change
                shift[j] -= own_mean * change
                own_shift += means[j] * change
            row(lower_bias, 0)[i] -= own_shift
        else:
            for j in range(size):
                weight[j] += rate * step[j]


@helper
def _flush(value: np.float32) -> np.float32:
    return _ZERO if abs(value) < _NEGLIGIBLE else value
