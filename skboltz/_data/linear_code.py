"""Rows in the form whose squared error an autoencoder lowers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from .._backend import Array, Backend
from .._model.units import GaussianUnits, Units
from .bulk import tame_range
from .codecs import Codec, Standard
from .codecs.standard import LIMIT, column_moments
from .containers.table import is_table
from .rows import Rows

# Turns scores near 0 and 1 into fields, under which the highest takes all.
_DECISIVE = 1e4
# A sentinel lies this many times farther from all other values than those span.
_APART = 10


@dataclass(frozen=True)
class LinearCode:
    """The codec's units as they are, unless it reads tables.

    Bins would lose the digits of a table's numbers. So there the standardised numbers
    come first; then the flags of their NaN and of sentinels such as -9999, in whose
    place the number is 0; and then the units of the other columns.
    """

    codec: Codec
    # The columns of numbers; and in a DataFrame, whose dtypes must hold what is
    # decoded, the ones that have only whole numbers.
    numbers: Array
    whole: Array
    # Each flag's column, and the value that it marks, which is NaN for a missing value.
    flagged: Array
    marks: Array
    # Of the numbers, as on `Standard`.
    moments: Array | None = None

    @classmethod
    def learn(cls, codec: Codec, rows: Rows) -> Self:
        if not codec.reads_tables:
            return cls(codec, *np.zeros((4, 0), int))
        numbers = np.flatnonzero(~np.isnan(codec.spans) & codec.is_ordered)
        marks, is_marked = _find_marks(rows)
        kinds, places = np.nonzero(is_marked[:, numbers])
        whole = numbers if is_table(rows.table) else numbers[:0]
        flagged = numbers[places]
        blank = np.zeros((4, len(numbers)))
        code = cls(codec, numbers, whole, flagged, marks[kinds, flagged], blank)
        return code.refined(rows)

    def refined(self, rows: Rows) -> Self:
        """Add the numbers of some of the codec's rows to those seen so far."""
        moments, whole, limits = self.moments, self.whole, self._limits(rows)
        for cells, weight in _cells(rows) if len(self.numbers) else ():
            whole = whole[~(cells[:, whole] % 1 > 0).any(axis=0)]
            numbers = self._split(cells)[0].clip(*limits)
            moments = column_moments(numbers, weight, moments)
        return replace(self, whole=whole, moments=moments)

    def saved(self) -> dict[str, Array | None]:
        return {each.name: getattr(self, each.name) for each in fields(self)[1:]}

    @cached_property
    def kept_units(self) -> Array:
        return np.flatnonzero(~np.isin(self.codec.unit_columns, self.numbers))

    @property
    def width(self) -> int:
        return len(self.numbers) + len(self.flagged) + len(self.kept_units)

    @cached_property
    def units(self) -> Units:
        if self.moments is None:
            return self.codec.units
        return GaussianUnits(precision=np.ones((1, self.width)))

    @cached_property
    def scaling(self) -> tuple[Array, Array]:
        """Get each number's mean, and what it is divided by.

        Standardising would blow up the noise of a rare flag or of a pixel at the edge.
        So a column in [0, 1] stays as it is, like a category. And if most columns have
        the very same range, as pixels and ratings do, those within it share one scale.
        """
        assert self.moments is not None
        standard = Standard.of_moments(self.moments)
        means, scales = standard.input_range[0], standard.spans
        lows, highs = ends = self.codec.input_range[:, self.numbers]
        scales[(lows == 0) & (highs == 1)] = 1
        if (varies := lows < highs).any():
            low, high = np.median(ends[:, varies], axis=1)
            if np.mean(((lows == low) & (highs == high))[varies]) > 0.5:
                is_inside = (low <= lows) & (highs <= high)
                scales[is_inside] = np.sqrt(np.mean(scales[is_inside & varies] ** 2))
        return means, scales

    def names(self, given: Sequence[str] | None) -> Sequence[str] | None:
        """Name its values, given any names of the columns."""
        units = self.codec.filter_names(given)
        if self.moments is None or units is None:
            return units
        plain = [f"x{i}" for i in range(len(self.codec.spans))]
        columns = plain if given is None else given
        found = [columns[each] for each in self.numbers]
        for place, mark in zip(self.flagged, self.marks, strict=True):
            label = "missing" if np.isnan(mark) else f"is_{mark:g}"
            found.append(f"{columns[place]}_{label}")
        return found + [units[each] for each in self.kept_units]

    def rows(self, coded: Rows, training: bool = False) -> Rows:
        """Recode the codec's rows. For ``training``, wild numbers are clipped."""
        rows = self.codec.for_predicting(coded)
        if self.moments is None:
            return rows
        assert rows.prepare is not None
        limits = self._limits(coded) if training else np.array([-np.inf, np.inf])
        prepare = partial(self._encoded, rows.prepare, limits)
        return replace(rows, n_features=self.width, prepare=prepare, units=self.units)

    def decode(self, values: Array) -> Array:
        """Take reconstructions to cells, which the codec can present."""
        if self.moments is None:
            return self.codec.decode(values)
        cuts = np.cumsum([len(self.numbers), len(self.flagged)])
        numbers, flags, scores = np.split(values, cuts, axis=1)
        means = np.zeros((len(values), len(self.codec.owners)))
        means[:, self.kept_units] = _DECISIVE * scores
        self.codec.units.activate(Backend(), means, mean=means)
        cells = self.codec.decode(means)
        cells[:, self.numbers] = self.scaling[0] + numbers * self.scaling[1]
        ends = self.codec.input_range[:, self.whole]
        cells[:, self.whole] = np.rint(cells[:, self.whole]).clip(*ends)
        marked, which = np.nonzero(flags > 0.5)
        cells[marked, self.flagged[which]] = self.marks[which]
        return cells

    def _limits(self, rows: Rows) -> Array:
        return tame_range(rows.table, rows.weight)[:, self.numbers]

    def _split(self, cells: Array) -> tuple[Array, Array]:
        """Get the numbers, with NaN for any that is marked, and the flags."""
        numbers, watched = cells[:, self.numbers], cells[:, self.flagged]
        marks = self.marks.astype(cells.dtype)
        flags = np.where(np.isnan(marks), np.isnan(watched), watched == marks)
        marked, which = np.nonzero(flags)
        numbers[marked, np.searchsorted(self.numbers, self.flagged[which])] = np.nan
        return numbers, flags

    def _encoded(
        self, to_units: Callable[[Array], Array], limits: Array, cells: Array
    ) -> Array:
        (means, scales), (numbers, flags) = self.scaling, self._split(cells)
        with np.errstate(over="ignore"):
            numbers = ((numbers.clip(*limits) - means) / scales).clip(-LIMIT, LIMIT)
        parts = [np.nan_to_num(numbers), flags]
        if len(self.kept_units):
            parts.append(to_units(cells)[:, self.kept_units])
        return np.hstack(parts)


def _cells(rows: Rows) -> Iterator[tuple[Array, Array | None]]:
    return Rows.of(rows.table, rows.weight).weighted_blocks(np.float64)


def _find_marks(rows: Rows) -> tuple[Array, Array]:
    """List each column's NaN, least and greatest value, and say which need a flag."""
    # The least two distinct values, of the cells and of their negatives.
    least = np.full((2, 2, rows.table.shape[1]), np.nan)
    has_missing = np.zeros(rows.table.shape[1], bool)
    for cells, _ in _cells(rows):
        has_missing |= np.isnan(cells).any(axis=0)
        values = np.concatenate([least, np.stack([cells, -cells], axis=1)])
        least[0] = np.fmin.reduce(values)
        least[1] = np.fmin.reduce(np.where(values > least[0], values, np.nan))
    spans = -least[0, ::-1] - least[1]
    is_sentinel = (spans > 0) & (least[1] - least[0] > _APART * spans)
    marks = [np.full_like(least[0, 0], np.nan), least[0, 0], -least[0, 1]]
    return np.array(marks), np.vstack([has_missing, is_sentinel])
