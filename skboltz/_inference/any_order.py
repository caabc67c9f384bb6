"""Exact likelihoods, draws and conditionals of a `Conditioner`, a column at a time.

A row is given as each group's state, in which `OPEN` marks one that is not known.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from scipy.special import log_softmax, logsumexp

from .._backend import Array, Backend
from .._model.conditioner import Conditioner
from .._model.units import GroupedUnits

OPEN = -1
# Several conditions on a row are met by resampling among so many candidates.
_N_CANDIDATES = 64


class Chain:
    """The chain rule over a row's groups of units, in any order."""

    def __init__(self, ops: Backend, network: Conditioner, units: GroupedUnits) -> None:
        self._ops, self._network, self._units = (
            ops,
            network.converted(ops.borrow),
            units,
        )
        self._spans = [slice(*ends) for ends in pairwise(units.groups.edges.tolist())]
        groups, self._codes = units.groups, []
        # By group: what each state adds to the first field, where OPEN adds nothing.
        self._embeddings, self._readouts = [], []
        for span in self._spans:
            places, states = (
                groups.places[span],
                np.arange(span.stop - span.start)[:, None],
            )
            codes = (places <= states) & (states <= places + groups.reach[span])
            self._codes.append(codes := codes.astype(ops.dtype))
            added = (codes - network.centre[:, span]) @ network.weights[0][span]
            self._embeddings.append(np.vstack([added, 0 * added[:1]], dtype=ops.dtype))
            output = network.weights[-1], network.biases[-1]
            self._readouts.append(
                [ops.copy(each[:, span] @ codes.T) for each in output]
            )

    def states_of(self, rows: Array) -> Array:
        """Read rows of units, of which NaN are `OPEN`."""
        groups = self._units.groups
        places = self._units.chances(rows) * groups.places
        states = np.add.reduceat(places, groups.edges[:-1], axis=1)
        return np.nan_to_num(states, nan=OPEN).round().astype(np.int64)

    def units_of(self, states: Array) -> Array:
        return np.hstack(
            [codes[each] for codes, each in zip(self._codes, states.T, strict=True)]
        )

    def log_likelihood(self, states: Array, orders: Array) -> Array:
        """Score rows under an even mixture of orders, which put `OPEN` groups last."""
        totals, rows = np.zeros((len(orders), len(states))), np.arange(len(states))
        for total, order in zip(totals, orders, strict=True):
            field = self._field(states, [])
            for group in order:
                own = states[:, group]
                total += (own != OPEN) * self._log_chances(field, group)[rows, own]
                field += self._embeddings[group][own]
        mixed: Array = logsumexp(totals, axis=0, b=1 / len(orders))
        return mixed

    def given_the_rest(self, states: Array) -> list[Array]:
        """Get each group's log-probabilities, given all the others that are known."""
        field = self._field(states, range(len(self._spans)))
        return [
            self._log_chances(field - added[states[:, group]], group)
            for group, added in enumerate(self._embeddings)
        ]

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
        field = self._field(states, range(len(self._spans)))
        log_weights = np.zeros(len(states))
        for group in order:
            if len(rows := np.flatnonzero(states[:, group] == OPEN)):
                scores = self._log_chances(field[rows], group) + extra[group]
                highest = scores.max(axis=1, keepdims=True)
                totals = np.exp(scores - highest).cumsum(axis=1)
                goals = rng.random((len(rows), 1)) * totals[:, -1:]
                states[rows, group] = own = np.sum(totals <= goals, axis=1)
                log_weights[rows] += highest[:, 0] + np.log(totals[:, -1])
                field[rows] += self._embeddings[group][own]
        return log_weights

    def _by_state(self, field: Array) -> list[Array]:
        pairs = zip(self._codes, self._spans, strict=True)
        return [codes @ field[span] for codes, span in pairs]

    def _field(self, states: Array, groups: Iterable[int]) -> Array:
        """Compute the first hidden layer's field from some of the groups."""
        field = np.repeat(self._network.biases[0], len(states), axis=0)
        for group in groups:
            field += self._embeddings[group][states[:, group]]
        return field

    def _log_chances(self, field: Array, group: int) -> Array:
        ops, (weights, bias) = self._ops, self._readouts[group]
        scores = ops.zeros(len(field), bias.shape[1])
        ops.matmul(
            scores, self._network.hidden(ops, ops.borrow(field))[-1], weights, bias
        )
        logs: Array = log_softmax(scores.astype(np.float64), axis=1)
        return logs
