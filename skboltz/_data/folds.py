"""Folds: by class, or by the rows' values, so that a new row has one too."""

import numpy as np

from .._backend import Array
from .codecs import Mixed
from .rows import Rows, blocks
from .storage import Matrix
from .tables.coder import Coder

N_FOLDS = 4


def in_dealing_order(index: Array, codes: Array | None) -> Array:
    """Shuffle rows, always alike, so that every k-th of them is a fair share.

    Given all rows' class ``codes``, that holds for each class. A class's only row is
    left out, since a model without it could have learned nothing about it.
    """
    index = np.random.default_rng(0).permutation(index)
    if codes is None:
        return index
    index = index[np.bincount(codes[index])[codes[index]] > 1]
    return index[np.argsort(codes[index], kind="stable")]


def fold_keys(coding: Mixed) -> list[Array]:
    """Get what each state of each group adds to a row's hash, with no state last."""
    rng = np.random.RandomState(0)  # Its stream never changes.
    sizes = (len(each.shares) + 1 for each in coding.parts)
    return [rng.randint(2**40, size=size, dtype=np.int64) for size in sizes]


def hashes(coding: Mixed, X: Matrix, index: Array) -> tuple[Array, Array]:
    """Hash rows by their states, so that a far value stays in one fold.

    Also mark the rows that have a rare value among the most extreme of its column.
    """
    cells, keys = Rows.of(coding.cells_of(X)), fold_keys(coding)
    totals, is_extreme = np.zeros(len(index), np.int64), np.zeros(len(index), bool)
    for part in blocks(len(index), X.shape[1]):
        groups = Coder(coding.columns).by_part(cells.read(index[part], float))
        for key, (group, own) in zip(keys, groups, strict=True):
            totals[part] += key[group.states(own)]
            low, high = getattr(group, "core", (-np.inf, np.inf))
            is_outside = (own < low) | (group.without_words(own) > high)
            is_extreme[part] |= is_outside & ~np.isin(own, getattr(group, "spikes", []))
    return totals, is_extreme


def training_weights(coding: Mixed, X: Matrix, weight: Array) -> list[Array]:
    """Weigh the rows for each fold's model, so that each of its own is left out once.

    Of c rows in the same states it keeps c - 1, or it would never see a common row.
    """
    totals, is_extreme = hashes(coding, X, np.arange(len(weight)))
    alike = np.unique(totals, return_inverse=True)[1]
    # Whole weights are counts of rows.
    counts = np.bincount(alike, weight > 0 if (weight % 1).any() else weight)[alike]
    kept = ~is_extreme * (1 - 1 / np.maximum(counts, 1))
    found = (weight * np.where(totals % N_FOLDS == k, kept, 1) for k in range(N_FOLDS))
    return [each if each.any() else weight for each in found]
