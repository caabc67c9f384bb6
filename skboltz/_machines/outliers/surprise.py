"""How surprising each cell is given the rest of its row, and how odd the row is."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from ..._backend import Array, Backend
from ..._backend.arrays import logsumexp
from ..._data.codecs import Mixed
from ..._data.tables.base import Column
from ..._data.tables.categories import Categories
from ..._data.tables.dates import Dates
from ..._data.tables.numbers import Numbers, tail_cost
from ..._model.column_networks import OPEN
from ..autoregressive import Autoregressive
from .marginals import Marginals
from .neighbourhoods import N_SMALL, Neighbourhoods

# The oddest cell counts so many more times, since one wrong cell makes a row wrong.
_ODDEST_WEIGHT = 3
# An error is the value of another row, or with this chance any value in the range.
_ARBITRARY = 0.2
# A column with no rare state seldom gets a new one, so that costs this much more.
_NOVELTY = 0.5


class _Judged(NamedTuple):
    """Each has a column for each group of units."""

    states: Array
    # Those that the other groups are predicted from.
    trusted: Array
    # The log-probability of the state given the rest, and the cell's cost in nats.
    logs: Array
    cost: Array
    # The log-width of its bin, what its value costs over an average one there, and the
    # log-odds that it is an error.
    width: Array
    excess: Array
    odds: Array


class ByConditionals:
    """Judges each cell by its column's network, which predicts it from the others."""

    def __init__(
        self,
        model: Autoregressive,
        marginals: Sequence[Any] = (),
        neighbourhoods: Sequence[Any] = (),
    ) -> None:
        """A detector of format 4 has the fields of neither."""
        codec, self._model, self._marginals = model.codec, model, Marginals(*marginals)
        self._neighbourhoods = Neighbourhoods(*neighbourhoods) if marginals else None
        # About the most values that a row needs at once.
        self.width = max(len(codec.owners) + sum(model.hidden_sizes), N_SMALL)
        self._columns, self._chain = codec.columns, model.chain(Backend(np.float64))
        names = [x.part_names if isinstance(x, Dates) else [""] for x in codec.columns]
        # Each group's column; whether it is the first there, and whether it tells time.
        self._owners = np.repeat(np.arange(len(names)), list(map(len, names)))
        self._is_first = np.diff(self._owners, prepend=-1) > 0
        self._tells_time = self._is_first | (np.concatenate(names) == "month")
        self._are_codes, are_far = _far_states(codec, self._marginals)
        self._tables = list(map(_table, codec.parts, are_far))

    def terms(self, cells: Array) -> Array:
        """Score rows by the cost of all cells, the odds of a wrong one, and distances.

        The first is a pseudo-likelihood, which ranks rows as well as the likelihood.
        """
        found = self._judged(cells)
        total = (found.cost + found.width).sum(axis=1)
        total += _ODDEST_WEIGHT * logsumexp(found.excess)
        if self._neighbourhoods:
            distances = self._neighbourhoods.distances(self._columns, cells)
        else:  # Format 4 has the likelihood in two orders, and no distances.
            total -= self._chain.log_likelihood(found.states, self._model.orders[:2])
            total += found.logs.sum(axis=1)
            distances = np.zeros((len(cells), 2))
        return np.column_stack([total, logsumexp(found.odds), distances])

    def explained(self, cells: Array) -> tuple[Array, Array]:
        """Get each cell's surprise in nats, and the cell that was expected there."""
        found, codec, means = self._judged(cells), self._model.codec, []
        surprises = np.logaddexp(found.odds, 0) if self._neighbourhoods else found.cost
        surprises = np.add.reduceat(surprises, np.flatnonzero(self._is_first), axis=1)
        for group, logs in enumerate(self._chain.given_the_rest(found.trusted)):
            chances = softmax(np.where(self._are_codes[group], -np.inf, logs), axis=1)
            means.append(chances @ codec.parts[group].units(np.arange(logs.shape[1])))
        return surprises, codec.decode(np.hstack(means))

    def _judged(self, cells: Array) -> _Judged:
        marginals, owners = self._marginals, self._owners
        parts = [part for column in self._columns for part in column.parts]
        pairs = zip(self._columns, cells.T.copy(), strict=True)
        values = [each for column, own in pairs for each in column.split(own)]
        is_later = marginals.are_later(cells)[:, owners] & self._tells_time
        states = np.where(is_later, OPEN, self._states(values))
        is_value = (states != OPEN) & (states < [each.n_used for each in parts])
        beyond = marginals.distances(cells)[:, owners] * (is_value & self._is_first)
        # A wild cell says nothing about the others, so two cannot vouch for each other.
        trusted = np.where(beyond > 1, OPEN, states)
        logs, width, error, usual, far_share = self._conditionals(states, trusted)

        remoteness = [x.remoteness(own) for x, own in zip(parts, values, strict=True)]
        # Lying far out is no error where the rest of the row makes it likely.
        far = (1 - 2 * far_share) * tail_cost(beyond)
        far = np.maximum(np.column_stack(remoteness), far)
        is_new = (states == OPEN) & ~is_later
        within = np.where(is_value, far + marginals.fraction_costs(cells)[:, owners], 0)
        within += is_new * math.log(self._model.n_rows + 1)
        logs = logs * (states != OPEN)
        cost = within - logs
        odds = cost + np.where(states == OPEN, _NOVELTY * within, error)
        # A cell with no value costs what its value would have cost on average.
        width = np.where(is_value, width, usual)
        excess = cost + width - usual
        return _Judged(states, trusted, logs, cost, width * ~is_later, excess, odds)

    # The ONNX export runs all of the above, and has its own form of these two.

    def _states(self, values: list[Array]) -> Array:
        pairs = zip(self._model.codec.parts, values, strict=True)
        return np.column_stack([part.states(own) for part, own in pairs])

    def _conditionals(self, states: Array, trusted: Array) -> Array:
        logs = self._chain.given_the_rest(trusted)
        return np.transpose(list(map(conditional_terms, logs, states.T, self._tables)))


