"""From a block of cells to a block of units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._backend import Array
from .base import UNKNOWN, Column


@dataclass(frozen=True)
class Coder:
    """A cell that has no state gets its column's means, so that it says nothing."""

    columns: Sequence[Column]
    # Whether such a cell is NaN instead, and whether every gap is.
    leaves_unknown: bool = False
    leaves_gaps: bool = False
    # Whether units are smooth, and whether the code for linear models follows them.
    is_smooth: bool = False
    passes_through: bool = False

    def __call__(self, block: Array) -> Array:
        width = sum(len(column.shares) for column in self.columns)
        out = np.empty((len(block), (1 + self.passes_through) * width), block.dtype)
        start = 0
        for cells, column in zip(np.array(block.T, float), self.columns, strict=True):
            states = column.states(cells)
            units = out[:, start : start + len(column.shares)]
            units[...] = (
                column.smooth_units(cells, states)
                if self.is_smooth
                else column.units(states)
            )
            is_open = states == UNKNOWN
            if self.leaves_gaps and column.n_values:
                is_open |= states == column.n_values
            if is_open.any():
                is_left = self.leaves_unknown and column.n_values
                units[is_open] = np.nan if is_left else column.means
            if self.passes_through:
                coded = column.passthrough(cells, units)
                out[:, width + start :][:, : units.shape[1]] = coded
            start += units.shape[1]
        return out
