"""Stacks of perceptrons: the package's one forward pass and one backward pass.

A stack is several networks of one shape. Each of its arrays has those of the members
one below the other, so a stack of one is a plain network. The same goes for the rows
that pass through it: each member has as many, and never sees another's.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from .._backend import Array, Backend, Out

# Is given a parameter and the two factors of its gradient, as `Backend.ascend` is.
Step: TypeAlias = Callable[[Array, Array, Array], None]

_GROUPS = "weights", "biases", "top_down", "shortcut", "gates"


class Trace(NamedTuple):
    """A forward pass, with all that the backward pass needs."""

    row: Array
    gated: Array
    # Each hidden layer's output, and last the output layer's field.
    layers: list[Array]
    # The derivatives of the hidden layers' outputs by their fields.
    slopes: list[Array]


@dataclass(frozen=True)
class Perceptron:
    """Hidden layers under a linear one. Weights are below x above, and biases are rows.

    An unrolled DBM also has ``top_down`` weights into each hidden layer but the last.
    They read the DBM's own means of the layer above, which follow the features in a
    row of the input. A ``shortcut`` leads from the input straight to the output.

    With ``gates``, each input is first multiplied by the gate that ``owners`` names, so
    that all inputs of one column of a table fade together if it says nothing. Members
    that read different columns have a row of ``owners`` each.

    A hidden unit puts out its mean, or if it ``is_rectified`` that times its field.
    """

    weights: Sequence[Array]
    biases: Sequence[Array]
    top_down: Sequence[Array] = ()
    shortcut: Sequence[Array] = ()
    is_rectified: bool = False
    gates: Sequence[Array] = ()
    owners: Array | None = None

    @property
    def parameters(self) -> list[Array]:
        return [each for name in _GROUPS for each in getattr(self, name)]

    @property
    def n_members(self) -> int:
        return len(self.biases[0])

    @property
    def n_inputs(self) -> int:
        return sum(map(len, [self.weights[0], *self.top_down])) // self.n_members

    def converted(self, convert: Callable[[Array], Array]) -> Self:
        return self.having(list(map(convert, self.parameters)))

    def having(self, parameters: Sequence[Array]) -> Self:
        """Swap the `parameters` for others."""
        new = iter(parameters)
        groups = {name: [next(new) for _ in getattr(self, name)] for name in _GROUPS}
        return replace(self, **groups)  # type: ignore[arg-type]

    def member(self, index: int) -> Self:
        """View one member as a stack of its own."""
        return self.converted(lambda each: each[rows_of(index, self.n_members, each)])

    def stacked_on(self, others: Sequence[Self]) -> Self:
        """Put networks of this one's shape below it, all in NumPy's arrays."""
        groups = zip(*(each.parameters for each in [self, *others]), strict=True)
        return self.having(list(map(np.vstack, groups)))

    def forward(self, ops: Backend, row: Array) -> list[Array]:
        """Compute each hidden layer's output, and last the output layer's field."""
        return self.trace(ops, row, has_slopes=False).layers

    def trace(
        self, ops: Backend, row: Array, dropout: float = 0.0, has_slopes: bool = True
    ) -> Trace:
        gated = row
        if self.owners is not None:
            gated = ops.zeros(*row.shape)
            ops.gate(gated, row, self.gates[0], self.owners)
        trace = Trace(row, gated, [], [])
        for layer, total in enumerate(self.biases):
            field = ops.zeros(len(row), total.shape[1])
            for inputs, weights in self._links(layer, gated, trace.layers):
                ops.matmul_each(field, inputs, weights, total)
                total = field
            trace.layers.append(field)
            if layer < len(self.weights) - 1:
                slopes = ops.zeros(*field.shape) if has_slopes else None
                ops.activate_hidden(field, slopes, self.is_rectified, dropout)
                trace.slopes.extend([] if slopes is None else [slopes])
        return trace

    def backward(
        self, ops: Backend, trace: Trace, error: Array, step: Step, by_input: Out = None
    ) -> None:
        """Hand each parameter's gradient to ``step``, given that by the output's field.

        A parameter is not read again after its turn, so ``step`` may change it. The
        gradient by the input goes to ``by_input``.
        """
        ones, top = ops.copy(np.ones((len(error), 1))), len(self.weights) - 1
        errors = {top: error}
        for layer in range(top, 0, -1):
            errors[layer - 1] = below = ops.zeros(*trace.slopes[layer - 1].shape)
            ops.matmul_each(below, errors[layer], self.weights[layer], transposed=True)
            ops.multiply_add(below, below, trace.slopes[layer - 1])
        if by_input is not None or self.owners is not None:
            by_gated = ops.zeros(*trace.row.shape) if by_input is None else by_input
            self._to_input(ops, errors, by_gated)
            if self.owners is not None:
                by_gate = ops.zeros(*self.gates[0].shape)
                ops.sum_by_gate(by_gate, by_gated, trace.row, self.owners)
                if by_input is not None:
                    ops.gate(by_input, by_gated, self.gates[0], self.owners)
                step(self.gates[0], ones[: self.n_members], by_gate)
        for layer, above in errors.items():
            for inputs, weights in self._links(layer, trace.gated, trace.layers):
                step(weights, inputs, above)
            step(self.biases[layer], ones, above)

    def _links(
        self, layer: int, row: Array, below: Sequence[Array]
    ) -> Iterator[tuple[Array, Array]]:
        """Yield each of a layer's inputs with its weights; ``below`` is the layers'."""
        parts = self._parts(row)
        yield below[layer - 1] if layer else parts[0], self.weights[layer]
        if layer < len(self.top_down):
            yield parts[1 + layer], self.top_down[layer]
        if self.shortcut and layer == len(self.weights) - 1:
            yield row, self.shortcut[0]

    def _parts(self, row: Array) -> list[Array]:
        """Cut the input into the features and each layer's top-down input."""
        parts, start = [], 0
        for weights in self.weights[0], *self.top_down:
            parts.append(
                row[:, start : (start := start + len(weights) // self.n_members)]
            )
        return parts

    def _to_input(self, ops: Backend, errors: dict[int, Array], out: Array) -> None:
        layers = [0, *range(len(self.top_down))]
        links = zip(
            self._parts(out), layers, [self.weights[0], *self.top_down], strict=True
        )
        for part, layer, weights in links:
            ops.matmul_each(part, errors[layer], weights, transposed=True)
        for weights in self.shortcut:
            ops.matmul_each(out, errors[len(errors) - 1], weights, out, transposed=True)


def rows_of(member: int, n_members: int, stack: Array) -> slice:
    size = len(stack) // n_members
    return slice(member * size, (member + 1) * size)


class Autoencoder(NamedTuple):
    """The encoder's output is the code, and the decoder's is the input's field."""

    encoder: Perceptron
    decoder: Perceptron

    @property
    def parameters(self) -> list[Array]:
        return [*self.encoder.parameters, *self.decoder.parameters]

    def converted(self, convert: Callable[[Array], Array]) -> "Autoencoder":
        return Autoencoder(*(each.converted(convert) for each in self))
