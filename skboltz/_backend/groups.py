"""The layout of a layer whose units form groups, each of which is in one state."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Groups:
    """A group has a unit for each of its states, which turns on its ancestors too.

    With no parents that is a one-hot code, and with a chain a thermometer code. A
    unit's descendants follow it directly.
    """

    # For each unit: whether it opens a group, and how far back its parent is, or 0.
    opens: NDArray[np.bool_]
    back: Integers

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def edges(self) -> Integers:
        return np.append(np.flatnonzero(self.opens), len(self.opens)).astype(np.int64)

    @cached_property
    def sizes(self) -> Integers:
        return np.diff(self.edges)

    @cached_property
    def owners(self) -> Integers:
        """Each unit's group."""
        return np.cumsum(self.opens) - 1

    @cached_property
    def places(self) -> Integers:
        """Each unit's place in its group."""
        return np.arange(len(self.opens)) - self.edges[self.owners]

    @cached_property
    def reach(self) -> Integers:
        """How many descendants each unit has."""
        reach = [0] * len(self.back)
        for unit, back in reversed(list(enumerate(self.back.tolist()))):
            if back:
                reach[unit - back] += 1 + reach[unit]
        return np.array(reach, np.int64)

    @cached_property
    def tour(self) -> tuple[Integers, Integers, Integers]:
        """Walk round the trees, adding a unit on the way in and removing it after.

        Return the units, their signs, and the step at which each unit is entered.
        """
        units = np.arange(count := len(self.back))
        order = np.argsort(np.r_[units, units + self.reach + 0.5], kind="stable")
        return order % count, np.where(order < count, 1, -1), np.argsort(order)[:count]

    @cached_property
    def slots(self) -> tuple[Integers, NDArray[np.bool_]]:
        """Get each group's units, padded to one width, and a mask of the padding."""
        places = np.arange(self.sizes.max())
        is_padding = places >= self.sizes[:, None]
        return self.edges[:-1, None] + np.where(is_padding, 0, places), is_padding
