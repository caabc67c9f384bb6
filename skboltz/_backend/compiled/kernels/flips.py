"""Exact pseudo-likelihood, in float64.

Changing unit i by d multiplies a row's probability by
``exp(d * bias[i]) * prod_j (1 + on[j] * expm1(d * weights[i, j]))``, where ``on``
holds the probabilities of the other layer's units. For binary rows the
exponentials are shared by all rows, which leaves only products.
"""

import math

from ..functions import exp
from ..jit import helper
from ..machine import Pointer, doubles
from ..matrix import Matrix, Task, matrices, padded, share

UNITS_PER_TASK = 8

# Inside these limits nothing overflows or loses digits; outside, logarithms are used.
_MAX_WEIGHT, _MAX_BIAS = 14.0, 100.0
_MIN_RATIO, _MAX_RATIO = 1e-200, 1e30


def flips_kernel(task: Task) -> None:
    out, states, field, weights, biases, means = matrices(task.operands, 6)
    bias, size = _row(biases, 0), weights.columns
    first, last = share(weights.rows, task.number, task.n_tasks)

    # Two rows a unit, for turning it on and off; the last entry is the bias's factor.
    stride = 8 * padded(size + 1)
    factors = Matrix(task.scratch, 2 * UNITS_PER_TASK, size + 1, stride, 8)
    moderate = True
    for unit in range(first, last):
        weight, index = _row(weights, unit), 2 * (unit - first)
        rise, fall = _row(factors, index), _row(factors, index + 1)
        for j in range(size):
            moderate &= abs(weight[j]) < _MAX_WEIGHT
            growth = exp(min(max(weight[j], -_MAX_WEIGHT), _MAX_WEIGHT))
            rise[j], fall[j] = growth - 1, 1 / growth - 1
        moderate &= abs(bias[unit]) < _MAX_BIAS
        rise[size] = exp(min(max(bias[unit], -_MAX_BIAS), _MAX_BIAS))
        fall[size] = 1 / rise[size]

    for i in range(states.rows):
        on, total, odds = _row(means, i), 0.0, 1.0
        for unit in range(first, last):
            state, weight = _row(states, i)[unit], _row(weights, unit)
            change, ratio = 1 - 2 * state, 0.0
            if moderate and state * state == state:
                factor = _row(factors, 2 * (unit - first) + int(state))
                ratio = factor[size]
                for j in range(size):
                    ratio *= 1 + on[j] * factor[j]
            elif moderate:
                ratio = exp(change * bias[unit])
                for j in range(size):
                    ratio *= 1 + on[j] * (exp(change * weight[j]) - 1)
            if _MIN_RATIO < ratio < _MAX_RATIO:
                odds *= 1 + ratio
            else:
                gain, inputs = change * bias[unit], _row(field, i)
                for j in range(size):
                    flipped = inputs[j] + change * weight[j]
                    gain += _softplus(flipped) - _softplus(inputs[j])
                total += _softplus(gain)
        _row(out, task.number)[i] = -total - math.log(odds)


@helper
def _row(matrix: Matrix, index: int) -> Pointer:
    return doubles(matrix.address + index * matrix.row_stride)


@helper
def _softplus(value: float) -> float:
    return max(value, 0.0) + math.log1p(math.exp(-abs(value)))
