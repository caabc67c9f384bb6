"""Kernels for steps in which each choice waits for the one before."""

import numpy as np

from ..functions import exp32
from ..machine import words
from ..matrix import KEY, cells, operand, row, share
from .elementwise import noise_at, probability_of

_ZERO, _ONE = np.float32(0), np.float32(1)
_HOPELESS = np.float32(-40)


def in_turn_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    states, field, weights = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    gains, base, free = operand(frame, 3), operand(frame, 4), operand(frame, 5)
    draws, size = row(operand(frame, 6), 0)[0] != 0, states.columns
    top, bottom = share(states.rows, task, n_tasks)
    for i in range(top, bottom):
        state, inputs, gain = row(states, i), row(field, i), row(gains, i)[0]
        for unit in range(size):
            if cells(free, i, unit)[0] == 0:
                continue
            new = probability_of(cells(base, i, unit)[0] + gain * inputs[unit])
            if draws:
                noise = noise_at(i * size + unit, words(frame)[KEY])
                new = _ONE if noise < new else _ZERO
            change, weight = new - state[unit], row(weights, unit)
            if change != 0:
                state[unit] = new
                for j in range(size):
                    inputs[j] += change * weight[j]


def swap_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    holders, beta, swaps = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    harmony, betas = operand(frame, 3), row(operand(frame, 4), 0)
    for first in range(2):
        for rung in range(first, holders.rows - 1, 2):
            hot = words(holders.address + rung * holders.row_stride)
            cold = words(holders.address + (rung + 1) * holders.row_stride)
            for j in range(holders.columns):
                gain = row(harmony, hot[j])[0] - row(harmony, cold[j])[0]
                gain *= betas[rung + 1] - betas[rung]
                chance = exp32(max(min(gain, _ZERO), _HOPELESS))
                row(swaps, rung)[j] += chance
                if noise_at(rung * holders.columns + j, words(frame)[KEY]) < chance:
                    hot[j], cold[j] = cold[j], hot[j]
    for rung in range(holders.rows):
        rows = words(holders.address + rung * holders.row_stride)
        for j in range(holders.columns):
            row(beta, rows[j])[0] = betas[rung]
