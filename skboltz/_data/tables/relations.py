"""Relations between columns that hold in every training row, and so in drawn ones.

A model of binned columns can only come near them. So a drawn cell that others determine
is set from them, and a row that still breaks a relation is drawn again.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Literal, TypeAlias, TypedDict

import numpy as np

from ..._backend import Array
from ..rows import Rows
from .learning import sampled

# Pairs of columns are too many beyond this.
_MOST_COLUMNS = 256
# Relations are found in so many cells, and then checked in all rows.
_N_SEARCHED = 2**17
# A relation counts if independent columns would have broken it in so many rows.
_EVIDENCE = 20
# A column can determine another if it has so many rows to a value.
_ROWS_PER_KEY = 4
# Most pairs fail within these first rows.
_N_SCREENED = 128
# A total may be off by this share of its column's spread, for rounding.
_SLACK = 1e-3

Kind: TypeAlias = Literal["lookup", "order", "sum", "product", "private"]


class Relation(TypedDict):
    """What the cells of ``column`` must be, given those of the ``sources``.

    It says nothing about a row that has a missing value in any of them.

    - lookup: for each of the source's ``keys``, one of the ``values``.
    - order: not below the source.
    - sum: the sources and 1, times the ``keys``. ``values`` has the least and greatest
      sum, the slack, and the number of decimals.
    - product: the same for their logarithms.
    - private: none of the ``keys``, which only one row had.
    """

    kind: Kind
    column: int
    sources: list[int]
    keys: Array
    values: Array


def find_relations(rows: Rows, kinds: Sequence[str]) -> list[Relation]:
    """Search rows of cells, whose columns are of the ``kinds`` of their `Field`."""
    if len(kinds) > _MOST_COLUMNS:
        return []
    index = sampled(rows.table, rows.weight, _N_SEARCHED // len(kinds))
    cells = np.random.default_rng(0).permutation(rows.read(index, np.float64))
    numbers, named, timestamps, durations = (
        np.flatnonzero(np.equal(kinds, kind))
        for kind in ("number", "category", "date", "duration")
    )
    totals = [*_totals(cells, numbers, "sum"), *_totals(cells, numbers, "product")]
    found = [
        *_lookups(cells, np.r_[named, numbers]),
        # A total that is a part of another is set first.
        *sorted(totals, key=lambda each: np.nanmean(abs(cells[:, each["column"]]))),
        *(
            each
            for group in (numbers, timestamps, durations)
            for each in _orders(cells, group)
        ),
    ]
    # A row with a weight may stand for many.
    if rows.weight is None or rows.weight.max() <= 1:
        found += _private(cells, named)
    return found if len(index) == len(rows) else upheld(found, rows)


def upheld(relations: Sequence[Relation], rows: Rows) -> list[Relation]:
    """Keep the relations that none of these rows of cells breaks."""
    kept = list(relations)
    counts = [np.zeros(len(each["keys"]), int) for each in kept]
    for cells, _ in rows.weighted_blocks(np.float64) if kept else ():
        for place, each in enumerate(kept):
            if each["kind"] == "private":
                counts[place] += np.sum(
                    cells[:, [each["column"]]] == each["keys"], axis=0
                )
        is_kept = [x["kind"] == "private" or not breaks(x, cells).any() for x in kept]
        kept, counts = list(compress(kept, is_kept)), list(compress(counts, is_kept))
    return [
        each | {"keys": each["keys"][count < 2]} if each["kind"] == "private" else each
        for each, count in zip(kept, counts, strict=True)
    ]


def enforce(relations: Sequence[Relation], cells: Array, is_free: Array) -> Array:
    """Set the free cells that others determine; mark the rows that are still wrong."""
    is_settable = is_free.copy()
    for relation in relations:
        if relation["kind"] in ("lookup", "sum", "product"):
            column, wanted = relation["column"], _wanted(relation, cells)
            rows = np.flatnonzero(is_settable[:, column] & ~np.isnan(cells[:, column]))
            cells[rows, column] = wanted[rows]
            # A later relation must not undo this one.
            is_settable[rows[:, None], [column, *relation["sources"]]] = False
    is_wrong = np.zeros(len(cells), bool)
    for relation in relations:
        is_ours = is_free[:, [relation["column"], *relation["sources"]]].any(axis=1)
        is_wrong |= is_ours & breaks(relation, cells)
    return is_wrong


def breaks(relation: Relation, cells: Array) -> Array:
    own, kind = cells[:, relation["column"]], relation["kind"]
    broken: Array
    if kind == "private":
        broken = np.isin(own, relation["keys"])
    elif kind == "order":
        broken = own < cells[:, relation["sources"][0]]
    elif kind == "lookup":
        broken = abs(own - _wanted(relation, cells)) > 0
    else:
        low, high, slack, _ = relation["values"]
        wanted = _wanted(relation, cells)
        broken = (abs(own - wanted) > slack) | (own < low) | (own > high)
    return broken


def _wanted(relation: Relation, cells: Array) -> Array:
    """Compute the column from its sources; where they do not say, it is as it is."""
    own, sources = cells[:, relation["column"]], cells[:, relation["sources"]]
    keys, values = relation["keys"], relation["values"]
    if relation["kind"] == "lookup":
        places = np.searchsorted(keys, sources[:, 0]).clip(max=len(keys) - 1)
        return np.where(keys[places] == sources[:, 0], values[places], own)
    if relation["kind"] == "sum":
        found = sources @ keys[:-1] + keys[-1]
    else:
        with np.errstate(all="ignore"):
            found = np.prod(sources ** keys[:-1], axis=1) * np.exp(keys[-1])
    return np.where(np.isfinite(found), found.round(int(values[3])), own)


def _lookups(cells: Array, columns: Array) -> Iterator[Relation]:
    """Columns of many values come first, so that a town sets its region."""
    values = cells[:, columns]
    counts = [np.unique(x[~np.isnan(x)], return_counts=True)[1] for x in values.T]
    # The chance that two rows both have a column, and differ in it.
    chances = np.array([x.sum() ** 2 - x @ x for x in counts]) / len(cells) ** 2
    for source in np.argsort([-len(each) for each in counts], kind="stable"):
        n_keys, n_rows = len(counts[source]), counts[source].sum()
        is_target = (n_rows - n_keys) * chances >= _EVIDENCE
        is_target[source] = False
        if not 1 < n_keys <= n_rows / _ROWS_PER_KEY:
            continue
        for rows in values[:_N_SCREENED], values:
            targets = np.flatnonzero(is_target)
            keys, sizes, lows, highs = _by_key(rows[:, source], rows[:, targets])
            is_target[targets] = ~(lows < highs).any(axis=0)
        for target, found in zip(targets, lows.T, strict=True):
            if is_target[target] and (kept := (sizes > 1) & ~np.isnan(found)).any():
                sources = columns[[source]]
                yield _relation(
                    "lookup", columns[target], sources, keys[kept], found[kept]
                )


def _by_key(keys: Array, values: Array) -> tuple[Array, Array, Array, Array]:
    """List the keys, with their counts and their rows' least and greatest values."""
    order = np.argsort(keys)
    keys, firsts, sizes = np.unique(keys[order], True, return_counts=True)
    lows, highs = (x.reduceat(values[order], firsts) for x in (np.fmin, np.fmax))
    is_known = ~np.isnan(keys)
    return keys[is_known], sizes[is_known], lows[is_known], highs[is_known]


