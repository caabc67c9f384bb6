"""A change of variables, for two columns that lie closer together than bins can tell.

The model learns ``end - start`` as one more column, and ``end`` is computed from that.
``end`` keeps its own units, since it may be given, or be known where ``start`` is not.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from ..._backend import Array
from ..containers.fields import NOUNS
from ..tables.numbers import Numbers
from .search import EVIDENCE, N_SCREENED
from .solving import Limits, Relation

# Two columns are close if their difference has at most this share of either's spread.
_CLOSE = 1 / 4
# They are often equal in this share of the rows. Bins can tell so many values apart.
_OFTEN, _FEW_VALUES = 1 / 16, 32


@dataclass(frozen=True, kw_only=True)
class Difference(Numbers):
    """One column less another. It is unknown beside NaN or a ``skipped`` value."""

    pair: list[int] = field(default_factory=list)
    skipped: list[float] = field(default_factory=list)
    # The pair and the difference itself, as 0 to 2, in the order of a `Relation`.
    ranking: list[int] = field(default_factory=list)
    # If not, their own units say more about them, and only a difference of 0 is used.
    is_close: bool = True

    def of(self, cells: Array) -> Array:
        own = cells[:, self.pair].astype(float)
        is_skipped = np.isin(own, self.skipped).any(axis=1)
        return np.where(is_skipped, np.nan, own[:, 0] - own[:, 1])

    def usable(self, values: Array, cells: Array) -> Array:
        """Put NaN for the drawn or guessed values that say nothing about these rows."""
        is_usable = ~np.isnan(self.of(cells)) & (self.is_close | (values == 0))
        return np.where(is_usable, values, np.nan)

    def relation(self, own_column: int) -> Relation:
        columns = np.take([*self.pair, own_column], self.ranking).tolist()
        return Relation("sum", columns, np.r_[np.take([-1.0, 1, 1], self.ranking), 0])


def find_differences(
    cells: Array,
    weights: Array,
    kinds: Sequence[str],
    relations: Sequence[Relation],
    limits: Limits,
    n_bins: int,
) -> Iterator[Difference]:
    """Join the closest pairs of columns into trees, as Prim's algorithm does."""
    sizes = np.array([len(np.unique(each)) for each in cells.T])
    dates = np.flatnonzero(np.equal(kinds, "date")).tolist()
    ordered = {tuple(each.columns) for each in relations if each.kind == "order"}
    ordered |= {x[::-1] for x in combinations(dates, 2) if x not in ordered}
    equal = set(_often_equal(cells[: 4 * N_SCREENED], kinds))
    found = {}
    for pair in sorted(ordered | {x for x in equal if x[::-1] not in ordered}):
        if sizes[list(pair)].max() <= _FEW_VALUES:
            continue
        own = cells[:, pair]
        skipped = [x for each in own[np.not_equal(*own.T)].T for x in _spikes(each)]
        values = np.subtract(*(limits.rounded(cells[:, x], x) for x in pair))
        values[np.isin(own, skipped).any(axis=1)] = np.nan
        if len(known := np.c_[values, own][~np.isnan(values)]) >= EVIDENCE:
            spreads = abs(known - np.median(known, axis=0)).mean(axis=0)
            ratio = spreads[0] / spreads[1:].min() if spreads.all() else np.inf
            # A sum of levels, as of a sensor, would fall between them.
            is_dense = pair in ordered or sizes[list(pair)].min() > 4 * _FEW_VALUES
            is_close = bool(ratio <= _CLOSE and is_dense)
            if is_close or pair in equal or pair[::-1] in equal:
                found[pair] = ratio, skipped, values, is_close

    totals = (each for each in relations if each.kind in ("sum", "product"))
    joined = {column for each in totals for column in each.columns}
    while found := {x: found[x] for x in found if not joined.issuperset(x)}:
        pair = min(found, key=lambda x: (joined.isdisjoint(x), found[x][0]))
        joined.update(pair)
        _, skipped, values, is_close = found[pair]
        is_known = ~np.isnan(values)
        learned = Difference.learn(values[is_known], weights[is_known], 0, n_bins)
        # A column of few values, such as list prices, would get others if computed.
        counts = sizes[list(pair)]
        counts = np.r_[counts, min(counts.max(), len(cells) ** 0.5)]
        ranking = np.argsort(-counts, kind="stable")
        yield replace(
            learned,
            pair=list(pair),
            skipped=skipped,
            ranking=ranking.tolist(),
            is_close=is_close,
        )


def _often_equal(cells: Array, kinds: Sequence[str]) -> Iterator[tuple[int, ...]]:
    """Find pairs that are far more often equal than they are nearly so."""
    for place in np.flatnonzero(np.isin(kinds, list(NOUNS))).tolist():
        own = cells[:, place]
        others = np.flatnonzero(np.equal(kinds, kinds[place])[:place])
        distances = abs(cells[:, others] - own[:, None])
        fewest = np.maximum(EVIDENCE / 2, _OFTEN * np.sum(distances >= 0, axis=0))
        # Many columns are equal only where both are 0.
        values, counts = np.unique(own, return_counts=True)
        distances = distances[~np.isin(own, [values[counts.argmax()], *_spikes(own)])]
        nearest = np.min(distances, axis=0, where=distances > 0, initial=np.inf)
        n_equal, n_near = (np.sum(distances <= x, axis=0) for x in (0, 1.5 * nearest))
        is_often = n_equal - 2 * (n_near - n_equal) >= fewest
        yield from ((place, other) for other in others[is_often].tolist())


def _spikes(cells: Array) -> list[float]:
    """Find values that stand out, such as 0 or 9999-12-31."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    spikes: list[float] = values[counts * len(counts) > 10 * counts.sum()].tolist()
    return spikes
