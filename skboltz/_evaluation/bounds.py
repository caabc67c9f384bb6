"""Variational lower bounds on ``log p(v) + log Z``.

A deep model's top layer is summed out, which tightens the bound. That leaves a mean
over the layer below: exact if it is small, and otherwise from a fixed set of draws.
"""

from collections.abc import Callable, Sequence

import numpy as np

from .._backend import Array, Backend
from .._backend.arrays import logsumexp
from .._inference.mean_field import hidden_means
from .._model.network import Network, free_energy
from .._model.units import Units

N_DRAWS = 64
# Layers up to this size are enumerated.
MAX_LISTED_UNITS = 10


def undirected_bound(
    ops: Backend, network: Network, means: Sequence[Array], n_draws: int = N_DRAWS
) -> Array:
    """Bound a Boltzmann machine, given rows and each hidden layer's means.

    Hidden units are taken to be independent given a row. It is exact for an RBM,
    and for a coupled machine with few hidden units.
    """
    if network.is_restricted:
        return -free_energy(ops, network, means[0])
    if not network.factorizes:
        return _coupled_bound(ops, network, means)
    biases = [ops.zeros(1, network.sizes[-2]), network.biases[-1]]
    top = Network(network.weights[-1:], biases)
    bound = network.harmony(ops, means[:-1]) + _entropy(network, means[:-1])
    return bound + _mean_over_states(
        lambda states, _: -free_energy(ops, top, ops.copy(states)),
        network.units[-2],
        means[-2],
        lambda: _slope(ops, top, means[-2]),
        np.random.default_rng(0),
        n_draws,
    )


def is_tight(network: Network) -> bool:
    """Say whether `undirected_bound` is exact."""
    if not network.factorizes:
        return sum(network.sizes[1:]) <= MAX_LISTED_UNITS
    return network.is_restricted


def belief_bound(
    ops: Backend, up: Sequence[Network], down: Sequence[Network], visible: Array
) -> Array:
    """Bound a DBN that generates through ``down``, with ``up`` as the posterior.

    Both list the layers from the bottom, and end in the top RBM.
    """
    rng = np.random.default_rng(0)
    flipped = [layer.flipped().copy_to(ops) for layer in down[:-1]]

    def bound(layer: int, below: Array, n_draws: int) -> Array:
        if layer == len(flipped):
            return -free_energy(ops, down[layer], below)

        def rest(states: Array, n_draws: int) -> Array:
            # The free energy takes out the normaliser of p(below | states).
            states = ops.copy(states)
            energy: Array = free_energy(ops, flipped[layer], states)
            return energy + bound(layer + 1, states, n_draws)

        def slope() -> Array:
            above: Array = _slope(ops, down[layer + 1], means)
            return above - _slope(ops, flipped[layer], means)

        (means,) = hidden_means(ops, up[layer], below)
        units = up[layer].units[1]
        linear: Array = down[layer].harmony(ops, [below, means]) + units.entropy(means)
        return linear + _mean_over_states(rest, units, means, slope, rng, n_draws)

    return bound(0, visible, N_DRAWS)


def _coupled_bound(ops: Backend, network: Network, means: Sequence[Array]) -> Array:
    n_hidden = sum(network.sizes[1:])
    if not 0 < n_hidden <= MAX_LISTED_UNITS:
        return network.harmony(ops, means) + _entropy(network, means)
    states = ops.copy(network.units[1].states(n_hidden, np.arange(2**n_hidden)))
    joint = network.field_above(ops, means[0]) @ states.T
    joint += network.units[1].harmony(ops, states, ops.zeros(1, n_hidden))
    return network.harmony(ops, means[:1]) + logsumexp(joint)


def _entropy(network: Network, means: Sequence[Array]) -> Array | int:
    """Sum the entropies of the hidden layers that have means."""
    pairs = zip(network.units[1:], means[1:], strict=False)
    return sum(units.entropy(each) for units, each in pairs)


def _slope(ops: Backend, rbm: Network, visible: Array) -> Array:
    """Differentiate minus the free energy by the visible states."""
    slope = ops.zeros(*visible.shape)
    rbm.field(ops, slope, 0, [visible, *hidden_means(ops, rbm, visible)])
    return slope


def _mean_over_states(
    function: Callable[[Array, int], Array],
    units: Units,
    means: Array,
    slope: Callable[[], Array],
    rng: np.random.Generator,
    n_draws: int,
) -> Array:
    """Average a function over independent binary units, for each row of their means.

    The function is also told how many draws it may spend in turn. ``slope`` gives about
    its gradient, and takes the linear part out of the draws' error.
    """
    n_units = means.shape[1]
    if n_units <= MAX_LISTED_UNITS:
        chances = np.ones((len(means), 1), means.dtype)
        for on in means.T[:, :, None]:
            chances = np.hstack([chances * (1 - on), chances * on])
        states = units.states(n_units, np.arange(2**n_units))
        return chances @ function(states, n_draws)

    # Stratified draws, the same for all rows, so that no row depends on another.
    strata = rng.permuted(np.tile(np.arange(n_draws), (n_units, 1)), axis=1).T
    total, counts = np.zeros(len(means)), np.zeros_like(means)
    for noise in (strata + rng.random(strata.shape)) / n_draws:
        states = noise < means
        total += function(states, 1)
        counts += states
    estimate: Array = total / n_draws - np.vecdot(slope(), counts / n_draws - means)
    return estimate.astype(means.dtype)
