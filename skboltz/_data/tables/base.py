"""What a column of a table is to the model: a group of units with a few states."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..._backend import Array
from ..containers.fields import WORD

# The state of a cell that the column has none for.
UNKNOWN = -1
# The log-probability that stands for 0.
BARRED = -60.0


class Naming(NamedTuple):
    """How a unit's label shows a cell, and the words that go before it."""

    show: Callable[[float], object]
    at_least: str = "at_least_"
    equal_to: str = "is_"
    reserved: str = "reserved"


@dataclass(frozen=True, kw_only=True)
class Column(ABC):
    """Each state has a unit. Fields are plain data, which any format can save.

    By default the units are one of K, and all values are alike and in the first state.
    """

    # Each state's share of the training rows. The missing state, if any, is last.
    shares: Array
    has_missing: bool
    # So many states before it are those of words among numbers, and so many before
    # those are kept for values that later chunks may bring.
    n_words: int = 0
    n_reserved: int = 0
    # The state of a word such as "NA", which a missing cell takes if it has none.
    stand_in: int = UNKNOWN

    @property
    def n_values(self) -> int:
        """The number of states other than words and the missing state."""
        return len(self.shares) - self.has_missing - self.n_words

    @property
    def n_used(self) -> int:
        return self.n_values - self.n_reserved

    @property
    def other_cells(self) -> Array:
        """The cell of each state after the values."""
        words = WORD * np.arange(1, self.n_words + 1)
        return np.append(words, [np.nan] * self.has_missing)

    def without_words(self, cells: Array) -> Array:
        return np.where(cells >= WORD, np.nan, cells) if self.n_words else cells

    @property
    def parts(self) -> list["Column"]:
        """Its groups of units; only `Dates` has several."""
        return [self]

    def split(self, cells: Array, *, is_smooth: bool = False) -> list[Array]:
        """Get the cells of each of its `parts`."""
        return [cells]

    def joined(self, parts: list[Array], rng: np.random.Generator | None) -> Array:
        return parts[0]

    @property
    def back(self) -> Array:
        """How far back each unit's parent is; see `Groups`."""
        return np.zeros(len(self.shares), np.int64)

    @property
    def means(self) -> Array:
        """The units' means in training."""
        return self.shares

    def states(self, cells: Array) -> Array:
        missing = len(self.shares) - 1 if self.has_missing else self.stand_in
        states = np.where(np.isnan(cells), missing, self._states(cells))
        for state, cell in enumerate(self.other_cells[: self.n_words], self.n_values):
            states[cells == cell] = state
        return states

    def _states(self, cells: Array) -> Array:
        """Find the states of cells; that of NaN does not matter."""
        return np.zeros(len(cells), np.int64)

    def units(self, states: Array) -> Array:
        """Code states as rows of units."""
        one_hot: Array = states[:, None] == np.arange(len(self.shares))
        return one_hot

    def smooth_units(self, cells: Array, states: Array) -> Array:
        """Code cells so that what is predicted from them has no steps."""
        return self.units(states)

    def passthrough(self, cells: Array, smooth: Array) -> Array:
        """Code cells for a linear model, given their `smooth_units`."""
        return smooth - self.means

    def readable(self, weights: Array) -> Array:
        """Take out of rows of weights what every state has."""
        centred: Array = weights - weights @ self.shares[:, None]
        return centred

    def decoded(self, chances: list[Array], rng: np.random.Generator | None) -> Array:
        """Guess cells, or draw each in its state, given each part's probabilities."""
        used, others = chances[0][:, : self.n_used], chances[0][:, self.n_values :]
        cells = np.full(len(used), np.nan)
        if self.n_words:
            cells = self.other_cells[others.argmax(axis=1)]
        if self.n_used and (is_known := others.sum(axis=1) < 0.5).any():
            # A reserved state, which is seldom drawn, stands for the commonest.
            used = used[is_known] + np.exp(BARRED) * self.shares[: self.n_used]
            cells[is_known] = (
                self.draw(used.argmax(axis=1), rng)
                if rng
                else self.guess(used / used.sum(axis=1, keepdims=True))
            )
        return cells

    @abstractmethod
    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        """Draw a cell in each of these states, none of which is the missing state."""

    @abstractmethod
    def guess(self, chances: Array) -> Array:
        """Find the best cell for each row of probabilities of the values alone."""

    def log_density(self, cells: Array) -> Array:
        """Get the log-density of each cell given its state; 0 for a missing value."""
        return np.zeros(len(cells))

    def remoteness(self, cells: Array) -> Array:
        """Get how much odder than its state each known cell is, in nats."""
        return -self.log_density(cells)

    @property
    def log_widths(self) -> Array:
        """The logarithm of each state's width, less that of a row's on average."""
        return np.zeros(len(self.shares))

    def are_lost(self, cells: Array) -> Array:
        """Mark the cells that are unlike any that the column was learned from."""
        return np.zeros(len(cells), bool)

    def labels(self, naming: Naming) -> list[str]:
        """Describe the units of the states in use."""
        return [""]

    def unit_labels(self, naming: Naming) -> list[str]:
        reserved = [f"{naming.reserved}{index}" for index in range(self.n_reserved)]
        words = [str(naming.show(each)) for each in self.other_cells[: self.n_words]]
        return self.labels(naming) + reserved + words + ["missing"] * self.has_missing

    def grown(self, cells: Array, weights: Array) -> Self:
        """Give reserved states to the new values among these cells."""
        return self

    def widened(self, n_values: int) -> Self:
        """Add reserved states, up to this many values."""
        n_new = max(n_values - self.n_values, 0)
        shares = np.insert(self.shares, self.n_values, np.zeros(n_new))
        return replace(self, shares=shares, n_reserved=self.n_reserved + n_new)


def pick(weights: Array, first: Array, last: Array, rng: np.random.Generator) -> Array:
    """Draw a place from ``first`` to ``last`` by weight, for each pair of those."""
    totals = np.r_[0, np.cumsum(weights)]
    goals = rng.uniform(totals[first], totals[last + 1])
    places: Array = np.clip(np.searchsorted(totals, goals, "right") - 1, first, last)
    return places


def with_missing(masses: Array, missing_mass: float) -> dict[str, Any]:
    """Get the fields of a `Column`. One that has no value has the missing state."""
    has_missing = bool(missing_mass or not len(masses))
    masses = np.r_[masses, [missing_mass or 1] * has_missing]
    return {"shares": masses / masses.sum(), "has_missing": has_missing}
