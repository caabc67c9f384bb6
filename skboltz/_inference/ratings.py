"""A model of sparse ratings, whose work grows with the observed cells alone.

It is an RBM with Gaussian units on both sides, which is factor analysis: a cell is its
column's weights times the row's hidden units, plus noise. A NaN is a visible unit that
the row does not have (Salakhutdinov, Mnih and Hinton 2007). Most columns have few
values, so the weights keep a normal distribution too (Ilin and Raiko 2010).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._backend import Array
from .._data.ranges import value_range
from .._data.rows import Rows
from .._data.storage import Matrix


@dataclass(frozen=True)
class Ratings:
    """The last hidden unit is always 1, so the last weight is a column's bias."""

    # The natural parameters of each column's weights.
    precisions: Array
    shifts: Array
    # The variance of a cell given the hidden units, and the values that one can have.
    noise: float
    levels: Array
    # A row of this weight counts once.
    mean_weight: float

    @cached_property
    def weights(self) -> tuple[Array, Array]:
        """Each column's mean weights, and their mean products."""
        return _moments(self.precisions, self.shifts)

    def hidden(self, observed: sparse.csr_array) -> tuple[Array, Array]:
        """Get each row's mean hidden units, and their mean products."""
        means, products = self.weights
        sums = summed(observed, products) / self.noise
        shifts = observed @ means / self.noise - sums[:, -1]
        precisions = np.eye(len(means.T) - 1) + sums[:, :-1, :-1]
        means, products = _moments(precisions, shifts[:, :-1])
        means = np.c_[means, np.ones(len(means))]
        products = np.pad(products, [(0, 0), (0, 1), (0, 1)])
        products[:, -1] = products[:, :, -1] = means
        return means, products

    def guesses(self, rows: Array, rng: np.random.Generator | None) -> Array:
        """Get each cell's mean given the observed ones, or with ``rng``, a draw."""
        layers = self.hidden(_observed_cells(rows)), self.weights
        hidden, weights = (_drawn(*x, rng) if rng else x[0] for x in layers)
        cells: Array = hidden @ weights.T
        if rng is None:
            return cells.clip(self.levels[0], self.levels[-1])
        cells += np.sqrt(self.noise) * rng.standard_normal(cells.shape)
        edges = (self.levels[1:] + self.levels[:-1]) / 2
        return self.levels[np.searchsorted(edges, cells)]


def observed_rows(X: Matrix, weight: Array | None) -> tuple[sparse.csr_array, Array]:
    """Get the observed cells of the rows that have some weight, and those weights."""
    value_range(X, True)  # It refuses infinity.
    weight = np.ones(X.shape[0]) if weight is None else weight
    parts = Rows(X, X.shape[1], weight=weight).weighted_blocks(np.float64)
    cells = sparse.vstack([_observed_cells(block) for block, _ in parts], "csr")
    return cells, weight[weight > 0]


def _observed_cells(rows: Array) -> sparse.csr_array:
    """Store the cells that are not NaN, zeros too."""
    places = np.nonzero(~np.isnan(rows))
    return sparse.csr_array((rows[places], places), rows.shape, np.float64)


def summed(observed: sparse.sparray, matrices: Array) -> Array:
    """Add up, for each row, the matrices of the columns that it has a value in."""
    marks = observed.copy()
    marks.data[:] = 1
    sums: Array = marks @ matrices.reshape(len(matrices), -1)
    return sums.reshape(-1, *matrices.shape[1:])


def _moments(precisions: Array, shifts: Array) -> tuple[Array, Array]:
    covariances = np.linalg.inv(precisions)
    means = np.einsum("nij,nj->ni", covariances, shifts)
    return means, covariances + _outer(means)


def _drawn(means: Array, products: Array, rng: np.random.Generator) -> Array:
    variances, axes = np.linalg.eigh(products - _outer(means))
    noise = np.sqrt(variances.clip(0)) * rng.standard_normal(means.shape)
    drawn: Array = means + np.einsum("nij,nj->ni", axes, noise)
    return drawn


def _outer(rows: Array) -> Array:
    return rows[:, :, None] * rows[:, None]
