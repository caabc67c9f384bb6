"""A network that predicts a row's missing columns from its observed ones.

With one hidden layer it is a pass of an RBM's mean-field with untied weights: NADE
(Larochelle and Murray 2011), for any order of the columns (Uria et al. 2014).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .._backend import Array, Backend


@dataclass(frozen=True)
class Conditioner:
    """Weights are below x above and biases are rows, those of the output layer last.

    A missing column's units are 0 on the way in, and the others are less ``centre``.
    The output is the field of the visible units.
    """

    weights: Sequence[Array]
    biases: Sequence[Array]
    centre: Array

    @property
    def parameters(self) -> list[Array]:
        return [*self.weights, *self.biases]

    def converted(self, convert: Callable[[Array], Array]) -> "Conditioner":
        weights, biases = (
            list(map(convert, each)) for each in (self.weights, self.biases)
        )
        return Conditioner(weights, biases, convert(self.centre))

    def field(self, ops: Backend, layer: int, below: Array) -> Array:
        field = ops.zeros(len(below), self.biases[layer].shape[1])
        ops.matmul(field, below, self.weights[layer], self.biases[layer])
        return field

    def hidden(self, ops: Backend, first_field: Array) -> list[Array]:
        """Compute each hidden layer, from the field of the first."""
        layers = [rectified(ops, first_field)[0]]
        for layer in range(1, len(self.weights) - 1):
            layers.append(rectified(ops, self.field(ops, layer, layers[-1]))[0])
        return layers

    def output(self, ops: Backend, inputs: Array) -> Array:
        return self.field(ops, -1, self.hidden(ops, self.field(ops, 0, inputs))[-1])


def rectified(ops: Backend, field: Array) -> tuple[Array, Array]:
    """Get each unit's field times its chance of being on, and that chance."""
    values, chances = ops.zeros(*field.shape), ops.zeros(*field.shape)
    ops.activate(field, mean=chances)
    ops.multiply_add(values, field, chances)
    return values, chances
