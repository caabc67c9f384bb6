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
    where,
)
from ._layers import rectified_layers

# The score of a state that a group does not have.
_NEVER = -1e30


@dataclass(frozen=True)
class Chain:
    """As `any_order.Chain`, with a row in each table for each state of each group."""

    model: Autoregressive

    def added(self, states: Tensor, group: Tensor) -> Tensor:
        """Get what a group adds to the first field, which is 0 if it has no state."""
        network, edges = self.model.network, self.model.codec.units.groups.edges
        centres = np.add.reduceat(network.centre.T * network.weights[0], edges[:-1])
        table = self._by_state(network.weights[0]) - centres[self.model.codec.owners]
        own = states.take(group)
        places = where(own.equals(UNKNOWN), -1.0, own + look_up(1.0 * edges, group))
        return look_up(np.vstack([table, 0 * table[:1]], dtype=np.float32), places)

    def whole_field(self, states: Tensor) -> Tensor:
        """Compute the first field from all groups that have a state."""
        network, groups = self.model.network, self.model.codec.units.groups
        own = states.take(groups.owners)
        is_on = (own >= groups.places) & (own <= groups.places + groups.reach)
        units = where(own.equals(UNKNOWN), 0.0, is_on.cast(DOUBLE) - network.centre)
        return units @ network.weights[0] + network.biases[0]

    def top(self, field: Tensor) -> Tensor:
        return rectified_layers(self.model.network, field)[-1]

    def scores(self, top: Tensor, group: Tensor) -> Tensor:
        """Score a group's states, which are padded to the width of the widest."""
        network, groups = self.model.network, self.model.codec.units.groups
        slots, is_padding = groups.slots
        weights = self._by_state(network.weights[-1].T).astype(np.float32)
        biases = np.where(
            is_padding, _NEVER, self._by_state(network.biases[-1][0])[slots]
        )
        own = apply("Gather", weights.T, look_up(slots, group), axis=1)
        return top @ own + look_up(biases, group)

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
        (n_orders, n_groups), bias = orders.shape, self.model.network.biases[0]

        def step(
            index: Tensor, states: Tensor, field: Tensor, totals: Tensor
        ) -> list[Tensor]:
            group, order = (
                look_up(orders.ravel(), index),
                index.cast(DOUBLE) // n_groups,
            )
            field = where(index.cast(DOUBLE).equals(order * n_groups), bias, field)
            scores = self.scores(self.top(field), group)
            logs = self.log_chance(scores, self.chosen(states, group))
            totals += logs * order.equals(np.arange(n_orders)).cast(DOUBLE)
            return [states, field + self.added(states, group), totals]

        zeros = 0 * states.take([0])
        start = states, zeros + bias, zeros + np.zeros(n_orders)
        return logsumexp(repeat(orders.size, step, *start)[-1]) - math.log(n_orders)

    @property
    def _places(self) -> Array:
        return np.arange(self.model.codec.units.groups.sizes.max())

    def _by_state(self, by_unit: Array) -> Array:
        """Add up the rows of the units that each state turns on."""
        codec = self.model.codec
        spans = np.split(by_unit.astype(float), codec.units.groups.edges[1:-1])
        pairs = zip(codec.parts, spans, strict=True)
        return np.concatenate([x.units(np.arange(len(own))) @ own for x, own in pairs])


def log_likelihood(model: Autoregressive, states: Tensor) -> Tensor:
    """Score states as `log_density` does, to which a column of no values is missing."""
    is_empty = np.array([not each.n_used for each in model.codec.parts])
    missing = np.array([each.n_values for each in model.codec.parts], float)
    return Chain(model).log_likelihood(where(is_empty, missing, states), model.orders)


def is_own(group: Tensor, n_groups: int) -> Tensor:
    return apply("Equal", group.cast(INTEGER), np.arange(n_groups))
