"""One small network for each column, which predicts it from the others that are known.

A column here is a group of units, and a row is given as the state of each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._backend import Array
from .perceptron import Perceptron

# The state of a column that is not known, and the logit of one that it does not have.
OPEN, NEVER = -1, -1e4
# A label's inputs are larger than the others', so that its effects are learned first.
_LABEL_GAIN = 2


@dataclass(frozen=True)
class ColumnNetworks:
    """Each array but ``orders`` has the columns along its first axis.

    A row's *inputs* are the ``codes`` of its states side by side, and last a 0. A
    network reads those that its ``sources`` name, which are padded with that last
    place. The logits of its states are its output times its ``readouts``, plus its
    ``offsets``.
    """

    weights: Sequence[Array]
    biases: Sequence[Array]
    # One for each column that a network reads.
    gates: Array
    # For each column, states x inputs. One that is not known has inputs of 0.
    codes: Sequence[Array]
    sources: Array
    readouts: Array
    offsets: Array
    # The density is an even mixture of these orders of the columns.
    orders: Array

    @cached_property
    def edges(self) -> Array:
        """Where each column's inputs begin, and last the place of the 0."""
        return np.cumsum([0, *(each.shape[1] for each in self.codes)])

    @cached_property
    def columns_read(self) -> Array:
        """The column of each of the ``sources``; that of the 0 is after the last."""
        return np.searchsorted(self.edges, self.sources, "right") - 1

    @property
    def stack(self) -> Perceptron:
        """The networks as one stack, to be trained."""
        return Perceptron(
            [each.reshape(-1, each.shape[2]) for each in self.weights],
            self.biases,
            is_rectified=True,
            gates=[self.gates],
            owners=_gate_of_each(self.columns_read),
        )

    def with_stack(self, stack: Perceptron) -> Self:
        count, (gates,) = stack.n_members, stack.gates
        weights = [each.reshape(count, -1, each.shape[1]) for each in stack.weights]
        return replace(self, weights=weights, biases=stack.biases, gates=gates)

    def gates_of(self, column: int) -> Array:
        """Get the gate of each of a network's sources."""
        gates: Array = self.gates[column, _gate_of_each(self.columns_read[column])]
        return gates

    def member(self, column: int) -> Perceptron:
        """Get one column's network, with its gates multiplied into its weights."""
        first, *others = (each[column] for each in self.weights)
        weights = [self.gates_of(column)[:, None] * first, *others]
        biases = [each[column, None] for each in self.biases]
        return Perceptron(weights, biases, is_rectified=True)

    def with_label(self, n_classes: int, rng: np.random.Generator) -> Self:
        """Add a column that is first in the order and has no network of its own.

        Its state is the last of a row, and its inputs the last that each network reads.
        """
        (first, *others), count, zero = self.weights, len(self.gates), self.edges[-1]
        noise = rng.normal(0, first.std(), (count, n_classes, first.shape[2]))
        code = _LABEL_GAIN * (np.eye(n_classes, dtype=first.dtype) - 1 / n_classes)
        own = np.tile(zero + np.arange(n_classes), (count, 1))
        return replace(
            self,
            weights=[np.concatenate([first, noise], 1, dtype=first.dtype), *others],
            gates=np.pad(self.gates, [(0, 0), (0, 1)], constant_values=1),
            codes=[*self.codes, code],
            sources=np.c_[self.sources + n_classes * (self.sources == zero), own],
        )

    def by_class(self) -> list[Self]:
        """Undo `with_label`: move each class's inputs into biases; share the rest."""
        (first, *others), (*codes, code) = self.weights, self.codes
        size, (bias, *biases) = first.shape[1] - len(code), self.biases
        gates = np.array([self.gates_of(column)[-1] for column in range(len(first))])
        fields = (gates[:, None, None] * code @ first[:, size:]).swapaxes(0, 1)
        plain = replace(
            self,
            weights=[first[:, :size].copy(), *others],
            gates=self.gates[:, :-1].copy(),
            codes=codes,
            sources=self.sources[:, :size].clip(max=self.edges[-2]),
        )
        return [replace(plain, biases=[bias + each, *biases]) for each in fields]

    def inputs(self, states: Array) -> Array:
        """Code rows of states. Each input's values are contiguous."""
        inputs = np.zeros((self.edges[-1] + 1, len(states)), self.codes[0].dtype).T
        for column, own in enumerate(states.T):
            self.write(inputs, column, own)
        return inputs

    def write(self, inputs: Array, column: int, states: Array) -> None:
        """Set one column's part of the `inputs`."""
        own = inputs[:, self.edges[column] : self.edges[column + 1]].T
        np.multiply(self.codes[column].T.take(states, 1), states != OPEN, out=own)


def _gate_of_each(columns_read: Array) -> Array:
    is_new = np.diff(columns_read, prepend=columns_read[..., :1]) != 0
    return np.cumsum(is_new, axis=-1)
