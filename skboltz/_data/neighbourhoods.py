"""A row's root-mean-square distance from the nearest large share of the training rows.

That is its "distance to measure" (Chazal, Cohen-Steiner and Mérigot 2011). A group
smaller than that share cannot vouch for its own rows, however dense it is. Only a few
neighbourhoods are tried, and a table holds what each state adds to the square
for each, so that no training row is kept.
"""

import numpy as np
from scipy import sparse

from .._backend import Array
from .codecs import Mixed
from .tables.base import UNKNOWN, Column
from .tables.numbers import Numbers

_SHARE, _N_NEIGHBOURHOODS = 0.35, 64


def neighbourhoods(coding: Mixed, states: Array, counts: Array) -> Array:
    """Learn the table of (all groups' states x neighbourhoods) from rows of states.

    A group ``counts`` once or not at all.
    """
    rows, pairs = _one_hot(coding, states), zip(coding.parts, counts, strict=True)
    blocks = [sparse.coo_array(count * _steps(part)) for part, count in pairs]
    steps = sparse.block_diag(blocks, "csr")
    centres = rows[:: -(-len(states) // _N_NEIGHBOURHOODS)]
    apart = rows @ (centres @ steps).T.toarray()
    is_near = apart <= np.quantile(apart, _SHARE, axis=0)
    table: Array = steps @ (rows.T @ (is_near / is_near.sum(axis=0)))
    return table


def distances(coding: Mixed, table: Array, states: Array) -> Array:
    found: Array = np.sqrt((_one_hot(coding, states) @ table).min(axis=1))
    return found


def places_of(coding: Mixed) -> tuple[Array, Array]:
    """Find the row of each group's first state in the table, and that of no state."""
    sizes = np.array([len(each.shares) + 1 for each in coding.parts])
    return np.cumsum(sizes) - sizes, np.cumsum(sizes) - 1


def _one_hot(coding: Mixed, states: Array) -> sparse.csr_array:
    firsts, lasts = places_of(coding)
    places = np.where(states == UNKNOWN, lasts, firsts + states).ravel()
    starts = np.arange(0, len(places) + 1, len(firsts))
    shape = len(states), lasts[-1] + 1
    return sparse.csr_array((np.ones(len(places)), places, starts), shape)


def _steps(part: Column) -> Array:
    """Get the squared distances between a group's states, with no state last."""
    steps = 1 - np.eye(len(part.shares) + 1)
    if isinstance(part, Numbers):
        values = part.centres / (np.sqrt(part.spread * np.ptp(part.core) / 5) or 1)
        shares, count = part.shares[: len(values)], len(values)
        # A missing value or a word is as far as a random value, and one step more.
        mixtures = np.vstack(
            [np.eye(count), *[shares / shares.sum()] * (len(steps) - count)]
        )
        steps[:count, :count] = 0
        steps += mixtures @ np.subtract.outer(values, values) ** 2 @ mixtures.T
    return steps
