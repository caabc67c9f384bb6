"""One update of a feed-forward network, along the gradient of a log-likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..._backend import Array, Backend
from ..._data.targets import Targets
from ..._machines.state import Progress
from ..._model.perceptron import Autoencoder, Perceptron
from ..._model.units import Units
from ..optimizers import Optimizer
from ..options import Options
from .base import Learner
from .dropout import dropped

Net = TypeVar("Net", Perceptron, Autoencoder)


class _Pass(NamedTuple):
    """The way up: each hidden layer's means and what it passed on, and the output."""

    row: Array
    means: list[Array]
    passed: list[Array]
    output: Array


class _ChainRule(Learner, Generic[Net]):
    def __init__(self, ops: Backend, state: Progress[Net], options: Options) -> None:
        self.ops, self._options = ops, options
        self.network: Net = state.network.converted(ops.copy)
        self._shares = ops.zeros(options.batch_size, 1)
        self.optimizer = Optimizer(ops, options, state.running_sums)
        biases = {id(each) for part in self._parts for each in part.biases}
        self._rules = {
            id(values): self.optimizer.rule(f"parameter {index}", values, 0, decay)
            for index, values in enumerate(self.parameters)
            for decay in [0 if id(values) in biases else options.l2_decay]
        }

    @property
    def _parts(self) -> Sequence[Perceptron]:
        return [self.network] if isinstance(self.network, Perceptron) else self.network

    @property
    def parameters(self) -> list[Array]:
        return self.network.parameters

    def export(self, state: Progress[Net]) -> Progress[Net]:
        network, sums = self.network.converted(self.ops.fetch), self.optimizer.export()
        return replace(state, network=network, running_sums=sums)

    def get_ready(self, n_rows: int) -> None:
        self._shares[...] = 0
        self._shares[:n_rows] = 1 / n_rows

    def _up(self, network: Perceptron, row: Array) -> _Pass:
        ops, top = self.ops, len(network.weights) - 1
        means: list[Array] = []
        passed: list[Array] = []
        for layer in range(top):
            field = network.field(ops, layer, row, passed)
            means.append(network.activate(ops, field))
            passed.append(dropped(ops, field, self._options.dropout))
        return _Pass(row, means, passed, network.field(ops, top, row, passed))

    def _error(self, wanted: Array, means: Array) -> Array:
        """Differentiate the batch's mean log-likelihood by the output's field."""
        self.ops.multiply_add(means, means, -1.0, wanted)
        self.ops.multiply_add(means, means, self._shares)
        return means

    def _down(
        self,
        network: Perceptron,
        way: _Pass,
        error: Array,
        rate: Array,
        by_input: Array | None = None,
    ) -> None:
        """Step each layer, and write the gradient ``by_input`` if that is given.

        Errors go back through the weights as they were on the way up.
        """
        ops, ones = self.ops, self.ops.copy(np.ones((len(error), 1)))
        if by_input is not None:
            ops.matmul(by_input, error, network.shortcut[0].T)
        for layer in reversed(range(len(network.weights))):
            above, weights = error, network.weights[layer]
            if layer:
                means, passed = way.means[layer - 1], way.passed[layer - 1]
                error, slope = (ops.zeros(*means.shape) for _ in range(2))
                ops.matmul(error, above, weights.T)
                ops.multiply_add(slope, means, -1.0, 1.0)
                ops.multiply_add(
                    slope, slope, passed, means if network.is_rectified else 0.0
                )
                ops.multiply_add(error, error, slope)
            elif by_input is not None:
                ops.matmul(by_input, above, weights.T, by_input)
            links = list(network.links(layer, way.row, way.passed))
            links.append((ones, network.biases[layer]))
            for inputs, values in links:
                ops.ascend(values, inputs, above, rate, self._rules[id(values)])


class Backpropagation(_ChainRule[Perceptron]):
    """Learns the targets that the rows' labels pick."""

    def __init__(
        self,
        ops: Backend,
        state: Progress[Perceptron],
        targets: Targets,
        options: Options,
    ) -> None:
        super().__init__(ops, state, options)
        self._targets, self._is_class = ops.copy(targets.table), targets.is_class

    def outputs(self, rows: Array) -> Array:
        return self.network.forward(self.ops, rows)[-1]

    def __call__(
        self, source: Array, batch: Array, rate: Array, *labels: Array
    ) -> None:
        ops, network = self.ops, self.network
        row = ops.zeros(len(batch), network.n_inputs)
        ops.take(row, source, batch)
        way = self._up(network, dropped(ops, row, self._options.input_dropout))
        if self._is_class:
            ops.activate_one_of(way.output, mean=way.output)
        wanted = ops.zeros(*way.output.shape)
        ops.take(wanted, self._targets, *labels)
        self._down(network, way, self._error(wanted, way.output), rate)


class Reconstruction(_ChainRule[Autoencoder]):
    """Learns each row, as the means of ``units``, from its code plus normal noise."""

    def __init__(
        self,
        ops: Backend,
        state: Progress[Autoencoder],
        units: Units,
        options: Options,
        noise: float,
    ) -> None:
        super().__init__(ops, state, options)
        self._units, self._noise = units.converted(ops.copy), noise

    def __call__(
        self, source: Array, batch: Array, rate: Array, *labels: Array
    ) -> None:
        ops, (encoder, decoder) = self.ops, self.network
        row = ops.zeros(len(batch), encoder.n_inputs)
        ops.take(row, source, batch)
        code = (way_in := self._up(encoder, row)).output
        if self._noise:
            ones = ops.copy(np.ones(code.shape[1]))
            ops.activate_gaussian(code, ones, self._noise**-2, sample=code)
        means = (way_out := self._up(decoder, code)).output
        self._units.activate(ops, means, mean=means)
        by_code = ops.zeros(*code.shape)
        self._down(decoder, way_out, self._error(row, means), rate, by_code)
        self._down(encoder, way_in, by_code, rate)
