"""The likelihood of rows in which some columns are not known."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr, softmax

from .._backend import Array
from .._data.rows import blocks
from .._model.units import Units


def sum_out_missing(
    numerator: Callable[[Array], Array],
    units: Units,
    owners: Array,
    rows: Array,
    means: Array,
) -> Array:
    """Sum ``exp(numerator)`` over the states of the columns whose units are NaN.

    Each such column in turn is enumerated, with the others at their means so far. For
    an RBM that is exact with one missing value, and a lower bound with more.
    """
    missing = np.isnan(rows)
    rows, (total, entropy) = np.where(missing, means, rows), np.zeros((2, len(rows)))
    for column in np.unique(owners[missing.any(axis=0)]):
        own = np.flatnonzero(owners == column)
        part, index = units.selected(own), np.flatnonzero(missing[:, own[0]])
        states = part.states(len(own), np.arange(round(2 ** part.bits(len(own)))))
        for block in blocks(len(index), len(states) * rows.shape[1]):
            picks = index[block]
            whole = np.repeat(rows[picks], len(states), axis=0)
            whole[:, own] = np.tile(states, (len(picks), 1))
            scores = numerator(whole).reshape(len(picks), -1)
            chances = softmax(scores, axis=1)
            rows[np.ix_(picks, own)] = chances @ states
            entropy[picks] += entr(chances).sum(axis=1)
            total[picks] = np.vecdot(chances, scores)
    return total + entropy
