"""The log-likelihood of held-out rows, quick enough to measure in every epoch.

Pseudo-likelihood would be cheaper, but it looks only next to the data, and so
keeps rising while the model's mass drains into modes that its chains cannot reach.
Short runs of AIS and RAISE find such modes, and the worse of the two counts.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from ..._backend import Array, compiled_backend
from ..._data.ordering import draw_order
from ..._data.rows import Rows
from ..._evaluation.annealing import Path
from ..._evaluation.bounds import undirected_bound
from ..._evaluation.partition import enumerate_partition, is_quick_to_enumerate
from ..._inference import run_lengths
from ..._inference.gibbs import states_near
from ..._inference.mean_field import hidden_means
from ..._machines.state import State
from ..._machines.streams import Stream
from ..._model.network import Network
from ..learners.contrastive import Update
from ..options import Options

_N_CHAINS, _N_DRAWS = 24, 4
# Up to this, annealing gets as many Gibbs steps as an epoch has.
_MAX_STEPS = 2000
_ENUMERATION_BUDGET = 2**21


class HeldOutLikelihood:
    """Scores a network that is being trained in place."""

    def __init__(
        self, update: Update, state: State, options: Options, held_out: Rows
    ) -> None:
        if held_out.has_missing:
            raise ValueError(
                "early_stopping cannot score rows that have missing values."
            )
        self._ops = copy.copy(update.ops)  # With a random stream of its own.
        # Bounds are NumPy code; only the annealing runs on a device.
        self._host = compiled_backend() if self._ops.device_memory else self._ops
        self._update, self._state, self._held_out = update, state, held_out
        self._n_mean_field = options.n_mean_field_steps
        n_steps = state.n_rows * options.n_gibbs_steps // (2 * _N_CHAINS)
        n_steps = min(max(n_steps, run_lengths.DEFAULT.held_out), _MAX_STEPS)
        self._betas = np.linspace(0, 1, n_steps + 1)
        self._rng = Stream.HELD_OUT.of(state.seed, state.n_epochs)

    def __call__(self) -> float:
        ops, host, update, betas = self._ops, self._host, self._update, self._betas
        for each in dict.fromkeys([ops, host]):
            each.seed(self._rng)
        network, copies = _without_gains(update.network.converted(ops.fetch))
        network, offsets = network.fixed_on(host), list(map(ops.fetch, update.offsets))

        def infer(rows: Array) -> list[Array]:
            visible = host.copy(rows)
            network.units[0].observe(host, visible)
            visible = host.copy(np.tile(visible, copies[0]))
            n_steps = self._n_mean_field
            return [visible, *hidden_means(host, network, visible, offsets, n_steps)]

        total = 0.0
        for rows, weight in self._held_out.weighted_blocks(ops.dtype):
            bounds = undirected_bound(host, network, infer(rows), _N_DRAWS)
            total += (weight * bounds).sum()
        total /= self._held_out.total_weight
        if is_quick_to_enumerate(network, _ENUMERATION_BUDGET):
            return float(total - enumerate_partition(network).estimate)

        rates = list(map(np.tile, self._state.path_rates(offsets), copies))
        path = Path(ops, network.fixed_on(ops, quantized=True), rates)
        forward = logsumexp(path.anneal(betas, _N_CHAINS)[0], b=1 / _N_CHAINS)
        picks = draw_order(self._held_out, self._rng, _N_CHAINS, shuffle=False)
        start = states_near(host, network, infer(self._held_out.read(picks)))
        return float(total - max(forward, path.anneal(betas[::-1], start)[0].mean()))


def _without_gains(network: Network) -> tuple[Network, Sequence[int]]:
    """Write a DBM's pretraining RBM as a true one, and count each layer's copies.

    A layer with a gain of 2 hears two copies of the other layer.
    """
    gains = [int(units.gain) for units in network.units]
    if max(gains) == 1:
        return network, gains
    copies = gains[::-1]
    biases = [
        gain * np.tile(bias, count)
        for bias, gain, count in zip(network.biases, gains, copies, strict=True)
    ]
    weights = np.tile(network.weights[0], copies)
    visible, hidden = (replace(units, gain=1.0) for units in network.units)
    visible = visible.selected(np.tile(np.arange(network.sizes[0]), copies[0]))
    return Network([weights], biases, [visible, hidden]), copies
