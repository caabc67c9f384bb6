"""Short codes of a column's states, for a network to read and to predict.

A number has many bins, and near ones are alike. So both of its codes are a few smooth
functions of the bin: waves along an axis on which far bins, and common ones, lie apart.
"""

from typing import TypeGuard

import numpy as np

from ..._backend import Array
from .base import Column
from .numbers import Numbers

# Fully centred, a known column would on average look like one that is not known.
_CENTRED_SHARE = 0.8
# Larger codes are learned in fewer steps; these sizes measured best with Adam's rate.
_GAIN = 2.0
# An empty stretch counts for at most so many bins' usual widths.
_WIDEST_STEP = 3


def is_smooth(column: Column) -> TypeGuard[Numbers]:
    return isinstance(column, Numbers) and column.n_values > 2


def input_code(column: Column, n_waves: int) -> Array:
    """Get states x inputs. A number's end in ``n_waves`` ever finer waves."""
    shares, count = usual_shares(column), column.n_values
    one_hot: Array = np.eye(len(shares)) - _CENTRED_SHARE * shares
    if len(shares) == 1:
        return one_hot[:, :0]
    if len(shares) == 2:  # One input, which is far from 0 in both states.
        rare = min(shares)
        is_rare = np.arange(2)[:, None] == shares.argmin()
        return _GAIN * np.where(is_rare, 1 - rare, -max(rare, 0.25))
    if not is_smooth(column):
        return one_hot
    waves = _waves(column, min(n_waves, count - 1), stretch=0.4)
    waves -= np.average(waves, 0, shares[:count])
    values = np.c_[np.full(count, 0.5), _scaled(column), waves]
    values = np.pad(values, [(0, len(shares) - count), (0, 0)])
    return np.hstack([one_hot[:, count:], values])


def output_basis(column: Column, size: int) -> Array:
    """Get outputs x states: what each output adds to the logits of the states."""
    one_hot, count = _GAIN * np.eye(len(column.shares)), column.n_values
    if not is_smooth(column):
        return one_hot
    n_others, scaled = len(one_hot) - count, _scaled(column)
    waves = _waves(column, min(max(size - n_others - 2, 1), count - 1), stretch=2)
    values = np.c_[_GAIN * scaled, scaled**2 - 1, waves].T
    return np.vstack([np.pad(values, [(0, 0), (0, n_others)]), one_hot[count:]])


def usual_shares(column: Column) -> Array:
    """Get the states' shares; later chunks are as likely to bring any reserved one."""
    shares: Array = column.shares + bool(column.n_reserved) / len(column.shares)
    shares = shares.clip(1e-6)
    shares /= shares.sum()
    return shares


def _scaled(column: Numbers) -> Array:
    """Standardise the bins' centres, and squash them smoothly to within 3."""
    centres, shares = _centres(column), usual_shares(column)[: column.n_values]
    centres = centres - np.average(centres, weights=shares)
    scores = centres / (np.sqrt(np.average(centres**2, weights=shares)) or 1)
    squashed: Array = scores / np.sqrt(1 + scores**2 / 9)
    return squashed


def _centres(column: Numbers) -> Array:
    """While a column has reserved states, later chunks move its bins."""
    if column.n_reserved:
        return np.arange(column.n_values) / column.n_values
    centres: Array = (column.centres - column.core[0]) / (np.ptp(column.core) or 1)
    return centres


def _waves(column: Numbers, count: int, stretch: float) -> Array:
    """Get bins x cosines, which are the lower the finer they are.

    Their axis adds up the bins' shares, and ``stretch`` times their distances.
    """
    n, frequencies = column.n_values, np.arange(1, count + 1)
    shares, distances = usual_shares(column)[:n], np.diff(_centres(column))
    distances = np.minimum(distances, _WIDEST_STEP / n)
    steps = (shares[1:] + shares[:-1]) / 2 + stretch * distances
    places = np.cumsum(np.r_[steps[0] / 2, steps])
    angles = np.pi * np.outer(places / (places[-1] + steps[-1] / 2), frequencies)
    return _GAIN * np.cos(angles) / frequencies
