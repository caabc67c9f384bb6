"""Block Gibbs sampling. Even layers are independent given the odd ones."""

from collections.abc import Sequence

from .._backend import Array, Backend
from .._model.network import Network
from .._model.units import Clamp


def resample(
    ops: Backend,
    network: Network,
    states: Sequence[Array],
    parity: int,
    means: Sequence[Array] | None = None,
    *,
    draws: bool = True,
) -> None:
    """Draw the even (0) or odd (1) layers afresh, or fill their ``means``, or both."""
    for layer in range(parity, len(states), 2):
        units, state = network.units[layer], states[layer]
        field = units.room_for_field(ops, state)
        network.field(ops, field, layer, states)
        mean = None if means is None else means[layer]
        units.activate(ops, field, mean=mean, sample=state if draws else None)


def clamped_step(
    ops: Backend, rbm: Network, states: list[Array], clamp: Clamp, draws: bool = True
) -> None:
    """Update the hidden units, and then the visible ones that are free."""
    for parity in 1, 0:
        resample(ops, rbm, states, parity, None if draws else states, draws=draws)
    clamp.hold(ops, states[0])


def fill_with_means(
    ops: Backend, rbm: Network, visible: Array, clamp: Clamp, start: Array, n_steps: int
) -> None:
    """Run mean-field over the hidden and the free visible units, from ``start``."""
    ops.multiply_add(visible, start, clamp.free, clamp.values)
    hidden = ops.zeros(len(visible), rbm.sizes[1])
    for _ in range(n_steps):
        clamped_step(ops, rbm, [visible, hidden], clamp, draws=False)


def sample_above(ops: Backend, rbm: Network, visible: Array) -> Array:
    """Draw an RBM's hidden states given visible ones."""
    field = rbm.field_above(ops, visible)
    rbm.units[1].activate(ops, field, sample=field)
    return field


def states_near(ops: Backend, network: Network, means: Sequence[Array]) -> list[Array]:
    """Draw from rows and their hidden means, and take one step away from them."""
    states = [ops.copy(each) for each in means]
    for units, each in zip(network.units, states, strict=True):
        units.observe(ops, each)
    resample(ops, network, states, 0)
    resample(ops, network, states, 1)
    return states
