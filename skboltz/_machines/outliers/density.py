"""How odd rows and cells are to a density that cannot predict a column from others."""

from dataclasses import dataclass

import numpy as np

from ..._backend import Array
from ..._backend.arrays import logsumexp
from ..._data.codecs import Mixed
from ..._data.rows import Rows, blocks
from ..._data.tables.base import Column
from ..._data.tables.categories import Identifiers
from ..density import Density

# For a column that has no values of its own to try.
_N_CANDIDATES = 16


@dataclass(frozen=True)
class ByDensity:
    """It has the methods of `ByConditionals`, and tries other values in each cell."""

    model: Density
    # A model of plain numbers tries the values of this codec's bins.
    coding: Mixed

    @property
    def width(self) -> int:
        return len(self.coding.columns)

    def terms(self, cells: Array) -> Array:
        return np.outer(self.model.log_density(self._coded(cells), 0.0), [-1, 0, 0, 0])

    def explained(self, cells: Array) -> tuple[Array, Array]:
        model, is_table = self.model, isinstance(self.model.codec, Mixed)
        coding = model.codec if isinstance(model.codec, Mixed) else self.coding
        own = model.log_numerators(self._coded(cells))
        lows, highs = coding.input_range
        surprises, expected = np.zeros(cells.shape), np.full(cells.shape, np.nan)
        for place, column in enumerate(coding.columns):
            even = np.linspace(lows[place], highs[place], _N_CANDIDATES)
            values = getattr(column, "own_levels", getattr(column, "centres", even))
            # All identifiers are one state, so none is a surprise.
            width = len(values) * cells.shape[1] * (not isinstance(column, Identifiers))
            for part in blocks(len(cells), width) if width else ():
                tried = np.repeat(cells[part], len(values), axis=0)
                tried[:, place] = np.resize(values, len(tried))
                scores = model.log_numerators(self._coded(tried))
                scores = scores.reshape(-1, len(values))
                surprises[part, place] = np.maximum(logsumexp(scores) - own[part], 0)
                expected[part, place] = values[scores.argmax(axis=1)]
            if is_table and isinstance(column, Column):
                surprises[:, place] += column.remoteness(cells[:, place])
        return surprises, expected

    def _coded(self, cells: Array) -> Rows:
        """Odd values are what is looked for, so a table gets no warning of them."""
        if isinstance(codec := self.model.codec, Mixed):
            return codec.rows_of(cells, None, False)
        return codec.encode(cells)
