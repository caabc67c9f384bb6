"""One update of a perceptron, along the gradient of its targets' log-likelihood."""

from dataclasses import replace

import numpy as np

from ..._backend import Array, Backend
from ..._data.targets import Targets
from ..._machines.state import Progress
from ..._model.perceptron import Perceptron
from ..optimizers import Optimizer
from ..options import Options
from .base import Learner
from .dropout import dropped


class Backpropagation(Learner):
    def __init__(
        self,
        ops: Backend,
        state: Progress[Perceptron],
        targets: Targets,
        options: Options,
    ) -> None:
        self.ops, self._options, self._is_class = ops, options, targets.is_class
        self.network = network = state.network.converted(ops.copy)
        self._targets = ops.copy(targets.table)
        self._shares = ops.zeros(options.batch_size, 1)
        self.optimizer = Optimizer(ops, options, state.running_sums)
        self._rules = {
            id(values): self.optimizer.rule(f"parameter {index}", values, 0, decay)
            for index, values in enumerate(network.parameters)
            for is_bias in [any(values is bias for bias in network.biases)]
            for decay in [0 if is_bias else options.l2_decay]
        }

    @property
    def parameters(self) -> list[Array]:
        return self.network.parameters

    def export(self, state: Progress[Perceptron]) -> Progress[Perceptron]:
        network, sums = self.network.converted(self.ops.fetch), self.optimizer.export()
        return replace(state, network=network, running_sums=sums)

    def outputs(self, rows: Array) -> Array:
        return self.network.forward(self.ops, rows)[-1]

    def get_ready(self, n_rows: int) -> None:
        self._shares[...] = 0
        self._shares[:n_rows] = 1 / n_rows

    def __call__(
        self, source: Array, batch: Array, rate: Array, *labels: Array
    ) -> None:
        ops, network, options = self.ops, self.network, self._options
        row = ops.zeros(len(batch), network.n_inputs)
        ops.take(row, source, batch)
        row, top = dropped(ops, row, options.input_dropout), len(network.weights) - 1
        means: list[Array] = []
        passed: list[Array] = []
        for layer in range(top):
            means.append(network.field(ops, layer, row, passed))
            ops.activate(means[-1], mean=means[-1])
            passed.append(dropped(ops, means[-1], options.dropout))

        error = self._error(network.field(ops, top, row, passed), *labels)
        ones = ops.copy(np.ones((len(batch), 1)))
        for layer in range(top, -1, -1):
            above = error
            if layer:  # Through the weights as they were on the way up.
                error, slope = (ops.zeros(*means[layer - 1].shape) for _ in range(2))
                ops.matmul(error, above, network.weights[layer].T)
                ops.multiply_add(slope, means[layer - 1], -1.0, 1.0)
                ops.multiply_add(slope, slope, passed[layer - 1])
                ops.multiply_add(error, error, slope)
            links = [*network.links(layer, row, passed), (ones, network.biases[layer])]
            for inputs, values in links:
                ops.ascend(values, inputs, above, rate, self._rules[id(values)])

    def _error(self, output: Array, labels: Array) -> Array:
        """Differentiate the batch's mean log-likelihood by the output's field."""
        ops, error = self.ops, self.ops.zeros(*output.shape)
        if self._is_class:
            ops.activate_one_of(output, mean=output)
        ops.take(error, self._targets, labels)
        ops.multiply_add(error, output, -1.0, error)
        ops.multiply_add(error, error, self._shares)
        return error
