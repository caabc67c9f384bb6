"""Feed-forward networks: hidden layers under a linear one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._backend import Array, Backend


@dataclass(frozen=True)
class Perceptron:
    """Weights are below x above, and biases are rows.

    An unrolled DBM also has ``top_down`` weights into each hidden layer but the last.
    They read the DBM's own means of the layer above, which follow the features in a
    row of the input. A ``shortcut`` leads from the input straight to the output.

    A hidden unit puts out its mean, or if it ``is_rectified`` that times its field.
    """

    weights: Sequence[Array]
    biases: Sequence[Array]
    top_down: Sequence[Array] = ()
    shortcut: Sequence[Array] = ()
    is_rectified: bool = False

    @property
    def parameters(self) -> list[Array]:
        return [*self.weights, *self.biases, *self.top_down, *self.shortcut]

    @property
    def n_inputs(self) -> int:
        return sum(map(len, [self.weights[0], *self.top_down]))

    def converted(self, convert: Callable[[Array], Array]) -> "Perceptron":
        weights, biases, top_down, shortcut = (
            list(map(convert, group))
            for group in (self.weights, self.biases, self.top_down, self.shortcut)
        )
        return Perceptron(weights, biases, top_down, shortcut, self.is_rectified)

    def links(
        self, layer: int, row: Array, below: Sequence[Array]
    ) -> Iterator[tuple[Array, Array]]:
        """Yield each of a layer's inputs with its weights; ``below`` is the layers'."""
        start = len(self.weights[0])
        yield below[layer - 1] if layer else row[:, :start], self.weights[layer]
        if layer < len(self.top_down):
            start += sum(map(len, self.top_down[:layer]))
            weights = self.top_down[layer]
            yield row[:, start : start + len(weights)], weights
        if self.shortcut and layer == len(self.weights) - 1:
            yield row, self.shortcut[0]

    def field(
        self, ops: Backend, layer: int, row: Array, below: Sequence[Array]
    ) -> Array:
        total = self.biases[layer]
        field = ops.zeros(len(row), total.shape[1])
        for inputs, weights in self.links(layer, row, below):
            ops.matmul(field, inputs, weights, total)
            total = field
        return field

    def activate(self, ops: Backend, field: Array) -> Array:
        """Turn a hidden layer's field into its output, and return the units' means."""
        means = ops.zeros(*field.shape) if self.is_rectified else field
        ops.activate(field, mean=means)
        if self.is_rectified:
            ops.multiply_add(field, field, means)
        return means

    def forward(self, ops: Backend, row: Array) -> list[Array]:
        """Compute each hidden layer's output, and last the output layer's field."""
        layers: list[Array] = []
        for layer in range(len(self.weights)):
            if layers:
                self.activate(ops, layers[-1])
            layers.append(self.field(ops, layer, row, layers))
        return layers


class Autoencoder(NamedTuple):
    """The encoder's output is the code, and the decoder's is the input's field."""

    encoder: Perceptron
    decoder: Perceptron

    @property
    def parameters(self) -> list[Array]:
        return [*self.encoder.parameters, *self.decoder.parameters]

    def converted(self, convert: Callable[[Array], Array]) -> "Autoencoder":
        return Autoencoder(*(each.converted(convert) for each in self))
