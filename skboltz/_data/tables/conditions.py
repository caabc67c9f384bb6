"""Sets and ranges that the cells of drawn rows must lie in."""

from dataclasses import dataclass

import numpy as np

from ..._backend import Array
from .base import BARRED, UNKNOWN, Column, pick
from .dates import Dates

# Draws that find out which share of each state's values meets a condition.
_N_TRIALS = 2**19


@dataclass(frozen=True)
class Condition:
    """A column's cells are among some ``values``, such as NaN, or between ``ends``."""

    column: int
    name: object
    values: Array | None = None
    ends: tuple[float, float] = (-np.inf, np.inf)


class Pool:
    """Values that meet a condition, with the states that they are drawn in."""

    def __init__(
        self, condition: Condition, column: Column | Dates, rng: np.random.Generator
    ) -> None:
        parts = column.parts
        self._sizes = [len(part.shares) for part in parts]
        if condition.values is None:
            states = [rng.integers(max(x.n_used, 1), size=_N_TRIALS) for x in parts]
            drawn = [x.draw(each, rng) for x, each in zip(parts, states, strict=True)]
            cells = column.joined(drawn, rng) if parts[0].n_used else np.zeros(0)
            self._cells = cells = cells[cells == cells.clip(*condition.ends)]
            self._masses = np.full(len(cells), 1 / _N_TRIALS)
        else:
            self._cells = cells = condition.values
            self._masses = np.exp(column.log_density(cells))
        if not len(cells):
            raise ValueError(
                f"given has a range for column {condition.name!r} in which the model "
                "draws no value: it is outside the training data, or too narrow."
            )
        pairs = zip(parts, column.split(cells), strict=True)
        self._states = [part.states(each) for part, each in pairs]
        if np.isnan(cells[self._states[0] == UNKNOWN]).any():
            raise ValueError(
                f"given asks for a missing value in column {condition.name!r}, but the "
                "model draws none there, since its training rows had none."
            )

    @property
    def evidence(self) -> list[Array]:
        """For each part, the log-probability of the condition in each state.

        The parts of a date only say which of their states are possible, and all
        of them are where it is missing.
        """
        found = []
        for states, size in zip(self._states, self._sizes, strict=True):
            masses = np.bincount(states.clip(0), self._masses, size)
            masses += (states == UNKNOWN).any()
            shares = masses / masses.max() if len(self._sizes) == 1 else masses > 0
            found.append(np.log(np.maximum(shares, np.exp(BARRED))))
        return found

    def draw(self, chances: list[Array], rng: np.random.Generator) -> Array:
        """Draw a value in each row's states of the parts, or else in the nearest."""
        states = [each.argmax(axis=1) for each in chances]
        own = np.ravel_multi_index(self._states, self._sizes, "clip")
        wanted = np.ravel_multi_index(states, self._sizes, "clip")
        order = np.argsort(own, kind="stable")
        first, after = np.searchsorted(own[order], [wanted, wanted + 1])
        places = pick(self._masses[order], first, after - 1, rng)
        cells: Array = self._cells[order[places.clip(0)]]
        return cells
