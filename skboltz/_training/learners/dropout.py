"""Silencing random entries."""

import numpy as np

from ..._backend import Array, Backend


def draw_kept(ops: Backend, like: Array, chance: float) -> Array:
    """Draw an array with 0 for each entry that is dropped, and 1 for the others."""
    kept = ops.zeros(*like.shape)
    ops.draw(kept, ops.copy(np.full(like.shape[1], 1 - chance)))
    return kept


def dropped(ops: Backend, values: Array, chance: float) -> Array:
    """Zero some values, and raise the rest so that their mean stays as it was."""
    if not chance:
        return values
    kept = draw_kept(ops, values, chance)
    ops.multiply_add(kept, kept, 1 / (1 - chance))
    ops.multiply_add(kept, kept, values)
    return kept
