"""A pretrained model, unrolled into perceptrons and tuned by backpropagation."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, logsumexp

from .._backend import Array, Backend, backend_at_hand
from .._data.rows import Rows
from .._model.perceptron import Perceptron
from .base import BlockFunction, LayersFunction, Model
from .density import EnergyBased
from .state import Progress

# A table's scaled numbers are squashed smoothly to within this.
REACH = 3.0


@dataclass(frozen=True, kw_only=True)
class Tuned(Model):
    """It averages the stack's predictions, and its hidden layers are the first's.

    A rectified network reads a table's code for linear models, and any other the
    visible units.
    """

    state: Progress[Perceptron]
    # It supplies any top-down input.
    pretrained: EnergyBased
    is_class: bool

    @property
    def upward_weights(self) -> list[Array]:
        return list(self.state.network.member(0).weights[:-1])

    def hidden_means(self, ops: Backend) -> LayersFunction:
        first, inputs = self.state.network.member(0), self._inputs(ops)
        first = first.converted(ops.borrow)
        return lambda block: first.forward(ops, inputs(block))[:-1]

    def fields(self, ops: Backend) -> BlockFunction:
        """Build the function from coded rows to all members' outputs, side by side."""
        stack, inputs = self.state.network.converted(ops.borrow), self._inputs(ops)
        members = list(map(stack.member, range(stack.n_members)))

        def fields(block: Array) -> Array:
            row = inputs(block)
            found: Array = ops.xp.hstack([x.forward(ops, row)[-1] for x in members])
            return found

        return fields

    def outputs(self, rows: Rows) -> Array:
        """Compute the log of the members' mean probabilities, or their mean targets.

        One overconfident member would rule a mean of the fields.
        """
        count, extra = self.state.network.n_members, 2 * sum(self.hidden_sizes)
        found = self.evaluate(self._coded(rows), self.fields, extra_width=extra)
        if count == 1:
            return found
        found = found.reshape(len(found), count, -1)
        mean: Array = (
            logsumexp(log_softmax(found, axis=2), axis=1) - math.log(count)
            if self.is_class
            else found.mean(axis=1)
        )
        return mean

    def inputs(self, rows: Rows, device: str) -> Rows:
        """Turn the codec's rows into those that a member reads."""
        network, rows = self.state.network, self._coded(rows)
        if not (network.is_rectified or network.top_down):
            return rows
        ops = backend_at_hand(np.float32, device)
        return rows.then(ops.on_numpy(self._inputs(ops)), network.n_inputs)

    def _coded(self, rows: Rows, passthrough: bool = False) -> Rows:
        return self.codec.for_predicting(rows, self.state.network.is_rectified)

    def _inputs(self, ops: Backend) -> BlockFunction:
        network, n_units = self.state.network, len(self.codec.owners)
        infer = self.pretrained.hidden_means(ops) if network.top_down else None

        def inputs(block: Array) -> Array:
            row = block
            if network.is_rectified:
                block, row = block[:, :n_units], block[:, n_units:]
                row = row / ops.xp.sqrt(1 + (row / REACH) ** 2)
            return ops.xp.hstack([row, *infer(block)[1:]]) if infer else row

        return inputs
