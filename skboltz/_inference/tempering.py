"""Chains on the path from independent units (beta = 0) to the model (beta = 1).

At inverse temperature beta a state's log-probability is, but for a constant, that
under its origin plus ``beta * harmony``. Annealing moves all chains along that path;
parallel tempering keeps some at each rung of a ladder, and lets them trade places.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import erfcinv

from .._backend import Array, Backend
from .._model.network import Network
from .._model.units import Clamp
from .origins import Origins

# Swap rates say nothing about distance once they are this close to 0 or 1.
_RATE_LIMITS = 1e-6, 0.99


class TemperedChains:
    """Chains that alternate between `measure` and `move`.

    ``rates`` are each layer's mean states at beta = 0, where the chains begin; see
    `Origins`. ``clamp`` holds visible units fixed.
    """

    def __init__(
        self,
        ops: Backend,
        network: Network,
        rates: Sequence[Array],
        n_chains: int,
        clamp: Clamp | None = None,
        stratified: bool = False,
    ) -> None:
        self._ops, self._network = ops, network
        self._origins = Origins(ops, network, rates, n_chains, clamp, stratified)
        self._clamps = [clamp, *[None] * len(network.weights)]
        self._fields = network.new_states(ops, n_chains)
        self.states = network.new_states(ops, n_chains)
        if clamp is not None:
            clamp.hold(ops, self.states[0])
        self.move(ops.zeros(1, 1))

    def restart(self, states: Sequence[Array]) -> None:
        """Put the chains in these states."""
        for own, given in zip(self.states, states, strict=True):
            own[...] = self._ops.copy(given)

    def measure(self, harmony: Array) -> None:
        """Add each chain's harmony to a column."""
        ops, network = self._ops, self._network
        for layer, states in enumerate(self.states):
            field = network.biases[layer]
            if layer % 2 == 0:  # Every weight between layers touches one even layer.
                field = self._fields[layer]
                network.field(ops, field, layer, self.states)
            units = network.units[layer]
            units.add_harmony(ops, harmony, states, field, self._clamps[layer])
        self._origins.measure(harmony, self.states)

    def move(self, beta: Array) -> None:
        """Take a Gibbs step; the even layers reuse the fields from `measure`."""
        ops, layers = self._ops, range(len(self.states))
        shares = self._origins.move(beta)
        for layer in *layers[::2], *layers[1::2]:
            field, base = self._fields[layer], self._origins.pull(layer, shares)
            if layer % 2:
                self._network.field(ops, field, layer, self.states)
            self._network.units[layer].draw_tempered(
                ops, self.states[layer], field, beta, base, self._clamps[layer]
            )


class Ladders:
    """Parallel tempering. Chains keep their rows, and trade temperatures."""

    def __init__(self, ops: Backend, chains: TemperedChains, betas: Array) -> None:
        self._ops, self.chains = ops, chains
        n_rows = len(chains.states[0])
        self.rungs = ops.copy(betas)
        # For each rung and ladder, the row of the chain that is there.
        holders = np.arange(n_rows, dtype=np.int64).reshape(len(betas), -1)
        self._holders = ops.load(holders)
        self._harmony, self._beta = ops.zeros(n_rows, 1), ops.zeros(n_rows, 1)
        # A row for each pair of rungs, and a last one that counts the tries.
        self._swaps = ops.zeros(*self._holders.shape)

    @property
    def betas(self) -> Array:
        return self._ops.fetch(self.rungs[0])

    @property
    def contents(self) -> list[Array]:
        """The arrays that `sweep` changes."""
        return [*self.chains.states, self._holders, self._swaps]

    def sweep(self) -> None:
        ops, tries = self._ops, self._swaps[-1:]
        ops.multiply_add(self._harmony, ops.zeros(1, 1), 1.0)
        self.chains.measure(self._harmony)
        ops.swap_rungs(
            self._holders, self._beta, self._swaps[:-1], self._harmony, self.rungs
        )
        ops.multiply_add(tries, tries, 1.0, 1.0)
        self.chains.move(self._beta)

    def take_coldest(self, out: Sequence[Array]) -> None:
        """Copy the states at beta = 1, for as many layers as ``out`` has."""
        for target, states in zip(out, self.chains.states, strict=False):
            self._ops.take(target, states, self._holders[-1])

    def states_by_rung(self) -> list[Array]:
        rows = self._holders.ravel()
        return [self._ops.fetch(states[rows]) for states in self.chains.states]

    def swap_rates(self) -> Array:
        """Get each neighbouring pair's mean chance to swap, since `respace`."""
        totals = self._ops.fetch(self._swaps).sum(axis=1, dtype=np.float64)
        rates: Array = totals[:-1] / max(totals[-1], 1)
        return rates

    def distances(self) -> Array:
        """Measure the way to each rung, in standard deviations of beta * harmony."""
        steps = 2 * erfcinv(np.clip(self.swap_rates(), *_RATE_LIMITS))
        return np.concatenate([[0], np.cumsum(steps)])

    def even_betas(self, n_rungs: int) -> Array:
        """Place rungs so that all neighbours swap about equally often."""
        distances = self.distances()
        places = np.linspace(0, distances[-1], n_rungs)
        return np.interp(places, distances, self.betas)

    def respace(self) -> None:
        """Move the rungs half way to `even_betas`, since the rates are noisy."""
        even = self.even_betas(len(self._holders))
        self.rungs[...] = self._ops.copy((self.betas + even) / 2)
        self._swaps[...] = 0
