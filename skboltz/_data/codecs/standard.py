"""The codec for Gaussian units: each column is standardised."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..._backend import Array
from ..._model.units import GaussianUnits
from ..bulk import tame_range
from ..ranges import ROUNDING, sample_of, span_of_constant, value_range
from ..rows import Rows, Weight
from ..storage import Matrix
from .base import SCORING, Codec, Use, unseen_columns
from .lost_columns import warn_if_crushed, warn_if_outside, warn_of_other_units

# Squares of larger values would overflow float32.
LIMIT = 1e12
# Later data is in other units if this share of a sample lies so many deviations out.
_FAR, _FAR_SHARE = 20, 0.25
# Gaussian units resolve a column over about this many deviations.
_WIDTH = 4


@dataclass(frozen=True)
class Standard(Codec):
    """A column's mean stands for 0, and that plus its standard deviation for 1."""

    # Four rows: each column's count of values, their total weight, mean and variance.
    moments: Array | None = None

    name, is_invertible = "gaussian", True

    @property
    def units(self) -> GaussianUnits:
        return GaussianUnits(precision=np.ones_like(self.input_range[:1]))

    def log_volumes(self, rows: Rows) -> float:
        return float(np.log(self.spans).sum())

    @classmethod
    def of_moments(cls, moments: Array, wider: Array | float = 0.0) -> Self:
        """A column of few values borrows from a ``wider`` variance."""
        count, _, mean, variance = moments
        spread = np.sqrt(variance + wider / np.maximum(count, 1) ** 2)
        is_constant = spread <= ROUNDING * abs(mean)
        spread = np.where(is_constant, span_of_constant(mean), spread)
        return cls(np.array([mean, mean + spread]), moments=moments)

    @classmethod
    def learn(cls, X: Matrix, weight: Weight, use: Use, **_: Any) -> tuple[Self, Rows]:
        value_range(X, use.allow_missing)
        codec, rows = cls.measured(X, weight)
        return replace(codec, unseen=unseen_columns(X, weight, use.allow_missing)), rows

    @classmethod
    def measured(
        cls, X: Matrix, weight: Weight, before: Array | None = None, wider: Any = 0.0
    ) -> tuple[Self, Rows]:
        """Add X to the moments from ``before`` and code it, both within its bulk."""
        moments = column_moments(X, weight)
        warn_if_crushed(X, weight, _WIDTH * np.sqrt(moments[3]))
        if np.isfinite(limits := tame_range(X, weight)).any():
            moments = column_moments(X, weight, limits=limits)
        moments = moments if before is None else _merged(before, moments)
        codec = cls.of_moments(moments, wider)
        return codec, codec.unchecked(X, weight, limits)

    def extend(self, X: Matrix, weight: Weight, use: Use) -> tuple[Self, Rows]:
        """Let a chunk refine all columns, and a warm start only the unseen ones."""
        value_range(X, use.allow_missing)
        codec, new = self._having_seen(X, weight)
        if self.moments is not None and use.streaming:
            refined, rows = self.measured(X, weight, self.moments)
            return replace(refined, unseen=codec.unseen), rows
        if self.moments is not None and new is not None:
            moments = np.where(new, column_moments(X, weight), self.moments)
            codec = replace(self.of_moments(moments), unseen=codec.unseen)
        return codec, codec.encode(X, weight, use)

    def encode(self, X: Matrix, weight: Weight = None, use: Use = SCORING) -> Rows:
        low, high = value_range(X, use.allow_missing)
        sample = standardized(self.input_range, sample_of(X, weight))
        mean, reach = self.input_range[0], np.array([-self.spans, self.spans])
        usual = mean + _WIDTH / 2 * reach
        if np.mean(abs(sample) > _FAR) > _FAR_SHARE:
            warn_of_other_units(low, high, usual)
        elif use.training:  # Nothing is clipped, but so far out hidden units saturate.
            warn_if_outside(X, weight, usual, mean + _FAR * reach, training=True)
        limits = tame_range(X, weight) if use.training else None
        return self.unchecked(X, weight, limits)

    def unchecked(
        self, X: Matrix, weight: Weight = None, limits: Array | None = None
    ) -> Rows:
        prepare = partial(standardized, self.input_range)
        if limits is not None and np.isfinite(limits).any():
            prepare = partial(prepare, bounds=prepare(limits))
        return Rows(X, X.shape[1], prepare, weight, self.units)


def column_moments(
    X: Matrix, weight: Weight, before: Array | None = None, limits: Array | None = None
) -> Array:
    """Measure the columns, leaving NaN out, and add them to earlier moments."""
    start, measure = np.zeros((4, X.shape[1])), partial(_block_moments, limits)
    moments = Rows.of(X, weight).merged(measure, start, _merged)
    return moments if before is None else _merged(before, moments)


def _block_moments(limits: Array | None, block: Array, weight: Weight) -> Array:
    block = block if limits is None else block.clip(*limits)
    seen = ~np.isnan(block)
    shares = seen * (1.0 if weight is None else weight[:, None])
    total = shares.sum(axis=0)
    shares = shares / np.where(total > 0, total, 1)
    # Measured from one of its own values, a constant column has no rounding error.
    origin = np.nan_to_num(np.fmax.reduce(block))
    block = np.where(seen, block - origin, 0)
    mean = (shares * block).sum(axis=0)
    variance = (shares * (block - mean) ** 2).sum(axis=0)
    return np.array([seen.sum(axis=0), total, origin + mean, variance])


def _merged(first: Array, second: Array) -> Array:
    count, total = first[:2] + second[:2]
    share, shift = second[1] / np.where(total > 0, total, 1), second[2] - first[2]
    variance = (1 - share) * (first[3] + share * shift**2) + share * second[3]
    return np.array([count, total, first[2] + share * shift, variance])


def standardized(
    input_map: Array, block: Array, bounds: Any = (-LIMIT, LIMIT)
) -> Array:
    with np.errstate(over="ignore"):
        values: Array = (block - input_map[0]) / (input_map[1] - input_map[0])
    return values.clip(*bounds, out=values)
