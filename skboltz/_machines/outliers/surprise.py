"""How surprising each cell is given the rest of its row, and how odd the row is."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import entr, logsumexp, softmax

from ..._backend import Array, Backend
from ..._data.codecs import Mixed
from ..._data.rows import Rows, blocks
from ..._data.tables.base import Column
from ..._data.tables.categories import Categories
from ..._data.tables.coder import Coder
from ..._data.tables.dates import Dates
from ..._data.tables.numbers import Numbers, tail_cost
from ..._model.column_networks import OPEN
from ..autoregressive import Autoregressive
from ..density import Density
from .marginals import Marginals

# The oddest cell counts so many more times, since one wrong cell makes a row wrong.
ODDEST_WEIGHT = 3
N_ORDERS, _N_CANDIDATES = 2, 16
# An error is the value of another row, or with this chance any value in the range.
_ARBITRARY = 0.2
# A column with no rare state seldom gets a new one, so that costs this much more.
NOVELTY = 0.5


class _Cells(NamedTuple):
    """For rows of cells: the two columns of `oddness`, and those of `surprise`."""

    oddness: Array
    surprise: Array
    expected: Array


def oddness(model: Density, cells: Array, marginals: Marginals | None) -> Array:
    """Score rows of cells in two ways, each up to a constant.

    The first is by the density. The second is the log-odds that one cell is an error,
    and is 0 unless the model is autoregressive.
    """
    if isinstance(model, Autoregressive):
        return _by_chain_rule(model, cells, marginals).oddness
    return np.outer(model.log_density(_coded(model, cells), 0.0), [-1, 0])


def surprise(
    model: Density, cells: Array, marginals: Marginals | None, coding: Mixed
) -> tuple[Array, Array]:
    """Get each cell's surprise in nats, and the cell that was expected there.

    A model of plain numbers tries values of ``coding``.
    """
    if isinstance(model, Autoregressive):
        return _by_chain_rule(model, cells, marginals, explains=True)[1:]
    coding = model.codec if isinstance(model.codec, Mixed) else coding
    own = model.log_numerators(_coded(model, cells))
    surprises, expected = np.zeros(cells.shape), np.full(cells.shape, np.nan)
    for place, column in enumerate(coding.columns):
        values = getattr(column, "own_levels", getattr(column, "centres", None))
        if values is None:
            low, high = coding.input_range[:, place]
            values = np.linspace(low, high, _N_CANDIDATES)
        for part in (
            blocks(len(cells), len(values) * cells.shape[1]) if len(values) else ()
        ):
            tried = np.repeat(cells[part], len(values), axis=0)
            tried[:, place] = np.resize(values, len(tried))
            scores = model.log_numerators(_coded(model, tried)).reshape(-1, len(values))
            surprises[part, place] = np.maximum(
                logsumexp(scores, axis=1) - own[part], 0
            )
            expected[part, place] = values[scores.argmax(axis=1)]
        if coding is model.codec and isinstance(column, Column):
            is_known = ~np.isnan(cells[:, place])
            surprises[is_known, place] += column.remoteness(cells[is_known, place])
    return surprises, expected


def _coded(model: Density, cells: Array) -> Rows:
    """Odd values are what is looked for, so a table gets no warning of them."""
    codec = model.codec
    return (
        codec.rows_of(cells, None, False)
        if isinstance(codec, Mixed)
        else codec.encode(cells)
    )


def log_errors(part: Column) -> Array:
    """Get the log-probability that a wrong cell has each state."""
    anywhere = softmax(part.log_widths)
    logs: Array = np.log((1 - _ARBITRARY) * part.shares + _ARBITRARY * anywhere)
    if isinstance(part, Categories) and part.n_own < part.n_used:
        # A new name is as surprising as new names are rare, whichever one it is.
        logs[part.n_own] = -np.log(part.masses[part.n_own :].sum())
    return logs


def far_states(codec: Mixed, marginals: Marginals) -> list[Array]:
    """Mark each group's bins outside the bulk: a row of codes, a row of others."""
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
    return found


