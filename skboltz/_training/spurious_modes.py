"""Lowering the hidden states of a replicated softmax that outweigh the data's.

A state that repeats a few words is too narrow for chains to find, and does no harm at
the length of training. But a state's log-weight grows with the length, so the heaviest
takes all the mass of long documents.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from .._backend import Array
from .._machines.state import State

# Each round climbs to local maxima from so many starts, and lowers the highest few.
_N_STARTS, _N_CLIMBS, _MAX_ROUNDS, _LOWERED_AT_ONCE = 128, 6, 60, 8
# The nats by which a state may outweigh the data's usual one, at the model's length.
_LEAD_PER_UNIT, _LEAST_LEAD = 0.25, 8.0
_OVERSHOOT = 1.2  # The log-weight is convex, so a linear step falls short.


def without_spurious_modes(state: State, length: int) -> State:
    (weights,), (visible, hidden) = state.network.weights, state.network.biases
    weights, visible = weights.astype(np.float64), visible.astype(np.float64)
    pull = hidden[0] / length
    centre, rates = state.offsets[1][0], state.base_rates[0] / length
    allowed = max(_LEAD_PER_UNIT * len(pull), _LEAST_LEAD) / length
    rng = np.random.default_rng(state.seed)

    def per_word(states: Array) -> Array:
        found: Array = logsumexp(states @ weights.T + visible, axis=1) + states @ pull
        return found

    for _ in range(_MAX_ROUNDS):
        # Climb from the best state for each of the likeliest words, and from chains.
        alone = visible[0] + (weights + pull).clip(0).sum(axis=1)
        peaks = (weights + pull)[np.argsort(-alone)[:_N_STARTS]] > 0
        peaks = np.vstack([peaks, rng.permutation(state.chains[1])[: _N_STARTS // 2]])
        for _ in range(_N_CLIMBS):
            peaks = softmax(peaks @ weights.T + visible, axis=1) @ weights + pull > 0
        peaks = np.unique(peaks, axis=0)
        ceiling, heights = (
            np.median(per_word(state.data_states[1])) + allowed,
            per_word(peaks),
        )
        if heights.max() <= ceiling:
            break
        for peak in peaks[np.argsort(-heights)[:_LOWERED_AT_ONCE]]:
            # The shortest step that lowers this state, and leaves the mean one alone.
            excess, away = max(per_word(peak[None])[0] - ceiling, 0), peak - centre
            words = softmax(weights @ peak + visible[0]) - rates
            step = (
                _OVERSHOOT
                * excess
                * words
                / max(words @ words, rates @ rates)
                / max(away @ away, 1)
            )
            weights -= np.outer(step, away)
            visible += step * (centre @ away)
    network = replace(state.network, weights=[weights], biases=[visible, hidden])
    return replace(state, network=network)
