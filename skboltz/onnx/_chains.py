"""An autoregressive model as a graph, which loops over the groups of units."""

import math
from collections.abc import Callable

import numpy as np

from .._backend import Array
from .._backend.arrays import logsumexp
from .._machines.autoregressive import Autoregressive
from .._model.column_networks import OPEN
from .._model.perceptron import Perceptron
from ._loops import loop
from ._recording import Recorder, log_softmax
from ._tables import looked_up
from ._tensors import Tensor, Value, indexable


class Chain:
    """As `any_order.Chain`. The states of a group are padded to those of the widest."""

    def __init__(self, model: Autoregressive) -> None:
        self._networks, self._n_groups = model.network, len(model.codec.parts)

    def for_each_group(
        self, function: Callable[[Value, Value], Value], states: Value
    ) -> Value:
        """Stack a function of each group and its log-probabilities given the rest."""
        inputs = self._inputs(states)
        return loop(self._n_groups, lambda x: function(x, self._log_chances(inputs, x)))

    def log_likelihood(self, states: Value, orders: Array) -> Value:
        inputs, read = self._inputs(states), Tensor(self._networks.columns_read)
        ranks = Tensor(np.pad(np.argsort(orders), [(0, 0), (0, 1)]))

        def step(index: Value, totals: Value) -> Value:
            order, group = index // self._n_groups, Tensor(orders.ravel())[index]
            is_earlier = ranks[order][read[group]] < ranks[order][group]
            logs, own = self._log_chances(inputs, group, is_earlier), states[:, group]
            chosen = np.take_along_axis(logs, own[:, None], 1) * (own[:, None] != OPEN)
            return totals + chosen * (order == np.arange(len(orders)))

        totals = loop(orders.size, step, 0.0 * states[:, [0] * len(orders)])
        return logsumexp(totals) - math.log(len(orders))

    def _inputs(self, states: Value) -> Value:
        """As `ColumnNetworks.inputs`, from a table for each of them."""
        codes = self._networks.codes
        tables = [np.append(0, each) for code in codes for each in code.T]
        groups = np.repeat(range(len(codes)), [each.shape[1] for each in codes])
        own = looked_up(tables, states[:, groups] - OPEN) if tables else 0.0 * states
        return np.hstack([own, np.zeros((1, 1))])

    def _log_chances(self, inputs: Value, group: Value, is_seen: Value = 1) -> Value:
        """Use the other groups, or only the sources that ``is_seen`` marks."""
        networks, groups = self._networks, np.arange(self._n_groups)
        gates = list(map(networks.gates_of, groups.tolist()))
        gates = Tensor(gates * (networks.columns_read != groups[:, None]))[group]
        weights, biases = (
            [Tensor(each.astype(float))[group] for each in layers]
            for layers in (networks.weights, networks.biases)
        )
        member = Perceptron(weights, [x[None] for x in biases], is_rectified=True)
        tables = indexable(networks)
        row = inputs[:, tables.sources[group]] * (gates * is_seen)
        output = member.forward(Recorder(), row)[-1]
        return log_softmax(output @ tables.readouts[group] + tables.offsets[group])
