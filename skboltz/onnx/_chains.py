"""An autoregressive model as a graph: its likelihood, and how odd a row is to it.

Each is a loop over the groups of units, which takes a group's constants from tables.
"""

import math
from dataclasses import dataclass

import numpy as np

from .._backend import Array
from .._data.tables.base import UNKNOWN, Column
from .._data.tables.categories import Categories
from .._data.tables.numbers import TAIL_POWER, TAIL_SCALE, Numbers
from .._machines.autoregressive import Autoregressive
from .._machines.surprise import N_ORDERS, ODDEST_WEIGHT
from ._graph import (
    DOUBLE,
    INTEGER,
    Tensor,
    apply,
    is_nan,
    log,
    logsumexp,
    look_up,
    padded,
    repeat,
    softmax,
    where,
)
from ._layers import rectified_layers
from ._tables import BEYOND, by_part, states_of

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


def oddness(model: Autoregressive, X: Tensor) -> Tensor:
    """As in `surprise._by_chain_rule`."""
    chain, parts, cells = Chain(model), model.codec.parts, by_part(model.codec, X)
    widths = padded([each.log_widths for each in parts], 0)
    n_used = np.array([each.n_used for each in parts], float)

    def step(group: Tensor, *carried: Tensor) -> list[Tensor]:
        cells, states, field, total, excesses = carried
        scores = chain.scores(chain.top(field - chain.added(states, group)), group)
        own, chosen = states.take(group.reshape(1)), chain.chosen(states, group)
        is_value = (own >= 0) & (own < look_up(n_used, group))
        within = where(own.equals(UNKNOWN), math.log(model.n_rows + 1), 0.0)
        within = where(is_value, _remoteness(parts, cells, group), within)
        chances, width = chain.of_values(scores, group), look_up(widths, group)
        usual = (chances * (width - log(chances))).sum()
        cost = within + where(is_value, (chosen * width).sum(), usual)
        excess = cost - chain.log_chance(scores, chosen) - usual
        excesses = where(is_own(group, len(parts)), excess, excesses)
        return [cells, states, field, total + cost, excesses]

    states = states_of(model.codec, cells)
    total = 0 - chain.log_likelihood(states, model.orders[:N_ORDERS])
    start = cells, states, chain.whole_field(states), total, 0 * states
    *_, total, excesses = repeat(len(parts), step, *start)
    return total + ODDEST_WEIGHT * logsumexp(excesses)


def is_own(group: Tensor, n_groups: int) -> Tensor:
    return apply("Equal", group.cast(INTEGER), np.arange(n_groups))


def _remoteness(parts: list[Column], cells: Tensor, group: Tensor) -> Tensor:
    """As `Column.remoteness`: a number's term and a category's, one of which is 0."""
    own = cells.take(group.reshape(1))
    own = where(is_nan(own), 0.0, own.clip(-BEYOND / 2, BEYOND / 2))
    ends = [
        x.ends if isinstance(x, Numbers) else np.array([-1, 1]) * BEYOND for x in parts
    ]
    knots = look_up(
        padded([np.r_[-BEYOND * 2, x.ravel(), BEYOND * 2] for x in ends]), group
    )
    after = (own > knots).cast(DOUBLE).sum()
    distances = (own - look_up(knots, after - 1)).at_most(look_up(knots, after) - own)
    scales = TAIL_SCALE * np.array([getattr(x, "spread", 1) or 1 for x in parts])
    is_outside = after - 2 * (after // 2)
    nats = TAIL_POWER * log(1 + is_outside * distances / look_up(scales, group))

    # The last level stands for all that are not listed.
    levels: list[Array] = [
        np.r_[x.levels, BEYOND] if isinstance(x, Categories) else np.zeros(0)
        for x in parts
    ]
    found = [x.remoteness(y) for x, y in zip(parts, levels, strict=True)]
    others = np.array([each[-1] if len(each) else 0 for each in found], float)
    is_level = own.equals(look_up(padded(levels), group)).cast(DOUBLE)
    steps = look_up(padded(found, 0) - others[:, None], group)
    return nats + (is_level * steps).sum() + look_up(others, group)
