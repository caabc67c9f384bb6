"""A column of categories, as one-of-K units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._backend import Array
from .base import UNKNOWN, Column, pick, with_gap

# Infrequent levels that are remembered, to be drawn.
MAX_LISTED = 1000


@dataclass(frozen=True, kw_only=True)
class Categories(Column):
    """The first ``n_own`` levels have a state each, and all others share the next."""

    levels: Array
    # The rows of each level, and in the end those of all levels that are not listed.
    masses: Array
    n_own: int

    @classmethod
    def learn(
        cls,
        cells: Array,
        weights: Array,
        gap_mass: float,
        max_categories: int,
        order: Callable[[float], Any],
        declared: Array,
    ) -> Self:
        """The ``declared`` levels get a state even without a row, if there is room."""
        levels, codes, counts = np.unique(cells, False, True, True)
        masses = np.bincount(codes, weights, len(levels))
        absent = np.setdiff1d(declared, levels)
        if len(levels) + len(absent) <= max_categories:
            levels, masses = np.r_[levels, absent], np.r_[masses, np.zeros(len(absent))]
            listed, n_own = np.arange(len(levels)), len(levels)
        else:
            # A level of one row could be a name, so the model does not keep it.
            n_listed = (
                max(np.sum(counts > 1), 1) if len(levels) > max_categories else None
            )
            listed = np.lexsort([-masses, counts == 1])[:n_listed]
            listed = listed[: max_categories + MAX_LISTED]
            n_own = min(len(listed), max_categories - (len(levels) > max_categories))
        listed[:n_own] = sorted(listed[:n_own], key=lambda each: order(levels[each]))
        masses = np.append(masses[listed], np.delete(masses, listed).sum())
        others = [masses[n_own:].sum()] * (n_own < len(levels))
        fields = with_gap(np.r_[masses[:n_own], others], gap_mass)
        return cls(levels=levels[listed], masses=masses, n_own=n_own, **fields)

    @property
    def back(self) -> Array:
        return np.zeros(len(self.shares), np.int64)

    @property
    def own_levels(self) -> Array:
        return self.levels[: self.n_own]

    @property
    def infrequent_share(self) -> float:
        return float(self.masses[self.n_own :].sum() / (self.masses.sum() or 1))

    def units(self, states: Array) -> Array:
        one_hot: Array = states[:, None] == np.arange(len(self.shares))
        return one_hot

    def log_shares(self, cells: Array) -> Array:
        """A level that is not listed counts as one row."""
        places, masses = self._places(cells), np.append(self.masses[:-1], 1)
        total = self.masses[self.n_own :].sum() or self.masses.sum() + 1
        is_shared = (places >= self.n_own) & ~np.isnan(cells)
        logs: Array = np.log(np.where(is_shared, masses[places] / total, 1))
        return logs

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        n_listed = len(self.levels)
        first = np.where(states < n_listed, states, 0)
        last = np.where(states < self.n_own, states, n_listed - 1)
        cells: Array = self.levels[pick(self.masses[:-1], first, last, rng)]
        return cells

    def guess(self, chances: Array) -> Array:
        if self.n_own < self.n_values:  # The commonest infrequent level stands for all.
            chances, masses = chances.copy(), self.masses[self.n_own :]
            chances[:, -1] *= masses[0] / masses.sum()
        cells: Array = self.levels[chances[:, : len(self.levels)].argmax(axis=1)]
        return cells

    def labels(self, show: Callable[[float], Any]) -> list[str]:
        own = [str(show(level)) for level in self.own_levels.tolist()]
        return own + ["infrequent"] * (self.n_own < self.n_values)

    def are_lost(self, cells: Array) -> Array:
        lost: Array = (self._states(cells) == UNKNOWN) & ~np.isnan(cells)
        return lost

    def _states(self, cells: Array) -> Array:
        other = self.n_own if self.n_own < self.n_values else UNKNOWN
        places = self._places(cells)
        return np.where(places < self.n_own, places, other)

    def _places(self, cells: Array) -> Array:
        """Find cells among the levels; the others get the place after the last."""
        order = np.append(np.argsort(self.levels), len(self.levels))
        found = order[np.searchsorted(self.levels[order[:-1]], cells)]
        is_listed = np.append(self.levels, np.nan)[found] == cells
        return np.where(is_listed, found, len(self.levels))
