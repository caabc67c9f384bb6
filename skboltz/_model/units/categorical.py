"""Units of which exactly one is on, for a label."""

import math
from dataclasses import dataclass

import numpy as np

from ..._backend import Array
from .binary import BinaryUnits
from .counts import CountUnits


@dataclass(frozen=True, kw_only=True)
class CategoricalUnits(CountUnits):
    """They count a single word, so their states can be listed."""

    length: int = 1

    are_flags = True

    def smoothed(self, means: Array, n_rows: int) -> Array:
        return BinaryUnits().smoothed(means, n_rows)

    def bits(self, n_units: int) -> float:
        return math.log2(n_units)

    def states(self, n_units: int, codes: Array) -> Array:
        one_hot: Array = codes[:, None] == np.arange(n_units)
        return one_hot