def conditional_terms(logs: Array, states: Array, table: Array) -> Array:
    """Get five columns for a group, given its log-probabilities and its `_table`.

    They are the log-probability, the log-width and the log-probability as an error of
    each row's state, and then the mean cost of a value and the share of far ones.
    """
    is_value, widths, is_far, errors = table
    chances = np.exp(logs) * is_value
    total = chances @ is_value
    usual = (chances @ widths - np.vecdot(chances, logs)) / total + np.log(total)
    own = np.take_along_axis(logs, states[:, None], 1), widths[states], errors[states]
    return np.column_stack([*own, usual, chances @ is_far / total])


def _table(part: Column, is_far: Array) -> Array:
    """Tabulate the states for `conditional_terms`."""
    widths, is_value = part.log_widths, np.arange(len(is_far)) < max(part.n_used, 1)
    errors = np.log((1 - _ARBITRARY) * part.shares + _ARBITRARY * softmax(widths))
    if isinstance(part, Categories) and part.n_own < part.n_used:
        # A new name is as surprising as new names are rare, whichever one it is.
        errors[part.n_own] = -np.log(part.masses[part.n_own :].sum())
    return np.array([is_value, widths, is_far, errors])


def _far_states(codec: Mixed, marginals: Marginals) -> "zip[Any]":
    """Mark each group's bins outside the bulk: those of codes, and the others."""
    found: list[Array] = []
    fields = marginals.low, marginals.high, marginals.mode
    for column, (low, high, mode, _) in zip(
        codec.columns, np.broadcast(*fields, codec.spans), strict=True
    ):
        found += [np.zeros((2, len(each.shares)), bool) for each in column.parts]
        if isinstance(column, Numbers):
            is_inside = (column.ends[:, 1] > low) & (column.ends[:, 0] < high)
            is_inside |= column.spikes == mode
            is_far = ~np.logical_or.reduceat(is_inside, column.firsts)
            # Among a few levels, such as a price list's, a far one need not be a code.
            is_code = column.lone_spikes[1] & (len(column.masses) > 10)
            found[-1][:, : len(is_far)] = is_far & [is_code, ~is_code]
    return zip(*found, strict=True)
