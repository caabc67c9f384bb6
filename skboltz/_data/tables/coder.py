"""From a block of cells to a block of units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._backend import Array
from ..relations.differences import Difference
from .base import UNKNOWN, Column
from .dates import Dates


@dataclass(frozen=True)
class Coder:
    """A cell that has no state gets its column's means, so that it says nothing."""

    columns: Sequence[Column | Dates]
    differences: Sequence[Difference] = ()
    # Whether such a cell is NaN instead, and whether every missing value is.
    leaves_unknown: bool = False
    leaves_missing: bool = False
    # Whether units are smooth, and whether the code for linear models follows them.
    is_smooth: bool = False
    passes_through: bool = False
    # Whether differences have no state. A likelihood must not count them again.
    hides_differences: bool = False

    def __call__(self, block: Array) -> Array:
        columns = *self.columns, *self.differences
        width = sum(len(part.shares) for each in columns for part in each.parts)
        out = np.empty((len(block), (1 + self.passes_through) * width), block.dtype)
        start = 0
        for part, cells in self.by_part(block):
            states = part.states(cells)
            units = out[:, start : start + len(part.shares)]
            units[...] = (
                part.smooth_units(cells, states)
                if self.is_smooth
                else part.units(states)
            )
            is_open = states == UNKNOWN
            if self.leaves_missing and part.n_used and len(part.shares) > 1:
                is_open |= np.isnan(cells)
            if is_open.any():
                is_left = self.leaves_unknown and part.n_used
                units[is_open] = np.nan if is_left else part.means
            if self.passes_through:
                coded = part.passthrough(cells, units)
                out[:, width + start :][:, : units.shape[1]] = coded
            start += units.shape[1]
        return out

    def states(self, block: Array) -> Array:
        """Find each part's state. A column that has never had a value has only one."""
        found = []
        for part, cells in self.by_part(block):
            states = part.states(cells)
            if not part.n_used:
                states[:] = len(part.shares) - 1
            elif self.leaves_missing and len(part.shares) > 1:
                states[np.isnan(cells)] = UNKNOWN
            found.append(states)
        return np.transpose(found)

    def by_part(self, block: Array) -> Iterator[tuple[Column, Array]]:
        """Yield each group of units with its cells."""
        for column, cells in zip(self.columns, np.array(block.T, float), strict=True):
            split = column.split(cells, is_smooth=self.is_smooth)
            yield from zip(column.parts, split, strict=True)
        for each in self.differences:
            cells = each.of(block)
            yield each, cells * np.nan if self.hides_differences else cells
