"""An autoregressive model as a graph.

Its likelihood is a loop over the groups of units, whose constants come from tables.
"""

import math
from dataclasses import dataclass

import numpy as np

from .._backend import Array
from .._data.tables.base import UNKNOWN
from .._machines.autoregressive import Autoregressive
from ._graph import (
    DOUBLE,
    INTEGER,
    Tensor,
    apply,
    logsumexp,
    look_up,
    repeat,
    softmax,
    swish,
    where,
)

# The score of a state that a group does not have.
_NEVER = -1e30


@dataclass(frozen=True)
class Chain:
    """As `any_order.Chain`. The states of a group are padded to those of the widest."""

    model: Autoregressive

    def inputs(self, states: Tensor) -> Tensor:
        """As `ColumnNetworks.inputs`, from a table that has a stretch for each."""
        codes = [*self.model.network.codes, np.zeros((self._places.size, 1))]
        stretches = [np.append(0, each) for code in codes for each in code.T]
        starts = np.cumsum([0, *map(len, stretches[:-1])])
        groups = np.repeat(range(len(codes)), [each.shape[1] for each in codes])
        own = states.take(groups % (len(codes) - 1))
        return look_up(np.concatenate(stretches), own + (starts - UNKNOWN))

    def scores(
        self, inputs: Tensor, group: Tensor, is_seen: Tensor | None = None
    ) -> Tensor:
        """Get a group's logits from the other groups, or from some of its sources."""
        networks, groups = self.model.network, np.arange(len(self.model.codec.parts))
        table = np.array(list(map(networks.gates_of, groups.tolist())))
        gates = look_up(table * (networks.columns_read != groups[:, None]), group)
        gates = gates if is_seen is None else gates * is_seen.cast(DOUBLE)
        layer = inputs.take(look_up(networks.sources, group)) * gates
        for weights, biases in zip(networks.weights, networks.biases, strict=True):
            field = layer @ look_up(weights, group) + look_up(biases, group)
            layer = field if weights is networks.weights[-1] else swish(field)
        readout = look_up(networks.readouts, group)
        return layer @ readout + look_up(networks.offsets, group)

    def of_values(self, scores: Tensor, group: Tensor) -> Tensor:
        """Get the chances of a group's states, given that its cell has a value."""
        counts = [max(each.n_used, 1.0) for each in self.model.codec.parts]
        is_value = look_up(np.array(counts, float), group) > self._places
        return softmax(where(is_value, scores, _NEVER))

    def chosen(self, states: Tensor, group: Tensor) -> Tensor:
        """Mark each row's state of a group with 1."""
        return states.take(group.reshape(1)).equals(self._places).cast(DOUBLE)

    def log_chance(self, scores: Tensor, chosen: Tensor) -> Tensor:
        return (chosen * (scores - logsumexp(scores))).sum()

    def log_likelihood(self, states: Tensor, orders: Array) -> Tensor:
        (n_orders, n_groups), read = orders.shape, self.model.network.columns_read
        ranks = np.pad(np.argsort(orders), [(0, 0), (0, 1)]).astype(float)

        def step(index: Tensor, *carried: Tensor) -> list[Tensor]:
            states, inputs, totals = carried
            group = look_up(orders.ravel(), index)
            own = look_up(ranks, order := index.cast(DOUBLE) // n_groups)
            is_earlier = own.take(look_up(read, group)) < own.take(group)
            scores = self.scores(inputs, group, is_earlier)
            logs = self.log_chance(scores, self.chosen(states, group))
            totals += logs * order.equals(np.arange(n_orders)).cast(DOUBLE)
            return [states, inputs, totals]

        start = states, self.inputs(states), 0 * states.take([0] * n_orders)
        return logsumexp(repeat(orders.size, step, *start)[-1]) - math.log(n_orders)

    @property
    def _places(self) -> Array:
        return np.arange(self.model.codec.units.groups.sizes.max())


def log_likelihood(model: Autoregressive, states: Tensor) -> Tensor:
    """Score states as `log_density` does, to which a column of no values is missing."""
    is_empty = np.array([not each.n_used for each in model.codec.parts])
    missing = np.array([each.n_values for each in model.codec.parts], float)
    return Chain(model).log_likelihood(where(is_empty, missing, states), model.orders)


def is_own(group: Tensor, n_groups: int) -> Tensor:
    return apply("Equal", group.cast(INTEGER), np.arange(n_groups))
