"""How odd a row is to what was learned from the other folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from ..._backend import Array
from ..._backend.arrays import logsumexp
from ..._data.codecs import Mixed
from ..._data.folds import N_FOLDS, hashes
from ..._data.rows import Rows, blocks
from ..._data.storage import Matrix
from ..autoregressive import Autoregressive
from ..density import Density
from .density import ByDensity
from .marginals import Marginals
from .neighbourhoods import Neighbourhoods
from .surprise import ByConditionals

# A row is odd if it lies where rows are sparse, has a cell that looks wrong, is in a
# far group, or has a cell that is surely wrong. Each has a column of slopes and a
# level, for the four `ByConditionals.terms` in their own spreads.
_SLOPES = np.array([[1, 0, 0, 0], [0, 1, 0, 5], [1.1, 0.1, -1, 0], [0, 0, 4, 0]])
_LEVELS = np.array([0, 0.2, -2.5, -25])
# Most rows may be alike, so each term has a least spread.
_LEAST_SPREADS, _LEAST_SCORE_SPREAD = np.array([2, 0.35, 0.04, 0.04]), 1.5
# A spread is measured at this share from the top, without the rows whose second term is
# so far above the median. "auto" flags the rows from so many spreads on.
_TAIL, _SURE_NATS, _FENCE = 0.2, 12, 6


class Fold(NamedTuple):
    """What was learned without one fold."""

    model: Density
    # The first term of a typical row.
    centre: float
    # For an autoregressive model, the fields of its `Marginals` and `Neighbourhoods`.
    statistics: list[list[Any]]

    @classmethod
    def learn(cls, model: Density, coding: Mixed, cells: Array, few: Array) -> Self:
        statistics: list[list[Any]] = []
        if isinstance(model, Autoregressive):
            marginals = Marginals.learn(model.codec, cells)
            around = Neighbourhoods.learn(model.codec.columns, marginals, cells)
            statistics = [list(marginals), list(around)]
        terms = cls(model, 0.0, statistics).judge(coding).terms(few)
        return cls(model, float(np.median(terms[:, 0])), statistics)

    def judge(self, coding: Mixed) -> ByConditionals | ByDensity:
        if isinstance(self.model, Autoregressive):
            return ByConditionals(self.model, *self.statistics)
        return ByDensity(self.model, coding)


class Blend(NamedTuple):
    """A score is minus a soft maximum of sums of the terms, or the first term."""

    slopes: Array = np.eye(4, 1)
    levels: Array = np.zeros(1)

    @classmethod
    def learn(cls, terms: Array, weight: Array, n_columns: int) -> Self:
        """Measure the terms of the training rows, so that a typical score is near 0."""
        middles, spreads = _usual(terms, terms, weight)
        spreads = np.maximum(spreads, _LEAST_SPREADS)
        # Rows that have many copies are far nearer to those than other rows are.
        spreads[2] = max(spreads[2], terms[:, 2].std())
        # A distance along one or two columns varies much by chance.
        spreads[3] = max(spreads[3], 0.45 / n_columns)
        slopes = _SLOPES / spreads[:, None]
        return cls(slopes, _LEVELS - np.logaddexp.reduce(_LEVELS) - middles @ slopes)

    def scores(self, terms: Array) -> Array:
        return -logsumexp(terms @ self.slopes + self.levels)


@dataclass(frozen=True)
class Detector:
    # It reads all rows, to find their folds.
    coding: Mixed
    folds: list[Fold]
    blend: Blend

    def terms(self, X: Matrix, index: Array) -> Array:
        terms = np.zeros((len(index), 4))
        for fold, judge, places, cells in self._by_fold(X, index):
            terms[places] = judge.terms(cells) - [fold.centre, 0, 0, 0]
        return terms

    def explained(self, X: Matrix) -> Array:
        """Get each cell's surprise, and the cell that was expected in its place."""
        found = np.zeros((2, *X.shape))
        for fold, judge, rows, cells in self._by_fold(X, np.arange(X.shape[0])):
            found[0, rows], expected = judge.explained(cells)
            found[1, rows] = self.coding.translated(expected, fold.model.codec)
        return found

    def _by_fold(
        self, X: Matrix, index: Array
    ) -> Iterator[tuple[Fold, ByConditionals | ByDensity, Array, Array]]:
        """Yield a fold and its judge, places in ``index``, and those rows' cells."""
        numbers = hashes(self.coding, X, index)[0] % N_FOLDS
        for number in np.unique(numbers):
            fold, places = self.folds[number], np.flatnonzero(numbers == number)
            judge = fold.judge(self.coding)
            cells = Rows(fold.model.codec.cells_of(X), X.shape[1])
            for part in blocks(len(places), judge.width):
                yield fold, judge, places[part], cells.read(index[places[part]], float)


def threshold(terms: Array, scores: Array, weight: Array, share: float | None) -> float:
    """Find the score under which that share of the rows lies, or else the far tail."""
    middle, spread = _usual(-scores, terms, weight)
    values, codes = np.unique(scores, return_inverse=True)
    below = np.r_[0, np.bincount(codes, weight).cumsum()] / weight.sum()
    if share is None:
        fence = -middle - _FENCE * np.maximum(spread, _LEAST_SCORE_SPREAD)
        # scikit-learn expects an outlier among a few hundred rows.
        return float(max(fence, values[0] + 1e-3) if below[1] < 0.005 else fence)
    # Rows that tie are flagged together: if they are odd, or that is nearer the share.
    last = np.searchsorted(below[1:], share * (1 - 1e-9))
    is_odd = values[last] < -middle - 1 and below[last + 1] < _TAIL
    is_flagged = is_odd or below[last : last + 2].mean() <= share
    cut = min(last + is_flagged, len(values) - 1)
    return float(values[max(cut - 1, 0) : cut + 1].mean() - 1e-6 * (not cut))


def _usual(values: Array, terms: Array, weight: Array) -> tuple[Array, Array]:
    """Get the median and the upper deviation, in the rows with no surely wrong cell."""
    weight = weight * (terms[:, 1] <= np.median(terms[:, 1]) + _SURE_NATS)
    middle, high = np.quantile(
        values, [0.5, 1 - _TAIL], axis=0, weights=weight, method="inverted_cdf"
    )
    return middle, (high - middle) / -ndtri(_TAIL)
