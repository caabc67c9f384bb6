"""How surprising each cell is given the rest of its row, and how odd the row is."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import entr, logsumexp, softmax

from .._backend import Array, Backend
from .._data.codecs import Mixed
from .._data.rows import Rows, blocks
from .._data.tables.base import Column
from .._data.tables.coder import Coder
from .._inference.any_order import OPEN
from .autoregressive import Autoregressive
from .density import Density

# The oddest cell counts so many more times, since one wrong cell makes a row wrong.
ODDEST_WEIGHT = 3
N_ORDERS, _N_CANDIDATES = 2, 16


class Surprise(NamedTuple):
    # For each row; for each cell, in nats; and the cell that the model expected there.
    oddness: Array
    surprise: Array
    expected: Array


def oddness(model: Density, cells: Array) -> Array:
    """Score rows of cells, up to a constant."""
    if isinstance(model, Autoregressive):
        return _by_chain_rule(model, cells).oddness
    return -model.log_density(_coded(model, cells), 0.0)


def surprise(model: Density, cells: Array, coding: Mixed) -> Surprise:
    """Also explain each cell. A model of plain numbers tries values of ``coding``."""
    if isinstance(model, Autoregressive):
        return _by_chain_rule(model, cells, explains=True)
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
    return Surprise(oddness(model, cells), surprises, expected)


def _coded(model: Density, cells: Array) -> Rows:
    """Odd values are what is looked for, so a table gets no warning of them."""
    codec = model.codec
    return (
        codec.rows_of(cells, None, False)
        if isinstance(codec, Mixed)
        else codec.encode(cells)
    )


def _by_chain_rule(
    model: Autoregressive, cells: Array, explains: bool = False
) -> Surprise:
    """Add minus a row's log-density and the excess surprise of its oddest cell."""
    codec, chain = model.codec, model.chain(Backend(np.float64))
    parts = codec.parts
    widths = [part.log_widths for part in parts]
    firsts = np.cumsum([0, *(len(column.parts) for column in codec.columns)])[:-1]
    unheard_of = math.log(model.n_rows + 1)

    def on_block(cells: Array) -> Surprise:
        values = [each for _, each in Coder(codec.columns).by_part(cells)]
        states = np.column_stack(
            [x.states(v) for x, v in zip(parts, values, strict=True)]
        )
        total = -chain.log_likelihood(states, model.orders[:N_ORDERS])
        surprises, excesses = np.zeros((2, *states.shape))
        means, rows = [], np.arange(len(cells))
        for group, logs in enumerate(chain.given_the_rest(states)):
            part, own, width = parts[group], states[:, group], widths[group]
            is_value = (own != OPEN) & (own < part.n_used)
            within = np.where(own == OPEN, unheard_of, 0.0)
            within[is_value] = part.remoteness(values[group][is_value])
            surprises[:, group] = within - (own != OPEN) * logs[rows, own]
            # A cell with no value costs what its value would have cost on average.
            chances = softmax(logs[:, : max(part.n_used, 1)], axis=1)
            usual = (entr(chances) + chances * width[: chances.shape[1]]).sum(axis=1)
            spread = np.where(is_value, width[own], usual)
            total += within + spread
            excesses[:, group] = surprises[:, group] + spread - usual
            if explains:
                means.append(np.exp(logs) @ part.units(np.arange(logs.shape[1])))
        total += ODDEST_WEIGHT * logsumexp(excesses, axis=1)
        expected = codec.decode(np.hstack(means)) if explains else cells
        return Surprise(total, np.add.reduceat(surprises, firsts, axis=1), expected)

    width = len(codec.owners) + sum(model.hidden_sizes)
    found = [on_block(cells[part]) for part in blocks(len(cells), width)]
    return Surprise(*map(np.concatenate, zip(*found, strict=True)))
