"""A network that predicts a row's missing columns from its observed ones.

With one hidden layer it is a pass of an RBM's mean-field with untied weights: NADE
(Larochelle and Murray 2011), for any order of the columns (Uria et al. 2014).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .._backend import Array, Backend
from .perceptron import Perceptron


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

    @property
    def perceptron(self) -> Perceptron:
        return Perceptron(self.weights, self.biases, is_rectified=True)

    def hidden(self, ops: Backend, first_field: Array) -> list[Array]:
        """Compute each hidden layer, from the field of the first."""
        first = ops.zeros(*first_field.shape)
        ops.multiply_add(first, first_field, 1.0)
        ops.activate_hidden(first, None, is_rectified=True)
        if len(self.weights) == 2:
            return [first]
        inner = Perceptron(self.weights[1:-1], self.biases[1:-1], is_rectified=True)
        layers = inner.forward(ops, first)
        ops.activate_hidden(layers[-1], None, is_rectified=True)
        return [first, *layers]

    def output(self, ops: Backend, inputs: Array) -> Array:
        return self.perceptron.forward(ops, inputs)[-1]
