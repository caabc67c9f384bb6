"""Kernels for steps in which each choice waits for the one before."""

import numpy as np

from ..functions import noise_at, odds_of, sigmoid
from ..machine import integers
from ..matrix import Task, matrices
from ..vectors import smaller


def in_turn_kernel(task: Task) -> None:
    states, field, weights, gains, base, free = matrices(task.operands, 6)
    (draws,), size = integers(task.settings, 1), states.columns
    for i in task.share(states.rows):
        state, inputs, gain = states.row(i), field.row(i), gains.entry(i, 0)
        for unit in range(size):
            if free.entry(i, min(unit, free.columns - 1)) == 0:
                continue
            start = base.entry(i, min(unit, base.columns - 1))
            new = sigmoid(start + gain * inputs[unit])
            if draws:
                new = np.float32(noise_at(i * size + unit, task.key) < new)
            change, weight = new - state[unit], weights.row(unit)
            if change != 0:
                state[unit] = new
                for j in range(size):
                    inputs[j] += change * weight[j]


def swap_kernel(task: Task) -> None:
    holders, beta, swaps, harmony, rungs = matrices(task.operands, 5)
    betas = rungs.row(0)
    for first in range(2):
        for rung in range(first, holders.rows - 1, 2):
            hot, cold = holders.int_row(rung), holders.int_row(rung + 1)
            for j in range(holders.columns):
                gain = harmony.row(hot[j])[0] - harmony.row(cold[j])[0]
                chance = odds_of(smaller(0, gain * (betas[rung + 1] - betas[rung])))
                swaps.row(rung)[j] += chance
                if noise_at(rung * holders.columns + j, task.key) < chance:
                    hot[j], cold[j] = cold[j], hot[j]
    for rung in range(holders.rows):
        for j in range(holders.columns):
            beta.row(holders.int_row(rung)[j])[0] = betas[rung]
