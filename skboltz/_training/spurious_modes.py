"""Lowering the hidden states of a replicated softmax that outweigh the data's.

A state that repeats a few words is too narrow for chains to find, and does no harm at
the length of training. But a state's log-weight grows with the length, so the heaviest
takes all the mass of long documents.
"""

from dataclasses import replace

import numpy as np

from .._backend import Array
from .._machines.state import State
from .row_statistics import product

# Each round climbs towards local maxima from so many starts, and lowers what it finds.
_N_STARTS, _N_CLIMBS, _MAX_ROUNDS = 96, 3, 16
# The nats by which a state may outweigh the data's usual one, at the model's length.
_LEAD_PER_UNIT, _LEAST_LEAD = 0.25, 8.0
_OVERSHOOT = 1.2  # The log-weight is convex, so a linear step falls short.


def without_spurious_modes(state: State, length: int) -> State:
    (weights,), (visible, hidden) = state.network.weights, state.network.biases
    pull, rates = hidden[0] / length, state.base_rates[0] / length
    weights, visible, pull, rates, centre = (
        np.array(each, np.float32)
        for each in (weights, visible, pull, rates, state.offsets[1][0])
    )
    allowed = max(_LEAD_PER_UNIT * len(pull), _LEAST_LEAD) / length
    rng, usual = np.random.default_rng(state.seed), state.data_states[1]

    def words_and_heights(states: Array) -> tuple[Array, Array]:
        """Get the chances of the words in each state, and its log-weight by word."""
        states = states.astype(np.float32)
        return _softmax(product(states, weights.T) + visible, states @ pull)

    for _ in range(_MAX_ROUNDS):
        # Climb from the best state for each of the likeliest words, and from chains.
        alone = visible[0] + np.maximum(weights, -pull).sum(axis=1)
        peaks = weights[np.argsort(-alone)[:_N_STARTS]] + pull > 0
        peaks = np.vstack([peaks, rng.permutation(state.chains[1])[: _N_STARTS // 2]])
        for _ in range(_N_CLIMBS):
            peaks = product(words_and_heights(peaks)[0], weights) + pull > 0
        peaks = np.unique(peaks, axis=0)
        ceiling = np.median(words_and_heights(usual)[1]) + allowed
        heights = words_and_heights(peaks)[1]
        if heights.max() <= ceiling:
            break
        peaks = peaks[np.argsort(-heights)[: np.sum(heights > ceiling)]]
        fields, away = product(peaks, weights.T) + visible, peaks - centre
        steps = _lowering(fields, peaks @ pull - ceiling, away, rates)
        weights -= product(steps.T, away)
        visible += (away @ centre) @ steps
    network = replace(state.network, weights=[weights], biases=[visible, hidden])
    return replace(state, network=network)


def _lowering(fields: Array, offsets: Array, away: Array, rates: Array) -> Array:
    """Find for each state the change in the words' weights that brings it down to 0.

    A change lies along the state's way ``away`` from the mean one, which it leaves
    alone. Each is the shortest that will do, after those before it.
    """
    steps, overlaps = np.zeros_like(fields), product(away, away.T)
    for index, (field, overlap) in enumerate(zip(fields, overlaps, strict=True)):
        field = field - np.einsum("i,ij", overlap[:index], steps[:index])
        words, excess = _softmax(field, offsets[index])
        words -= rates
        size = max(words @ words, rates @ rates) * max(overlap[index], 1)
        steps[index] = _OVERSHOOT * max(float(excess), 0) / size * words
    return steps


def _softmax(fields: Array, offsets: Array) -> tuple[Array, Array]:
    """Also get the log of each normaliser, plus its offset."""
    highest = fields.max(axis=-1, keepdims=True)
    totals = (odds := np.exp(fields - highest)).sum(axis=-1, keepdims=True)
    return odds / totals, (highest + np.log(totals))[..., 0] + offsets
