"""Layers of units, each connected to its neighbours. An RBM has two."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .._backend import Array, Backend, Layout
from .units import BinaryUnits, Units


@dataclass(frozen=True)
class Network:
    """The energy ``-sum(bias . state) - sum(state_below @ weights @ state_above)``.

    Layer 0 is visible. Biases are rows. A layer's kind of ``units``, by default
    binary ones, may add a term of its own.
    """

    weights: Sequence[Array]
    biases: Sequence[Array]
    units: Sequence[Units] = ()
    # The weights as the backend best multiplies by them; see `laid_out`.
    layouts: Sequence[Layout] = ()

    def __post_init__(self) -> None:
        if not self.units:
            object.__setattr__(self, "units", [BinaryUnits()] * len(self.biases))

    @property
    def sizes(self) -> list[int]:
        return [bias.shape[-1] for bias in self.biases]

    @property
    def parameters(self) -> list[Array]:
        own = [each for units in self.units for each in units.parameters]
        return [*self.weights, *self.biases, *own]

    @property
    def factorizes(self) -> bool:
        """Whether each layer can be summed out, given its neighbours."""
        return all(units.factorizes for units in self.units)

    @property
    def has_only_flags(self) -> bool:
        return all(units.are_flags for units in self.units)

    @property
    def is_quantized(self) -> bool:
        return any(layout.is_quantized for layout in self.layouts)

    @property
    def is_restricted(self) -> bool:
        return len(self.biases) == 2 and self.factorizes

    @property
    def has_gains(self) -> bool:
        """Whether it stands in for a part of a DBM, and so is no density."""
        return any(units.gain != 1 for units in self.units)

    @property
    def n_parameters(self) -> int:
        return sum(math.prod(each.shape) for each in self.parameters)

    def converted(self, convert: Callable[[Array], Array]) -> "Network":
        """Pass each parameter through a function."""
        return Network(
            list(map(convert, self.weights)),
            list(map(convert, self.biases)),
            [each.converted(convert) for each in self.units],
        )

    def copy_to(self, ops: Backend) -> "Network":
        return self.converted(ops.copy)

    def lent_to(self, ops: Backend) -> "Network":
        """Bring the parameters within a backend's reach, for reading only."""
        return self.converted(ops.borrow)

    def fixed_on(self, ops: Backend, quantized: bool = False) -> "Network":
        """Copy for long runs of chains, during which the weights must not change."""
        return self.copy_to(ops).laid_out(ops, quantized)

    def laid_out(self, ops: Backend, quantized: bool = False) -> "Network":
        """View for many products; its ``layouts`` say how to follow a change.

        A ``quantized`` view may round the weights, and is for states rather than means.
        """
        quantized &= self.has_only_flags
        return replace(
            self, layouts=[ops.layout(each, quantized) for each in self.weights]
        )

    def links(self, layer: int) -> Layout:
        """Get the weights above a layer, as right factors."""
        weights = self.weights[layer]
        return self.layouts[layer] if self.layouts else Layout(weights, weights.T)

    def flipped(self) -> "Network":
        """View the same distribution with the layers in reverse order."""
        weights = [each.T for each in reversed(self.weights)]
        return Network(weights, self.biases[::-1], self.units[::-1])

    def bottom(self) -> "Network":
        """View the lowest two layers, enough to reconstruct the visible one."""
        return Network(self.weights[:1], self.biases[:2], self.units[:2])

    def constrain(self, ops: Backend) -> None:
        """Bring the units' own parameters back into their ranges."""
        for units in self.units:
            units.constrain(ops)

    def new_states(self, ops: Backend, n_rows: int) -> list[Array]:
        return [ops.zeros(n_rows, size) for size in self.sizes]

    def field(
        self, ops: Backend, out: Array, layer: int, states: Sequence[Array]
    ) -> None:
        """Compute a layer's input from its bias and its neighbours' states."""
        total = self.biases[layer]
        if layer > 0:
            ops.matmul(out, states[layer - 1], self.links(layer - 1).up, total)
            total = out
        if layer < len(self.weights):
            ops.matmul(out, states[layer + 1], self.links(layer).down, total)
        elif layer == 0:
            ops.multiply_add(out, total, 1.0)

    def field_above(self, ops: Backend, visible: Array) -> Array:
        """Compute the input that the first hidden layer gets from below."""
        field = ops.zeros(visible.shape[0], self.sizes[1])
        ops.matmul(field, visible, self.links(0).up, self.biases[1])
        return field

    def harmony(self, ops: Backend, states: Sequence[Array]) -> Array:
        """Compute minus the energy of the lowest layers, as many as have states.

        Given means of independent hidden units, this is its expected value.
        """
        between = ops.zeros(len(states[0]), 1)
        for layer, above in enumerate(states[1:]):
            field = ops.zeros(*above.shape)
            ops.matmul(field, states[layer], self.links(layer).up)
            ops.add_row_products(between, above, field)
        total: Array = between[:, 0]
        for units, each, bias in zip(self.units, states, self.biases, strict=False):
            total = total + units.harmony(ops, each, bias)
        return total


def free_energy(ops: Backend, rbm: Network, visible: Array) -> Array:
    """Compute ``-log sum_h exp(-E(v, h))`` for each row."""
    hidden = rbm.units[1].log_normalizer(ops, rbm.field_above(ops, visible))
    return -rbm.units[0].harmony(ops, visible, rbm.biases[0]) - hidden


def pseudo_likelihood(ops: Backend, rbm: Network, visible: Array) -> Array | None:
    """Sum ``log p(v_i | the other features)`` for each row, if the units can."""
    given = rbm.field_above(ops, visible), rbm.weights[0], rbm.biases[0]
    return rbm.units[0].pseudo_likelihood(ops, visible, *given)
