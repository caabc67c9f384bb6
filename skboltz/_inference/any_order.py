"""Exact likelihoods, draws and conditionals of `ColumnNetworks`, a column at a time.

A row is given as each group's state, in which `OPEN` marks one that is not known.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp

from .._backend import Array, Backend
from .._model.column_networks import OPEN, ColumnNetworks
from .._model.units import GroupedUnits

# Several conditions on a row are met by resampling among so many candidates.
_N_CANDIDATES = 64


class Chain:
    """The chain rule over a row's groups of units, in any order."""

    def __init__(
        self, ops: Backend, networks: ColumnNetworks, units: GroupedUnits
    ) -> None:
        self._ops, self._networks, self._groups = ops, networks, units.groups
        self._spans = [slice(*ends) for ends in pairwise(units.groups.edges.tolist())]

    def states_of(self, rows: Array) -> Array:
        """Read rows of units, of which NaN are `OPEN`. A state is the last unit on."""
        groups = self._groups
        states = np.maximum.reduceat(rows * groups.places, groups.edges[:-1], axis=1)
        return np.nan_to_num(states, nan=OPEN).round().astype(np.int64)

    def units_of(self, states: Array) -> Array:
        pairs = zip(self._units_by_state, states.T, strict=True)
        return np.hstack([units[each] for units, each in pairs])

    def log_likelihood(self, states: Array, orders: Array) -> Array:
        """Score rows under an even mixture of orders, which put `OPEN` groups last."""
        totals, rows = np.zeros((len(orders), len(states))), np.arange(len(states))
        for total, order in zip(totals, orders, strict=True):
            inputs = self._networks.inputs(np.full_like(states, OPEN))
            for group in order:
                own = states[:, group]
                total += (own != OPEN) * self._log_chances(inputs, group)[rows, own]
                self._networks.write(inputs, group, own)
        mixed: Array = logsumexp(totals, axis=0, b=1 / len(orders))
        return mixed

    def log_chances(self, states: Array, group: int) -> Array:
        """Get a group's log-probabilities, given all the others that are known."""
        return self._log_chances(self._networks.inputs(states), group)

    def given_the_rest(self, states: Array) -> list[Array]:
        """Get the `log_chances` of each group."""
        inputs = self._networks.inputs(states)
        return [self._log_chances(inputs, group) for group in range(len(self._spans))]

    def means(self, states: Array, bias: Array) -> Array:
        """Get the units' means: each `OPEN` group's given the known ones."""
        inputs = self._networks.inputs(states)
        means = self.units_of(states).astype(np.float64)
        for group, extra in enumerate(self._by_state(bias)):
            if len(rows := np.flatnonzero(states[:, group] == OPEN)):
                odds = np.exp(self._log_chances(inputs, group, rows) + extra)
                chances = odds / odds.sum(axis=1, keepdims=True)
                means[rows, self._spans[group]] = chances @ self._units_by_state[group]
        return means

    def drawn(
        self,
        states: Array,
        orders: Array,
        rng: np.random.Generator,
        bias: Array,
        evidence: Array | None = None,
    ) -> Array:
        """Draw the `OPEN` groups after the known ones, each row in one of the orders.

        ``bias`` is added to each unit's field. ``evidence`` has, for each state, the
        log-probability that a value in it meets the conditions on the rows.
        """
        states, extra = states.copy(), self._by_state(bias)
        if evidence is not None:
            states = self._meeting(states, evidence, rng)
        picks = rng.integers(len(orders), size=len(states))
        for index, order in enumerate(orders):
            if len(own := states[picks == index]):
                self._draw(own, order, extra, rng)
                states[picks == index] = own
        return states

    def _meeting(
        self, states: Array, evidence: Array, rng: np.random.Generator
    ) -> Array:
        """Draw the groups that have conditions, by importance resampling."""
        extra = [evidence[span] for span in self._spans]
        groups = [group for group, each in enumerate(extra) if each.any()]
        count = _N_CANDIDATES if len(groups) > 1 else 1
        candidates = np.repeat(states, count, axis=0)
        log_weights = self._draw(candidates, groups, extra, rng).reshape(-1, count)
        best = np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=1)
        chosen: Array = candidates[count * np.arange(len(states)) + best]
        return chosen

    def _draw(
        self,
        states: Array,
        order: Iterable[int],
        extra: list[Array],
        rng: np.random.Generator,
    ) -> Array:
        """Draw in place, and return each row's log-weight for the ``extra`` scores."""
        inputs = self._networks.inputs(states)
        log_weights = np.zeros(len(states))
        for group in order:
            if len(rows := np.flatnonzero(states[:, group] == OPEN)):
                scores = self._log_chances(inputs, group, rows) + extra[group]
                highest = scores.max(axis=1, keepdims=True)
                totals = np.exp(scores - highest).cumsum(axis=1)
                goals = rng.random((len(rows), 1)) * totals[:, -1:]
                states[rows, group] = np.sum(totals <= goals, axis=1)
                log_weights[rows] += highest[:, 0] + np.log(totals[:, -1])
                self._networks.write(inputs, group, states[:, group])
        return log_weights

    @cached_property
    def _units_by_state(self) -> list[Array]:
        places, reach, found = self._groups.places, self._groups.reach, []
        for span in self._spans:
            states = places[span, None]
            is_on = (places[span] <= states) & (states <= places[span] + reach[span])
            found.append(is_on)
        return found

    def _by_state(self, field: Array) -> list[Array]:
        pairs = zip(self._units_by_state, self._spans, strict=True)
        return [units @ field[span] for units, span in pairs]

    def _log_chances(
        self, inputs: Array, group: int, rows: Array | slice = slice(None)
    ) -> Array:
        ops, networks, size = self._ops, self._networks, self._groups.sizes[group]
        read = inputs.T[networks.sources[group]][:, rows]
        read[networks.columns_read[group] == group] = 0
        member = networks.member(group).converted(ops.borrow)
        output = member.forward(ops, np.ascontiguousarray(read, ops.dtype).T)[-1]
        logits = ops.zeros(len(output), size)
        ends = networks.readouts[group, :, :size], networks.offsets[group, None, :size]
        ops.matmul(logits, output, *map(ops.borrow, ends))
        logits -= logits.max(axis=1, keepdims=True)
        totals = np.exp(logits).sum(axis=1, keepdims=True, dtype=np.float64)
        logs: Array = logits - np.log(totals)
        return logs
