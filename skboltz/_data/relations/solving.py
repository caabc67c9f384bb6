"""Relations between columns that hold in every training row, and so in drawn ones.

A model of binned columns can only come near them, so a cell that others determine is
computed from those. No row is thrown away, which would change every other column.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ..._backend import Array
from ..rows import Rows

Kind: TypeAlias = Literal["lookup", "order", "sum", "product"]
_MOST_SWEEPS = 300


class Limits(NamedTuple):
    """Each column's least and greatest value, and its grain as in `Histogram`."""

    lows: Array
    highs: Array
    grains: Array

    @property
    def steps(self) -> Array:
        return self.grains[:, 0] / self.grains[:, 1]

    def rounded(self, cells: Array, column: int) -> Array:
        factor, power = self.grains[column]
        return np.rint(cells * power / factor) * factor / power if factor else cells

    def exclude(self, cells: Array, columns: int | list[int]) -> Array:
        return (cells < self.lows[columns]) | (cells > self.highs[columns])


@dataclass(frozen=True)
class Relation:
    """What some columns keep to, in the rows that have a value in each of them.

    - lookup: where the second has one of the ``keys``, the first has its ``values``.
    - sum: the columns and 1, times the ``keys``, add up to 0.
    - product: the same for their logarithms.
    - order: as a sum, but the first column may be greater than that makes it.
    """

    kind: Kind
    # The first that is free to change is computed from the others.
    columns: list[int]
    keys: Array
    values: Array = field(default_factory=lambda: np.zeros(0))
    # How far the first column may be off, for rounding.
    slack: float = 0.0
    # So many of the columns can be computed in a fill; by default, all.
    n_filled: int | None = None

    def solved(self, place: int, own: Array) -> Array:
        """Compute one of its columns from the others; NaN where they do not say."""
        if self.kind == "lookup":
            at = np.searchsorted(self.keys, own[:, 1]).clip(max=len(self.keys) - 1)
            return np.where(self.keys[at] == own[:, 1], self.values[at], np.nan)
        others = np.delete(own, place, axis=1)
        keys = np.delete(self.keys, place) / -self.keys[place]
        if self.kind == "product":
            with np.errstate(all="ignore"):
                found = np.prod(others ** keys[:-1], axis=1) * np.exp(keys[-1])
        else:
            found = others @ keys[:-1] + keys[-1]
        if self.kind == "order":  # Reflected, so that no rows pile up at the bound.
            found = 2 * found - own[:, place]
        return np.where(np.isfinite(found), found, np.nan)

    def breaks(self, own: Array) -> Array:
        error = self.solved(0, own) - own[:, 0]
        return (error if self.kind == "order" else abs(error)) > self.slack


def upheld(relations: Sequence[Relation], rows: Rows) -> list[Relation]:
    """Keep the relations that none of these rows of cells breaks."""
    kept = list(relations)
    for cells, _ in rows.weighted_blocks(np.float64) if kept else ():
        kept = [_loosened(each, cells[:, each.columns]) for each in kept]
        kept = [x for x in kept if not x.breaks(cells[:, x.columns]).any()]
    return kept


def _loosened(relation: Relation, own: Array) -> Relation:
    """An order holds by the least margin so far, unless that is negative."""
    if relation.kind != "order":
        return relation
    least = np.fmin.reduce(own[:, 0] - own[:, 1], initial=relation.keys[-1])
    return replace(relation, keys=np.array([-1, 1, max(least, 0)]))


def are_broken(relations: Sequence[Relation], cells: Array) -> Array:
    """Mark each cell that is part of a relation which its row breaks."""
    marks = np.zeros(cells.shape, bool)
    for each in relations:
        marks[:, each.columns] |= each.breaks(cells[:, each.columns])[:, None]
    return marks


