"""Where tempering starts: a mixture of independent units, a part for each cluster.

From one start, a path reaches the modes that are broad while it is hot, and loses
the narrow ones. Each chain therefore has an *origin*, a part of the mixture, which
is one more variable for Gibbs steps to draw. At beta = 1 it has no effect.
"""

from collections.abc import Sequence

import numpy as np

from .._backend import Array, Backend
from .._model.network import Network
from .._model.units import Clamp

# The first part belongs to no cluster. It finds modes that lie far from all data.
_BROAD_SHARE = 0.1
_STEEP = 1e12
# At the hot end every hidden unit must be able to flip.
RAREST_HIDDEN = 0.02


class Origins:
    """Each chain's part. A layer's ``rates`` have a row of mean states for each.

    ``stratified`` chains start in the parts by turns, so that each gets its share.
    """

    def __init__(
        self,
        ops: Backend,
        network: Network,
        rates: Sequence[Array],
        n_chains: int,
        clamp: Clamp | None,
        stratified: bool,
    ) -> None:
        units = [each.converted(ops.fetch) for each in network.units]
        bases = [
            each.base(np.atleast_2d(rate))
            for each, rate in zip(units, rates, strict=True)
        ]
        partitions = [
            each.log_partitions(base) for each, base in zip(units, bases, strict=True)
        ]
        self._ops, n_parts = ops, len(bases[0])
        self._bases = list(map(ops.copy, bases))
        self._columns = [ops.copy(base.T) for base in bases]
        self._is_single = n_parts == 1
        self._log_scales = ops.copy(-np.hstack(partitions).sum(axis=1))
        # For each chain, log q(state | part) of all parts, and its own as one-hot.
        self._scores, self._chosen = (ops.zeros(n_chains, n_parts) for _ in range(2))
        self._chosen[...] = 1
        self._log_shares = ops.copy(np.log(part_shares(n_parts)))
        self._log_chances_at_zero = self._log_shares
        if stratified:
            edges = n_chains * np.cumsum(np.r_[0, part_shares(n_parts)])
            chances = np.diff((edges - np.arange(n_chains)[:, None]).clip(0, 1))
            self._log_chances_at_zero = ops.copy(np.log(chances + 1 / _STEEP))
        if clamp is not None:
            held = 1 - ops.fetch(clamp.free)
            chances = ops.fetch(clamp.values) @ bases[0].T - held @ partitions[0].T
            self._log_chances_at_zero = ops.copy(chances + np.log(part_shares(n_parts)))

    def measure(self, harmony: Array, states: Sequence[Array]) -> None:
        """Take each chain's log-probability under its own part from a column."""
        ops, total = self._ops, self._log_scales
        if self._is_single:
            own = ops.zeros(*harmony.shape)
            ops.multiply_add(own, total, 1.0)
            for each, base in zip(states, self._bases, strict=True):
                ops.add_row_products(own, each, base)
            ops.multiply_add(harmony, own, -1.0, harmony)
            return
        for each, columns in zip(states, self._columns, strict=True):
            ops.matmul(self._scores, each, columns, total)
            total = self._scores
        minus_chosen = ops.zeros(*self._chosen.shape)
        ops.multiply_add(minus_chosen, self._chosen, -1.0)
        ops.add_row_products(harmony, minus_chosen, self._scores)

    def move(self, beta: Array) -> Array:
        """Draw the parts given the states last measured; return ``pull``'s shares."""
        ops, heat = self._ops, self._ops.zeros(*beta.shape)
        ops.multiply_add(heat, beta, -1.0, 1.0)
        if self._is_single:
            return heat
        # At beta = 0 the states are about to be drawn afresh, so they are summed out.
        # That is how a chain gets from one cluster to another.
        shares, odds = (ops.zeros(*self._chosen.shape) for _ in range(2))
        is_zero = ops.zeros(*beta.shape)
        ops.multiply_add(is_zero, beta, -_STEEP, 1.0)
        ops.maximum(is_zero, 0.0)
        ops.multiply_add(odds, self._scores, heat, self._log_shares)
        ops.multiply_add(shares, odds, -1.0, self._log_chances_at_zero)
        ops.multiply_add(odds, shares, is_zero, odds)
        ops.activate_softmax(odds, sample=self._chosen)
        ops.multiply_add(shares, self._chosen, heat)
        return shares

    def pull(self, layer: int, shares: Array) -> Array:
        """Compute what each chain's part adds to a layer's field."""
        field = self._ops.zeros(len(shares), self._bases[layer].shape[1])
        self._ops.matmul(field, shares, self._bases[layer])
        return field


def part_shares(n_parts: int) -> Array:
    """Give all but the first part one share; a large cluster is listed many times."""
    shares = np.full(n_parts, (1 - _BROAD_SHARE) / max(n_parts - 1, 1))
    shares[0] = 1 - shares[1:].sum()
    return shares


def warped(places: Array, rates: Sequence[Array]) -> Array:
    """Turn places in [0, 1] into betas. Chains forget their origin just short of 1."""
    return places if len(np.atleast_2d(rates[0])) == 1 else 1 - (1 - places) ** 2
