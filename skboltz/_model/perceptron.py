"""A feed-forward network of sigmoid layers under a linear one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .._backend import Array, Backend


@dataclass(frozen=True)
class Perceptron:
    """Weights are below x above, and biases are rows.

    An unrolled DBM also has ``top_down`` weights into each hidden layer but the last.
    They read the DBM's own means of the layer above, which follow the features in a
    row of the input.
    """

    weights: Sequence[Array]
    biases: Sequence[Array]
    top_down: Sequence[Array] = ()

    @property
    def parameters(self) -> list[Array]:
        return [*self.weights, *self.biases, *self.top_down]

    @property
    def n_inputs(self) -> int:
        return sum(map(len, [self.weights[0], *self.top_down]))

    def converted(self, convert: Callable[[Array], Array]) -> "Perceptron":
        groups = self.weights, self.biases, self.top_down
        return Perceptron(*(list(map(convert, group)) for group in groups))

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

    def field(
        self, ops: Backend, layer: int, row: Array, below: Sequence[Array]
    ) -> Array:
        total = self.biases[layer]
        field = ops.zeros(len(row), total.shape[1])
        for inputs, weights in self.links(layer, row, below):
            ops.matmul(field, inputs, weights, total)
            total = field
        return field

    def forward(self, ops: Backend, row: Array) -> list[Array]:
        """Compute each hidden layer's means, and last the output layer's field."""
        layers: list[Array] = []
        for layer in range(len(self.weights)):
            if layers:
                ops.activate(layers[-1], mean=layers[-1])
            layers.append(self.field(ops, layer, row, layers))
        return layers
