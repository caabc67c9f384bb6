"""How odd a row is, by the density of the other folds and by its distance from all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from .._backend import Array
from .._data.codecs import Mixed
from .._data.folds import folds_of, states_of
from .._data.neighbourhoods import distances
from .._data.rows import Rows, blocks
from .._data.storage import Matrix
from .density import Density
from .limits import Limits
from .surprise import oddness, surprise

# Of the three `terms`: the least spread, since most rows may be alike, and the slope
# and the level of each in the score, in such spreads.
_LEAST_SPREADS, _SLOPES, _LEVELS = (2, 0.5, 0.3), (1, 1, 2), (0, 0, -2.5)
# "auto" flags what lies so many times as far under the median as this quantile does.
_FENCE, _TAIL = 6, 0.2
# With these as its `blend`, a score is the first term alone.
FIRST_TERM = np.array([[1, 0, 0], [0, -1e30, -1e30], [1, 1, 1]])


@dataclass(frozen=True, kw_only=True)
class Detector:
    # It reads all rows, for their folds and their distances.
    coding: Mixed
    neighbourhoods: Array
    # For each fold. The centre is the first term of a typical row.
    models: list[Density]
    limits: list[Limits]
    centres: Array
    # A score is minus a soft maximum of the terms: each one's slope, level and spread.
    blend: Array

    def terms(self, X: Matrix, index: Array) -> Array:
        """Get the two columns of `oddness`, and the distance from most rows."""
        terms = np.zeros((len(index), 3))
        for fold, places, cells, states in self._by_fold(X, index):
            terms[places, :2] = oddness(self.models[fold], cells, self.limits[fold])
            terms[places, 0] -= self.centres[fold]
            terms[places, 2] = distances(self.coding, self.neighbourhoods, states)
        return terms

    def scores(self, terms: Array) -> Array:
        slopes, levels, spreads = self.blend
        scores: Array = -spreads[0] * logsumexp(terms * slopes + levels, axis=1)
        return scores

    def explained(self, X: Matrix) -> Array:
        """Get each cell's surprise, and the cell that was expected in its place."""
        found = np.zeros((2, *X.shape))
        for fold, rows, cells, _ in self._by_fold(X, np.arange(X.shape[0])):
            model, limits = self.models[fold], self.limits[fold]
            found[0, rows], expected = surprise(model, cells, limits, self.coding)
            found[1, rows] = self.coding.translated(expected, model.codec)
        return found

    def _by_fold(
        self, X: Matrix, index: Array
    ) -> Iterator[tuple[int, Array, Array, Array]]:
        """Yield a fold, places in ``index``, its model's cells, and the states."""
        codecs = self.coding, *(each.codec for each in self.models)
        shared, *own = (Rows(each.cells_of(X), X.shape[1]) for each in codecs)
        for part in blocks(len(index), X.shape[1]):
            states = states_of(self.coding, shared.read(index[part], float))
            folds = folds_of(self.coding, states)
            for fold in np.unique(folds):
                places = part.start + np.flatnonzero(folds == fold)
                cells = own[fold].read(index[places], float)
                yield fold, places, cells, states[folds == fold]


def blend_of(terms: Array) -> Array:
    """Put the terms of the training rows on the scale of the first."""
    low, middle, high = np.quantile(terms, [0.25, 0.5, 0.75], axis=0)
    spreads = np.maximum((high - low) / 1.35, _LEAST_SPREADS)
    slopes = _SLOPES / spreads
    return np.array([slopes, _LEVELS - logsumexp(_LEVELS) - slopes * middle, spreads])


def threshold(scores: Array, weight: Array, share: float | None) -> float:
    """Find the score under which that share of the rows lies, or else the far tail."""
    values, codes = np.unique(scores, return_inverse=True)
    below = np.r_[0, np.bincount(codes, weight).cumsum()] / weight.sum()
    low, middle = values[np.searchsorted(below[1:], [_TAIL, 0.5])]
    if share is None:
        return float(middle - _FENCE * max(middle - low, _LEAST_SPREADS[0]))
    # Rows that tie are flagged together: if that is nearer the share, or they are odd.
    last = np.searchsorted(below[1:], share * (1 - 1e-9))
    is_odd = values[last] < middle - _LEAST_SPREADS[0] and below[last + 1] < _TAIL
    is_flagged = is_odd or below[last : last + 2].mean() <= share
    cut = min(last + is_flagged, len(values) - 1)
    return float(values[max(cut - 1, 0) : cut + 1].mean() - 1e-6 * (not cut))