def layout(codec: Mixed) -> tuple[Array, Array, Array]:
    """Get each group's column, and mark the first groups and those that tell time."""
    counts = [len(each.parts) for each in codec.columns]
    columns = np.repeat(np.arange(len(counts)), counts)
    is_first = np.diff(columns, prepend=-1) > 0
    names = [x.part_names if isinstance(x, Dates) else [""] for x in codec.columns]
    return columns, is_first, is_first | (np.concatenate(names) == "month")


def _by_chain_rule(
    model: Autoregressive,
    cells: Array,
    learned: Marginals | None,
    explains: bool = False,
) -> _Cells:
    """Add minus a row's log-density and the excess surprise of its oddest cell."""
    codec, chain = model.codec, model.chain(Backend(np.float64))
    marginals = learned or Marginals()
    parts, (columns, is_first, tells_time) = codec.parts, layout(codec)
    widths, errors = [x.log_widths for x in parts], list(map(log_errors, parts))
    are_far, unheard_of = far_states(codec, marginals), math.log(model.n_rows + 1)

    def on_block(cells: Array) -> _Cells:
        values = [each for _, each in Coder(codec.columns).by_part(cells)]
        states = np.column_stack(
            [x.states(v) for x, v in zip(parts, values, strict=True)]
        )
        is_later = marginals.are_later(cells)[:, columns] & tells_time
        states[is_later] = OPEN
        are_values = (states != OPEN) & (states < [each.n_used for each in parts])
        beyond = marginals.distances(cells)[:, columns] * (are_values & is_first)
        fractions = marginals.fraction_costs(cells)[:, columns]
        total = -chain.log_likelihood(states, model.orders[:N_ORDERS])
        surprises, excesses, odds = np.zeros((3, *states.shape))
        means, rows = [], np.arange(len(cells))
        # A wild cell says nothing about the others, so two cannot vouch for each other.
        trusted = np.where(beyond > 1, OPEN, states)
        for group, logs in enumerate(chain.given_the_rest(trusted)):
            part, own, width = parts[group], states[:, group], widths[group]
            is_value, is_counted = are_values[:, group], ~is_later[:, group]
            chances = softmax(logs[:, : max(part.n_used, 1)], axis=1)
            # Lying far out is no error where the rest of the row makes it likely.
            is_code, is_far = are_far[group]
            unexplained = 1 - 2 * chances @ is_far[: chances.shape[1]]
            far = np.maximum(
                part.remoteness(np.where(is_value, values[group], 0)),
                unexplained * tail_cost(beyond[:, group]),
            )
            within = np.where(own == OPEN, unheard_of * is_counted, 0.0)
            within += np.where(is_value, far + fractions[:, group], 0)
            surprises[:, group] = within - (own != OPEN) * logs[rows, own]
            # A cell with no value costs what its value would have cost on average.
            usual = (entr(chances) + chances * width[: chances.shape[1]]).sum(axis=1)
            spread = np.where(is_value, width[own], usual)
            total += within + spread * is_counted
            excesses[:, group] = surprises[:, group] + spread - usual
            error = np.where(own == OPEN, NOVELTY * within, errors[group][own])
            odds[:, group] = surprises[:, group] + error
            if explains:
                chances = softmax(np.where(is_code, -np.inf, logs), axis=1)
                means.append(chances @ part.units(np.arange(logs.shape[1])))
        total += ODDEST_WEIGHT * logsumexp(excesses, axis=1)
        if learned:  # Detectors of format 4 give minus the log-probability.
            surprises = np.logaddexp(odds, 0)
        return _Cells(
            np.c_[total, logsumexp(odds, axis=1)],
            np.add.reduceat(surprises, np.flatnonzero(is_first), axis=1),
            codec.decode(np.hstack(means)) if explains else cells,
        )

    width = len(codec.owners) + sum(model.hidden_sizes)
    found = [on_block(cells[part]) for part in blocks(len(cells), width)]
    return _Cells(*map(np.concatenate, zip(*found, strict=True)))
