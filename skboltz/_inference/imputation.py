"""Gibbs and mean-field steps of an RBM, over the visible units that rows leave open."""

from .._backend import Array, Backend
from .._model.network import Network
from .._model.units import Clamp


def fill_with_means(
    ops: Backend, rbm: Network, visible: Array, clamp: Clamp, start: Array, n_steps: int
) -> None:
    """Run mean-field over the hidden and the free visible units, from ``start``."""
    ops.multiply_add(visible, start, clamp.free, clamp.values)
    hidden = ops.zeros(len(visible), rbm.sizes[1])
    for _ in range(n_steps):
        step(ops, rbm, [visible, hidden], clamp, draws=False)


def step(
    ops: Backend, rbm: Network, states: list[Array], clamp: Clamp, *, draws: bool
) -> None:
    """Update the hidden units, and then the free visible ones."""
    for layer in 1, 0:
        state = states[layer]
        rbm.field(ops, state, layer, states)
        rbm.units[layer].activate(ops, state, **{"sample" if draws else "mean": state})
    clamp.hold(ops, states[0])
