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
        out = np.empty((len(block), 1 + self.passes_through, width), block.dtype)
        span = slice(0, 0)
        for part, cells in self.by_part(block):
            span = slice(span.stop, span.stop + len(part.shares))
            states, units = self._states(part, cells), out[:, 0, span]
            if self.is_smooth:
                units[:] = part.smooth_units(cells, states)
            else:
                units[:] = part.units(states)
            if (is_open := states == UNKNOWN).any():
                units[is_open] = np.nan if self.leaves_unknown else part.means
            if self.passes_through:
                out[:, 1, span] = part.passthrough(cells, units)
        return out.reshape(len(block), out.shape[1] * width)

    def states(self, block: Array) -> Array:
        return np.transpose([self._states(*each) for each in self.by_part(block)])

    def by_part(self, block: Array) -> Iterator[tuple[Column, Array]]:
        """Yield each group of units with its cells."""
        for column, cells in zip(self.columns, np.array(block.T, float), strict=True):
            split = column.split(cells, is_smooth=self.is_smooth)
            yield from zip(column.parts, split, strict=True)
        for each in self.differences:
            cells = each.of(block)
            yield each, cells * np.nan if self.hides_differences else cells

    def _states(self, part: Column, cells: Array) -> Array:
        """A column that has never had a value has only one state."""
        states = part.states(cells)
        if not part.n_used:
            states[:] = len(part.shares) - 1
        elif self.leaves_missing and len(part.shares) > 1:
            states[np.isnan(cells)] = UNKNOWN
        return states
