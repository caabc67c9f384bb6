"""A row's root-mean-square distance from the few nearest rows, and the nearest many.

That is its "distance to measure" (Chazal, Cohen-Steiner and Mérigot 2011). A small
group cannot vouch for itself among many rows, however dense it is. Only some rows'
neighbourhoods are tried, and each is kept as its mean and its variance.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..._backend import Array
from ..._data.containers.fields import WORD
from ..._data.tables.categories import Categories
from ..._data.tables.numbers import Numbers
from .marginals import Marginals

# So many neighbourhoods have a few rows, and so many have a share of all.
N_SMALL, _FEW_ROWS, _N_LARGE, _SHARE = 512, 5, 64, 0.3
# The scale of one-hot units, in deviations. Beyond so many, numbers are squashed.
_CATEGORY_SCALE, _LINEAR_RANGE = 0.6, 2
# Added to each squared distance, which may be 0.
_LEAST_VARIANCE = 0.1


class Neighbourhoods(NamedTuple):
    # The columns of numbers that count, with their medians and deviations.
    numbers: Array
    medians: Array
    scales: Array
    # For the small neighbourhoods and for the large ones.
    means: list[Array]
    variances: list[Array]

    @classmethod
    def learn(cls, columns: Sequence[Any], marginals: Marginals, cells: Array) -> Self:
        """Dates and counters do not count, since the latest rows lie at their edge."""
        is_number = np.array([isinstance(each, Numbers) for each in columns])
        numbers = np.flatnonzero(
            is_number & np.isfinite(marginals.low) & np.isinf(marginals.horizon)
        )
        values = _numbers(numbers, cells)
        low, high, least = (np.take(each, numbers) for each in marginals[:3])
        scales = np.nanstd(values.clip(2 * low - high, 2 * high - low), axis=0)
        found = cls(
            numbers, np.nanmedian(values, axis=0), np.maximum(scales, least), [], []
        )
        points = np.random.default_rng(0).permutation(found.points(columns, cells))
        squares = np.square(points).sum(axis=1)
        apart = squares - 2 * points[:N_SMALL] @ points.T
        for count, size in (N_SMALL, _FEW_ROWS), (_N_LARGE, _SHARE * len(points)):
            size = min(max(int(size), _FEW_ROWS), len(points))
            nearest = np.argpartition(apart[:count], size - 1)[:, :size]
            shares = np.zeros((len(nearest), len(points)))
            np.put_along_axis(shares, nearest, 1 / size, axis=1)
            means = shares @ points
            found.means.append(means.astype(np.float32))
            found.variances.append(shares @ squares - np.square(means).sum(axis=1))
        return found

    def points(self, columns: Sequence[Any], cells: Array) -> Array:
        """Scale the numbers, of which a missing one is 0, and add the categories."""
        scaled = (_numbers(self.numbers, cells) - self.medians) / self.scales
        parts = [_LINEAR_RANGE * np.arcsinh(np.nan_to_num(scaled) / _LINEAR_RANGE)]
        for place, column in enumerate(columns):
            if isinstance(column, Categories):
                parts.append(
                    _CATEGORY_SCALE * column.units(column.states(cells[:, place]))
                )
        return np.hstack(parts)

    def distances(self, columns: Sequence[Any], cells: Array) -> Array:
        """Get the logarithms of both distances."""
        points, found = self.points(columns, cells), []
        for means, variances in zip(self.means, self.variances, strict=True):
            offsets = variances + np.square(means, dtype=float).sum(axis=1)
            found.append((points @ (2 * means.T) - offsets).max(axis=1))
        squares = np.vecdot(points, points)[:, None] - np.column_stack(found)
        logs: Array = np.log(squares + _LEAST_VARIANCE) / 2
        return logs


def _numbers(places: Array, cells: Array) -> Array:
    return np.where(cells[:, places] < WORD, cells[:, places], np.nan)