def _orders(cells: Array, columns: Array) -> Iterator[Relation]:
    first = cells[:_N_SCREENED, columns]
    for upper, own in zip(columns, first.T, strict=True):
        for lower in columns[~(own[:, None] < first).any(axis=0) & (columns != upper)]:
            above, below = cells[:, upper], cells[:, lower]
            if (
                np.sum(above < np.roll(below, 1)) >= _EVIDENCE
                and not (above < below).any()
            ):
                yield _relation("order", upper, [lower])


def _totals(cells: Array, columns: Array, kind: Kind) -> Iterator[Relation]:
    """Find columns that are linear in others, or whose logarithms are."""
    if kind == "product":
        columns = columns[~(cells[:, columns] <= 0).any(axis=0)]
    values = cells[:, columns][~np.isnan(cells[:, columns]).any(axis=1)]
    values = np.unique(values[: _N_SCREENED + 4 * len(columns)], axis=0)
    if len(values) < len(columns) + _EVIDENCE:
        return
    # A total is larger than its parts, so it comes after them.
    order = np.argsort(abs(values).mean(axis=0), kind="stable")
    order = order[np.ptp(values, axis=0)[order] > 0]
    columns, values = columns[order], values[:, order]
    terms = np.log(values) if kind == "product" else values
    scaled = (terms - terms.mean(axis=0)) / terms.std(axis=0)
    is_total = abs(np.linalg.qr(scaled).R.diagonal()) < _SLACK * np.sqrt(len(terms))
    for place in np.flatnonzero(is_total):
        parts = np.flatnonzero(~is_total[:place])
        slopes = np.linalg.lstsq(scaled[:, parts], scaled[:, place])[0]
        parts = parts[abs(slopes) > 10 * _SLACK]
        design = np.c_[terms[:, parts], np.ones(len(terms))]
        keys = np.linalg.lstsq(design, terms[:, place])[0]
        keys = np.where(abs(keys - keys.round()) < _SLACK, keys.round(), keys)
        own = cells[:, columns[place]]
        own = own[~np.isnan(own)]
        decimals = next(
            (d for d in range(9) if np.allclose(own.round(d), own, 1e-12, 0)), 12
        )
        details = np.array([own.min(), own.max(), 3 * _SLACK * own.std(), decimals])
        relation = _relation(kind, columns[place], columns[parts], keys, details)
        if not breaks(relation, cells).any():
            yield relation


def _private(cells: Array, columns: Array) -> Iterator[Relation]:
    for column in columns:
        levels, counts = np.unique(cells[:, column], return_counts=True)
        is_lone = (counts == 1) & (levels >= 0)
        if is_lone.any() and not is_lone.all():
            yield _relation("private", column, [], levels[is_lone])


def _relation(
    kind: Kind,
    column: int,
    sources: Iterable[int],
    keys: Array | None = None,
    values: Array | None = None,
) -> Relation:
    keys, values = (np.zeros(0) if each is None else each for each in (keys, values))
    sources = list(map(int, sources))
    return Relation(
        kind=kind, column=int(column), sources=sources, keys=keys, values=values
    )
