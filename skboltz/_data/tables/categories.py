"""A column of categories, as one-of-K units, and one of identifiers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._backend import Array
from ..containers.fields import UNLISTED
from .base import UNKNOWN, Column, Naming, pick, with_missing

# Infrequent levels that are remembered, to be drawn.
MAX_LISTED = 1000


@dataclass(frozen=True, kw_only=True)
class Categories(Column):
    """The first ``n_own`` levels have a state each, and all others share the next."""

    levels: Array
    # The rows of each level, and in the end those of all levels that are not listed.
    masses: Array
    n_own: int
    # Whether a shared state with no listed level is drawn as such, or as another level.
    draws_unlisted: bool = False

    @classmethod
    def learn(
        cls,
        levels: Array,
        masses: Array,
        missing_mass: float,
        most: int,
        unlisted_mass: float = 0,
    ) -> Self:
        """Give states to the ``most`` heaviest levels, and keep their order."""
        n_own = len(levels) if len(levels) + (unlisted_mass > 0) <= most else most - 1
        listed = np.argsort(-masses, kind="stable")[: most + MAX_LISTED]
        listed[:n_own].sort()
        unlisted_mass += np.delete(masses, listed).sum()
        masses = np.append(masses[listed], unlisted_mass)
        shared = masses[n_own:].sum()
        by_state = np.append(masses[:n_own], [shared] * bool(shared))
        fields = with_missing(by_state, missing_mass)
        return cls(levels=levels[listed], masses=masses, n_own=n_own, **fields)

    @classmethod
    def of_cells(
        cls, cells: Array, weights: Array, missing_mass: float, most: int
    ) -> Self:
        levels, codes = np.unique(cells, return_inverse=True)
        masses = np.bincount(codes, weights, len(levels))
        return cls.learn(levels, masses, missing_mass, most)

    def grown(self, cells: Array, weights: Array) -> Self:
        """Give reserved states to the heaviest new levels that these cells repeat."""
        is_new = ~np.isin(cells, self.levels)
        levels, codes, counts = np.unique(cells[is_new], False, True, True)
        if not (self.n_reserved and (counts > 1).any()):
            return self
        masses = np.bincount(codes, weights[is_new])[counts > 1]
        levels = levels[counts > 1]
        taken = np.sort(np.argsort(-masses, kind="stable")[: self.n_reserved])
        levels = np.r_[self.levels, levels[taken]]
        masses = np.r_[self.masses[:-1], masses[taken]]
        odds = self.has_missing and self.shares[-1] / (1 - self.shares[-1])
        missing_mass = odds * (masses.sum() + self.masses[-1])
        grown = self.learn(levels, masses, missing_mass, self.n_values, self.masses[-1])
        return replace(grown, draws_unlisted=self.draws_unlisted).widened(self.n_values)

    @property
    def own_levels(self) -> Array:
        return self.levels[: self.n_own]

    @property
    def unlisted_share(self) -> float:
        return float(self.masses[-1] / (self.masses.sum() or 1))

    def log_density(self, cells: Array) -> Array:
        """A level that is not listed counts as one row."""
        places, masses = self._places(cells), np.append(self.masses[:-1], 1)
        total = self.masses[self.n_own :].sum() or self.masses.sum() + 1
        is_shared = (places >= self.n_own) & ~np.isnan(cells)
        return np.log(np.where(is_shared, masses[places] / total, 1))

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        n_listed = len(self.levels)
        if not n_listed:
            return np.full(len(states), UNLISTED if self.draws_unlisted else np.nan)
        first = np.where(states < n_listed, states, 0)
        last = np.where(states < self.n_own, states, n_listed - 1)
        cells = self.levels[pick(self.masses[:-1], first, last, rng)]
        return np.where(self.draws_unlisted & (states >= n_listed), UNLISTED, cells)

    def guess(self, chances: Array) -> Array:
        if not len(self.levels):
            return np.full(len(chances), np.nan)
        if self.n_own < self.n_used:  # The commonest infrequent level stands for all.
            chances, masses = chances.copy(), self.masses[self.n_own :]
            chances[:, -1] *= masses[0] / masses.sum()
        cells: Array = self.levels[chances[:, : len(self.levels)].argmax(axis=1)]
        return cells

    def labels(self, naming: Naming) -> list[str]:
        own = [str(naming.show(level)) for level in self.own_levels.tolist()]
        own = [naming.equal_to * x.lstrip("-")[:1].isdigit() + x for x in own]
        return own + ["infrequent"] * (self.n_own < self.n_used)

    def are_lost(self, cells: Array) -> Array:
        lost: Array = (self._places(cells) == len(self.levels)) & ~np.isnan(cells)
        return lost

    def _states(self, cells: Array) -> Array:
        other = self.n_own if self.n_own < self.n_used else UNKNOWN
        places = self._places(cells)
        return np.where(places < self.n_own, places, other)

    def _places(self, cells: Array) -> Array:
        """Find cells among the levels; the others get the place after the last."""
        order = np.append(np.argsort(self.levels), len(self.levels))
        found = order[np.searchsorted(self.levels[order[:-1]], cells)]
        is_listed = np.append(self.levels, np.nan)[found] == cells
        return np.where(is_listed, found, len(self.levels))


@dataclass(frozen=True, kw_only=True)
class Identifiers(Column):
    """A column that names its rows. It has one state, so it says nothing."""

    # The whole cells that are drawn start in this, above those of the training rows.
    range: Array
    stand_in: int = 0

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        count = max(int(np.ptp(self.range)) + 1, len(states))
        cells: Array = self.range[0] + rng.choice(count, len(states), replace=False)
        return cells

    def guess(self, chances: Array) -> Array:
        return np.full(len(chances), self.range[0])
