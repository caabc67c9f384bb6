"""One update of a feed-forward network, along the gradient of a log-likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from ..._backend import Array, Backend, StepRule
from ..._data.targets import Targets
from ..._machines.state import Progress
from ..._model.perceptron import Autoencoder, Perceptron, Trace
from ..._model.units import Units
from ..optimizers import Optimizer, RunningAverage
from ..options import Options
from .base import Learner
from .dropout import dropped

Net = TypeVar("Net", Perceptron, Autoencoder)

# A gate is one number for a whole column, so its gradient is the less noisy.
_GATE_SPEED = 5.0
# An L1 penalty, over the number of rows, shuts the gates of columns that say nothing.
# On few rows it would shut them all, so it rises no further.
_GATE_PENALTY, _FEWEST_ROWS = 10.0, 1000


class _ChainRule(Learner, Generic[Net]):
    # The share of the usual penalty that its gates get.
    _penalty_share = 1.0

    def __init__(self, ops: Backend, state: Progress[Net], options: Options) -> None:
        self.ops, self._options = ops, options
        self.network: Net = state.network.converted(ops.copy)
        self._shares = ops.zeros(self._parts[0].n_members * options.batch_size, 1)
        self.optimizer = Optimizer(ops, options, state.running_sums)
        self._gates = {id(each) for part in self._parts for each in part.gates}
        free = self._gates | {id(each) for part in self._parts for each in part.biases}
        penalty = self._penalty_share * _GATE_PENALTY / max(state.n_rows, _FEWEST_ROWS)
        self._rules: dict[int, StepRule] = {}
        for index, values in enumerate(self.parameters):
            l1 = penalty if id(values) in self._gates else 0
            l2 = 0 if id(values) in free else options.l2_decay
            rule = self.optimizer.rule(f"parameter {index}", values, l1, l2)
            self._rules[id(values)] = rule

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
        counts = np.arange(len(self._shares)) % self._options.batch_size < n_rows
        self._shares[...] = self.ops.copy(counts[:, None] / n_rows)

    def _error(self, wanted: Array, means: Array) -> Array:
        """Differentiate the batch's mean log-likelihood by the output's field."""
        self.ops.multiply_add(means, means, -1.0, wanted)
        self.ops.multiply_add(means, means, self._shares)
        return means

    def _step(self, rate: Array, values: Array, below: Array, above: Array) -> None:
        if id(values) in self._gates:
            usual, rate = rate, self.ops.zeros(1, 1)
            self.ops.multiply_add(rate, usual, _GATE_SPEED)
        self.ops.ascend(values, below, above, rate, self._rules[id(values)])


class StackLearner(_ChainRule[Perceptron]):
    """Trains a stack. For early stopping it keeps an ``average`` of the weights."""

    def __init__(
        self, ops: Backend, state: Progress[Perceptron], options: Options
    ) -> None:
        super().__init__(ops, state, options)
        self.n_members = self.network.n_members
        self.average: RunningAverage | None = None
        if options.early_stopping:
            self.average = average = RunningAverage(ops, self.parameters)
            for values, mean in zip(self.parameters, average.values, strict=True):
                rule = self._rules[id(values)]
                self._rules[id(values)] = rule._replace(
                    average=mean, share=average.share
                )

    @property
    def shared(self) -> list[Array]:
        return self.parameters + (self.average.values if self.average else [])

    def _climb(self, trace: Trace, error: Array, rate: Array) -> None:
        self.network.backward(self.ops, trace, error, partial(self._step, rate))
        if self.average is not None:
            self.average.lengthen()


class Backpropagation(StackLearner):
    """Learns the targets that the rows' labels pick, in a batch for each member."""

    def __init__(
        self,
        ops: Backend,
        state: Progress[Perceptron],
        targets: Targets,
        options: Options,
    ) -> None:
        super().__init__(ops, state, options)
        self._targets, self._is_class = ops.copy(targets.table), targets.is_class

    def outputs(self, parameters: Sequence[Array], rows: Array) -> Array:
        """Compute the output's field under these parameters, or some members' own."""
        return self.network.having(parameters).forward(self.ops, rows)[-1]

    def __call__(
        self, source: Array, batch: Array, rate: Array, *labels: Array
    ) -> None:
        ops, network, options = self.ops, self.network, self._options
        row = ops.zeros(len(batch), network.n_inputs)
        ops.take(row, source, batch)
        row = dropped(ops, row, options.input_dropout)
        trace = network.trace(ops, row, options.dropout)
        means = trace.layers[-1]
        if self._is_class:
            ops.activate_softmax(means, mean=means)
        wanted = ops.zeros(*means.shape)
        ops.take(wanted, self._targets, *labels)
        self._climb(trace, self._error(wanted, means), rate)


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
        ops, (encoder, decoder), dropout = self.ops, self.network, self._options.dropout
        row = ops.zeros(len(batch), encoder.n_inputs)
        ops.take(row, source, batch)
        code = (way_in := encoder.trace(ops, row, dropout)).layers[-1]
        if self._noise:
            ones = ops.copy(np.ones(code.shape[1]))
            ops.activate_gaussian(code, ones, self._noise**-2, sample=code)
        means = (way_out := decoder.trace(ops, code, dropout)).layers[-1]
        self._units.activate(ops, means, mean=means)
        by_code, step = ops.zeros(*code.shape), partial(self._step, rate)
        decoder.backward(ops, way_out, self._error(row, means), step, by_code)
        encoder.backward(ops, way_in, by_code, step)
