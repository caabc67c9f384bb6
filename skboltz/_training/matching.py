"""Softening a model, and moving its visible biases until its means are the data's.

With all else fixed the likelihood is concave in those biases, its gradient needs no
rows and no mean-field, and the features stay as they are.
"""

from dataclasses import replace

import numpy as np

from .._backend import Array, Backend
from .._inference.origins import warped
from .._inference.tempering import Ladders, TemperedChains
from .._machines.state import State
from .survey import stiffness

_N_LADDERS, _N_RUNGS = 32, 8
_N_WARM_UP_STEPS, _N_STEPS, _N_ROUNDS = 50, 1000, 10
# Steps are scaled by each column's variance, but a rare column's would be too noisy.
_RATE, _LEAST_VARIANCE = 0.02, 0.05
# Ladders answer late, so a step may move the weight of a mode by only so many nats.
# Larger ones come first, for this share of the steps, to undo gross errors.
_CALM_NATS, _ROUGH_SHARE = 0.1, 0.35


def softened(state: State, kept: float) -> State:
    """Move all parameters towards those of independent units with the same means."""
    softer = state.network.converted(lambda values: kept * values)
    for units, bias, rates in zip(
        softer.units, softer.biases, state.path_rates(), strict=True
    ):
        units.add_independent(bias, rates[:1], 1 - kept)
    return replace(state, network=softer)


def match_means(ops: Backend, state: State, effort: int = 1) -> State:
    n_rungs, n_steps = _N_RUNGS, effort * _N_STEPS
    network, rates = state.network.fixed_on(ops, quantized=True), state.path_rates()
    chains = TemperedChains(ops, network, rates, n_rungs * _N_LADDERS)
    ladders = Ladders(ops, chains, warped(np.linspace(0, 1, n_rungs), rates))
    bias, means = network.biases[0], ops.copy(state.base_rates)
    variances = np.maximum(state.column_variances, _LEAST_VARIANCE)
    scales = ops.copy(1 / variances)
    minus_shares = ops.copy(np.full(_N_LADDERS, -1 / _N_LADDERS))
    coldest, slope = ops.zeros(_N_LADDERS, network.sizes[0]), ops.zeros(*means.shape)

    def step(rate: Array) -> None:
        ladders.sweep()
        ladders.take_coldest([coldest])
        ops.matmul(slope, minus_shares, coldest, means)
        ops.multiply_add(slope, slope, scales)
        ops.multiply_add(bias, slope, rate, bias)

    standard = (state.clusters[0] - state.base_rates) / np.sqrt(variances)
    calm = min(_CALM_NATS / stiffness(standard), _RATE / 2)
    n_rough = round(_ROUGH_SHARE * n_steps)
    steps = np.concatenate(
        [
            np.zeros(_N_WARM_UP_STEPS),
            np.geomspace(_RATE, calm, n_rough),
            calm * np.linspace(1, 0, n_steps - n_rough) ** 2,
        ]
    )
    scan = ops.scanner(step)
    for part in np.array_split(steps.astype(ops.dtype), _N_ROUNDS):
        scan(part.reshape(-1, 1, 1))
        ladders.respace()
    biases = [ops.fetch(bias), *state.network.biases[1:]]
    return replace(state, network=replace(state.network, biases=biases))
