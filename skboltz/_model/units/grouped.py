"""Units in groups, one for each column of a table."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import entr

from ..._backend import Array, Backend, Groups, Out
from .base import Units
from .binary import BinaryUnits

_RAREST = 1e-7


@dataclass(frozen=True, kw_only=True)
class GroupedUnits(Units):
    """Each group is in one of its states; see `Groups`.

    A category's units are one-of-K. A number's form a chain, so that a bin's field is
    a running sum, and neighbouring bins share their strength.
    """

    groups: Groups

    are_flags = True
    error_scale, stretch = BinaryUnits.error_scale, BinaryUnits.stretch
    work_per_unit = 60

    def activate(
        self, ops: Backend, field: Array, *, mean: Out = None, sample: Out = None
    ) -> None:
        ops.activate_groups(field, self.groups, mean=mean, sample=sample)

    def activate_alike(
        self, ops: Backend, field: Array, mean: Array, rng: np.random.Generator
    ) -> None:
        noise = ops.copy(rng.random(len(self.groups), np.float32))
        ops.activate_groups(field, self.groups, noise, mean=mean, sample=field)

    def log_partitions(self, field: Array) -> Array:
        """A group's whole part stands at its first unit."""
        groups, (units, signs, entries) = self.groups, self.groups.tour
        starts, each = groups.edges[:-1], np.zeros(field.shape)
        scores = np.cumsum(field[:, units] * signs, 1, np.float64)[:, entries]
        highest = np.maximum.reduceat(scores, starts, axis=1)
        odds = np.exp(scores - highest[:, groups.owners])
        each[:, starts] = highest + np.log(np.add.reduceat(odds, starts, axis=1))
        return each

    def field_for(self, means: Array) -> Array:
        return self.field_of_scores(np.log(self.chances(means).clip(_RAREST)))

    def field_of_scores(self, scores: Array) -> Array:
        """Find the field that gives each state this log-weight."""
        back = self.groups.back
        return scores - (back > 0) * scores[:, np.arange(len(back)) - back]

    def smoothed(self, means: Array, n_rows: int) -> Array:
        """Add one more row, spread over each group's states."""
        even = (1 + self.groups.reach) / self.groups.sizes[self.groups.owners]
        rates: Array = (n_rows * means + even) / (n_rows + 1)
        return rates

    def variance(self, means: Array) -> Array:
        return BinaryUnits().variance(means.clip(0, 1))

    def entropy(self, means: Array) -> Array:
        total: Array = entr(self.chances(means).clip(0)).sum(axis=1)
        return total

    def bits(self, n_units: int) -> float:
        is_whole = n_units == len(self.groups.back)
        return float(np.log2(self.groups.sizes).sum()) if is_whole else np.inf

    def states(self, n_units: int, codes: Array) -> Array:
        groups = self.groups
        strides = np.cumprod(np.r_[1, groups.sizes[:-1]])
        chosen = (codes[:, None] // strides % groups.sizes)[:, groups.owners]
        return (groups.places <= chosen) & (chosen <= groups.places + groups.reach)

    def selected(self, index: Array | slice) -> Self:
        opens, back = self.groups.opens[index], self.groups.back[index]
        return replace(self, groups=Groups(opens, back))

    def chances(self, means: Array) -> Array:
        """Turn the units' means into the probabilities of their states."""
        chances, back = means.astype(np.float64), self.groups.back
        chances[:, :-1] -= np.where(back[1:] == 1, means[:, 1:], 0)
        for step in np.unique(back[back > 1]):  # At one distance, no parent is shared.
            children = np.flatnonzero(back == step)
            chances[:, children - step] -= means[:, children]
        return chances
