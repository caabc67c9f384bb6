"""log Z of a replicated softmax, for documents of every length at once.

With the words summed out, ``Z(n) = sum_h exp(n * f(h))``, where ``f`` is the log-weight
of one word. So the length is an inverse temperature, and one annealing passes them all.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._backend import Array, Backend
from .._data.rows import blocks
from .._model.network import Network
from .annealing import N_CHAINS, N_REVERSE_CHAINS
from .partition import LogPartition, check_enumerable

# Lengths grow by this factor, up to so many times the model's own. Beyond that the
# chains no longer move.
_GROWTH, _FARTHEST = 1.02, 8


class Curve(NamedTuple):
    """At each of some ``lengths``, each chain's log-weight and its ``f``."""

    lengths: Array
    log_weights: Array
    slopes: Array
    # The same two for reverse chains, as their means; empty if the others are exact.
    reverse: Array
    n_steps: int

    def estimates(self, lengths: Array) -> Array:
        distinct, codes = np.unique(lengths, return_inverse=True)
        found = [logsumexp(self._log_weights(length)) for length in distinct]
        return np.take(found, codes)

    def at(self, length: float) -> LogPartition:
        estimate = float(logsumexp(log_weights := self._log_weights(length)))
        if not self.n_steps:
            return LogPartition(estimate, 0.0, np.inf, "exact", estimate, 0)
        shares, place = np.exp(log_weights - estimate), self._place(length)
        stderr = float(shares.std(ddof=1) * np.sqrt(len(shares)))
        start, slope = self.reverse[place]
        pessimistic = float(start + (length - self.lengths[place]) * slope)
        size = float(1 / np.sum(shares**2))
        return LogPartition(estimate, stderr, size, "ais", pessimistic, self.n_steps)

    def _place(self, length: float) -> int:
        return int(np.searchsorted(self.lengths, length, "right")) - 1

    def _log_weights(self, length: float) -> Array:
        rest = length - self.lengths[place := self._place(length)]
        found: Array = self.log_weights[place] + rest * self.slopes[place]
        return found


def enumerate_lengths(rbm: Network, length: int) -> Curve:
    """``length`` is that for which the hidden biases stand."""
    n_words, n_hidden = rbm.sizes
    check_enumerable(n_hidden)
    (weights,), (visible, hidden) = rbm.weights, rbm.biases
    slopes = np.zeros((1, 2**n_hidden))
    for part in blocks(2**n_hidden, n_words):
        states = np.float64(rbm.units[1].states(n_hidden, np.r_[part]))
        words = logsumexp(states @ weights.T + visible, axis=1)
        slopes[0, part] = words + states @ hidden[0] / length
    return Curve(np.zeros(1), np.zeros((1, 1)), slopes, np.zeros(0), 0)


def anneal_lengths(
    ops: Backend,
    rbm: Network,
    length: int,
    data_states: Array,
    n_steps: int,
    report: Callable[[str, int, int], None] | None,
) -> Curve:
    """Lengthen documents from no words, and shorten others from the data's states."""
    n_growths = np.log(_FARTHEST * length) / np.log(_GROWTH)
    lengths = np.unique(np.r_[0, np.rint(_GROWTH ** np.arange(n_growths + 1))])
    rbm, repeats = rbm.fixed_on(ops), max(round(n_steps / len(lengths)), 1)
    bias = ops.fetch(rbm.biases[1]) / length

    def run(name: str, hidden: Array, path: Array) -> Array:
        words, total = ops.zeros(len(hidden), rbm.sizes[0]), ops.zeros(len(hidden), 1)
        slopes = np.zeros((len(path), len(hidden)))
        for place, count in enumerate(path.astype(int).tolist()):
            scaled = ops.copy(count * bias)
            for _ in range(repeats):
                rbm.field(ops, words, 0, [words, hidden])
                ops.activate_softmax(words, count, sample=words)
                ops.matmul(hidden, words, rbm.weights[0], scaled)
                ops.activate(hidden, sample=hidden)
            rbm.field(ops, words, 0, [words, hidden])
            ops.activate_softmax(words, count, log_total=total)
            slopes[place] = ops.fetch(total)[:, 0] + np.sum(ops.fetch(hidden) * bias, 1)
            if report is not None:
                report(name, (place + 1) * repeats, len(path) * repeats)
        return slopes

    def summed(slopes: Array) -> Array:
        added = np.cumsum(np.diff(lengths)[:, None] * slopes, axis=0)
        padded: Array = np.pad(added, [(1, 0), (0, 0)])
        return padded + rbm.sizes[1] * math.log(2)

    slopes = run("AIS", ops.zeros(N_CHAINS, rbm.sizes[1]), lengths)
    starts = data_states[np.arange(N_REVERSE_CHAINS) % len(data_states)]
    falling = run("RAISE", ops.copy(starts), lengths[::-1])[::-1]
    reverse = np.c_[summed(falling[1:]).mean(axis=1), falling.mean(axis=1)]
    log_weights = summed(slopes[:-1]) - np.log(N_CHAINS)
    return Curve(lengths, log_weights, slopes, reverse, repeats * len(lengths))