def settle(
    relations: Sequence[Relation],
    cells: Array,
    is_free: Array,
    limits: Limits,
    *,
    fills: bool = False,
) -> Array:
    """Compute free cells from the others. Return those that the model had a say in.

    A cell that would leave its range stays as it is, and the next one is computed.
    """
    is_free, is_used = is_free.copy(), np.zeros_like(is_free)
    # A relation with just one free cell needs no model, so those go first, both ways.
    exact = [(each, True) for each in relations if each.kind != "order"]
    for relation, is_exact in exact + exact[-2::-1] + [(x, False) for x in relations]:
        columns, own = relation.columns, cells[:, relation.columns]
        is_open: Array = ~np.any(np.isnan(own), axis=1)
        if is_exact:
            is_open &= is_free[:, columns].sum(axis=1) == 1
        elif relation.kind == "order":
            is_open &= relation.breaks(own)
        # Beside a value outside the range, the others may be outside it too.
        is_beyond = limits.exclude(own, columns).any(axis=1)
        is_beyond |= fills and relation.n_filled == 1  # No other could be computed.
        for place, column in enumerate(columns[: relation.n_filled]):
            wanted = relation.solved(place, own)
            if relation.kind != "lookup":
                wanted = limits.rounded(wanted, column)
            rows = is_open & is_free[:, column] & ~is_used[:, column]
            rows &= ~np.isnan(wanted)
            rows &= is_exact | is_beyond | ~limits.exclude(wanted, column)
            cells[:, column] = np.where(rows, wanted, cells[:, column])
            is_open &= ~rows
            if is_exact:
                is_free[:, column] &= ~rows
            elif relation.kind != "order":  # A later relation must not undo this one.
                is_used[:, columns] |= rows[:, None]
    return is_free


def project(
    relations: Sequence[Relation],
    cells: Array,
    is_free: Array,
    limits: Limits,
    rng: np.random.Generator,
) -> None:
    """Move free cells of the rows that `settle` left broken, until they are not.

    These are alternating projections, each along one column picked at random.
    """
    rows = np.arange(len(cells))
    for _ in range(_MOST_SWEEPS):
        some, its_free = cells[rows], is_free[rows]
        for relation in reversed(relations):  # From a total down to its parts.
            own = some[:, relation.columns]
            places = (rng.random(own.shape) * its_free[:, relation.columns]).argmax(1)
            is_broken = relation.breaks(own)
            if relation.kind in ("sum", "product"):  # Even a move within its slack.
                is_broken |= abs(own[:, 0] - cells[rows, relation.columns[0]]) > 0
            for place in np.unique(places[is_broken]):
                column = relation.columns[place]
                wanted = _projected(relation, place, own, limits, rng)
                is_moved = is_broken & (places == place) & its_free[:, column]
                is_moved &= ~np.isnan(wanted) & ~np.isnan(own[:, place])
                some[is_moved, column] = wanted[is_moved]
        settle(relations, some, its_free, limits)
        is_open = (abs(some - cells[rows]) > 0) | are_broken(relations, some) & its_free
        cells[rows] = some
        if not len(rows := rows[is_open.any(axis=1)]):
            return


def _projected(
    relation: Relation, place: int, own: Array, limits: Limits, rng: np.random.Generator
) -> Array:
    """Get values of one of its columns that bring rows nearest to a relation."""
    if relation.kind == "lookup" and place:  # Any key that has the row's value.
        order = np.argsort(relation.values)
        first = np.searchsorted(relation.values[order], own[:, 0])
        after = np.searchsorted(relation.values[order], own[:, 0], "right")
        picks = order[rng.uniform(first, after).astype(int).clip(max=len(order) - 1)]
        return np.where(first < after, relation.keys[picks], np.nan)
    wanted, column = relation.solved(place, own), relation.columns[place]
    if relation.kind == "lookup":
        return wanted
    # Rounded to the nearest, a coarse column might never move.
    wanted += 0.49 * limits.steps[column] * np.sign(wanted - own[:, place])
    return limits.rounded(wanted, column).clip(
        limits.lows[column], limits.highs[column]
    )
