"""The line along which a regressor goes on beyond the range of its training rows.

Sigmoid units level off there. So the network predicts for the nearest point inside
the range, and a ridge regression adds what the rest of the way is worth.
"""

from typing import NamedTuple, Self

import numpy as np

from .._backend import Array
from .bulk import tame_range
from .containers.table import is_table
from .ranges import column_ranges, value_range
from .rows import Rows, blocks

# A target follows a column if their correlation is so many standard errors.
_STANDARD_ERRORS = 3


class Trend(NamedTuple):
    # Each column's least and greatest value; without bounds where it has no order.
    ends: Array
    # Weighted sums of products of 1, the columns and the targets, less the ``origin``.
    products: Array
    origin: Array
    n_rows: int

    @classmethod
    def learn(
        cls, cells: Rows, is_ordered: Array, targets: Array, before: Self | None
    ) -> Self:
        """Measure the rows, and add them to those from ``before``."""
        ends = np.array(column_ranges(cells.table, cells.weight))
        ends = ends.clip(*tame_range(cells.table, cells.weight))
        ends[:, ~is_ordered] = [[-np.inf], [np.inf]]
        weight = np.ones(len(targets)) if cells.weight is None else cells.weight
        origin, products = (before.origin, before.products) if before else (None, 0)
        for part in blocks(len(targets), cells.n_features):
            block = np.c_[cells.read(part, np.float64).clip(*ends), targets[part]]
            if origin is None:
                is_known = ~np.isnan(block)
                origin = np.nansum(block, axis=0) / np.maximum(is_known.sum(axis=0), 1)
            block = np.c_[np.ones(len(block)), np.nan_to_num(block - origin)]
            products = products + block.T @ (weight[part, None] * block)
        if before:
            ends = np.sort([*ends, *before.ends], axis=0)[[0, -1]]
        assert origin is not None
        n_rows = len(cells) + (before.n_rows if before else 0)
        return cls(ends, np.asarray(products), origin, n_rows)

    @property
    def slopes(self) -> Array:
        """Get each target's slope in each column; 0 where it does not follow that."""
        n_columns, moments = self.ends.shape[1], self.products / self.products[0, 0]
        covariances = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
        spreads = np.sqrt(np.maximum(covariances.diagonal(), 0))
        spreads[spreads == 0] = np.inf
        correlations = covariances / spreads / spreads[:, None]
        own = correlations[:n_columns, n_columns:]
        is_sure = abs(own).max(axis=1) * np.sqrt(self.n_rows) > _STANDARD_ERRORS
        kept = np.flatnonzero(is_sure & np.isfinite(self.ends[0]))
        gram = correlations[np.ix_(kept, kept)] + np.eye(len(kept)) / self.n_rows
        slopes = np.zeros(own.shape)
        slopes[kept] = np.linalg.solve(gram, own[kept]) / spreads[kept, None]
        scaled: Array = slopes * np.nan_to_num(spreads[n_columns:], posinf=0)
        return scaled

    @property
    def bounds(self) -> Array:
        """Get the ``ends`` of the columns that a target follows, and no others."""
        return np.where(self.slopes.any(axis=1), self.ends, [[-np.inf], [np.inf]])

    def split(self, cells: Rows) -> tuple[Array | None, Array]:
        """Get the nearest cells inside the bounds, if any are outside, and the rest."""
        slopes, bounds = self.slopes, self.bounds
        if not is_table(cells.table):  # Clipping would hide infinity.
            value_range(cells.table, allow_missing=True)

        def beyond(block: Array) -> Array:
            rest: Array = np.nan_to_num(block - block.clip(*bounds)) @ slopes
            return rest

        if not (rest := cells.apply(beyond, np.float64)).any():
            return None, rest
        return cells.read(slice(None), np.float64).clip(*bounds), rest
