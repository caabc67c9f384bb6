"""Means of the hidden layers given the visible one."""

from collections.abc import Sequence

from .._backend import Array, Backend
from .._model.edits import check_unedited
from .._model.network import Network


def settle(
    ops: Backend,
    network: Network,
    means: Sequence[Array],
    start: Sequence[Array],
    n_steps: int,
) -> None:
    """Fill ``means[1:]`` by mean-field updates, with ``means[0]`` clamped.

    Layers begin at their row of ``start`` and are updated from the bottom up. The
    count is fixed so that no row depends on another. For an RBM it is exact.
    """
    if len(means) == 1:
        return
    if network.is_restricted:
        network.field(ops, means[1], 1, means)
        network.units[1].activate(ops, means[1], mean=means[1])
        return
    check_unedited(network, start)
    from_visible = network.field_above(ops, means[0])
    for mean, row in zip(means[1:], start[1:], strict=True):
        ops.multiply_add(mean, row, 1.0)
    fields = [
        units.room_for_field(ops, mean)
        for units, mean in zip(network.units[1:], means[1:], strict=True)
    ]
    for _ in range(n_steps):
        for layer, field in enumerate(fields, start=1):
            if layer > 1:
                network.field(ops, field, layer, means)
            elif len(means) > 2:
                ops.matmul(field, means[2], network.links(1).down, from_visible)
            else:
                ops.multiply_add(field, from_visible, 1.0)
            network.units[layer].activate(ops, field, mean=means[layer])


def hidden_means(
    ops: Backend,
    network: Network,
    visible: Array,
    start: Sequence[Array] = (),
    n_steps: int = 1,
) -> list[Array]:
    """Return what `settle` finds, for each hidden layer."""
    hidden = [ops.zeros(visible.shape[0], size) for size in network.sizes[1:]]
    settle(ops, network, [visible, *hidden], start, n_steps)
    return hidden


def pass_up(ops: Backend, rbms: Sequence[Network], visible: Array) -> list[Array]:
    """Feed each RBM the means of the one below; return every hidden layer's means."""
    layers = [visible]
    for rbm in rbms:
        layers += hidden_means(ops, rbm, layers[-1])
    return layers[1:]


def pass_down(ops: Backend, rbms: Sequence[Network], top: Array) -> Array:
    """Carry means from the top of a stack of RBMs down to its visible layer."""
    return pass_up(ops, [rbm.flipped() for rbm in reversed(rbms)], top)[-1]
