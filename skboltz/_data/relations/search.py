"""Finding the relations that all rows of a table keep."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..._backend import Array
from .solving import Kind, Limits, Relation

# A relation counts if independent columns would have broken it in so many rows. Most
# pairs fail within the first rows.
EVIDENCE, N_SCREENED = 20, 128
# A total may be off by this share of its column's spread. A date may be off by more,
# since the time between two is often counted in whole days.
_SLACK, _SLACK_OF_DATES = 1e-3, 0.03


def find_relations(
    cells: Array, kinds: Sequence[str], limits: Limits
) -> list[Relation]:
    """Search shuffled rows, whose columns are of the ``kinds`` of their `Field`."""
    numbers, names, dates, durations = (
        np.flatnonzero(np.equal(kinds, kind))
        for kind in ("number", "category", "date", "duration")
    )
    # What rounding can do to a cell; numbers may have been cut to six digits.
    steps = limits.steps
    sizes = np.fmax.reduce(abs(cells[:, numbers]), initial=0)
    steps[numbers] = np.maximum(steps[numbers], 1e-5 * sizes)
    slacks = np.where(np.equal(kinds, "date"), _SLACK_OF_DATES, _SLACK)
    totals = [
        *_totals(cells, np.r_[numbers, durations, dates], "sum", steps, slacks, limits),
        *_totals(cells, np.r_[numbers, durations], "product", steps, slacks, limits),
    ]
    return [
        *_lookups(cells, np.r_[names, numbers]),
        # A total that is a part of another is computed first.
        *sorted(totals, key=lambda each: np.nanmean(abs(cells[:, each.columns[0]]))),
        *(x for group in (numbers, dates, durations) for x in _orders(cells, group)),
    ]


def _lookups(cells: Array, columns: Array) -> Iterator[Relation]:
    """Columns of many values come first, so that a town sets its region."""
    values = cells[:, columns]
    counts = [np.unique(x[~np.isnan(x)], return_counts=True)[1] for x in values.T]
    # The chance that two rows both have a column, and differ in it.
    chances = np.array([x.sum() ** 2 - x @ x for x in counts]) / len(cells) ** 2
    for source in np.argsort([-len(each) for each in counts], kind="stable"):
        n_keys, n_rows = len(counts[source]), counts[source].sum()
        if not 1 < n_keys <= n_rows / 4:  # A key has several rows.
            continue
        is_target = (n_rows - n_keys) * chances >= EVIDENCE
        is_target[source] = False
        for rows in values[:N_SCREENED], values:
            targets = np.flatnonzero(is_target)
            keys, sizes, lows, highs = _by_key(rows[:, source], rows[:, targets])
            is_target[targets] = ~(lows < highs).any(axis=0)
        for target, found in zip(targets, lows.T, strict=True):
            if is_target[target] and (kept := (sizes > 1) & ~np.isnan(found)).any():
                pair = columns[[target, source]].tolist()
                yield Relation("lookup", pair, keys[kept], found[kept], n_filled=1)


def _by_key(keys: Array, values: Array) -> tuple[Array, Array, Array, Array]:
    """List the keys, with their counts and their rows' least and greatest values."""
    order = np.argsort(keys)
    keys, firsts, sizes = np.unique(keys[order], True, return_counts=True)
    lows, highs = (x.reduceat(values[order], firsts) for x in (np.fmin, np.fmax))
    is_known = ~np.isnan(keys)
    return keys[is_known], sizes[is_known], lows[is_known], highs[is_known]


def _orders(cells: Array, columns: Array) -> Iterator[Relation]:
    values, first = cells[:, columns], cells[:N_SCREENED, columns]
    is_above: Array = np.sum(first[:, :, None] < first[:, None], axis=0) == 0
    for upper, lower in np.argwhere(is_above):
        above, below = values[:, upper], values[:, lower]
        is_above[upper, lower] = (
            np.sum(above < np.roll(below, 1)) >= EVIDENCE
            and (above > below).any()
            and not (above < below).any()
        )
    # A column that lies between two others in every row implies their order.
    is_implied = (is_above & ~np.isnan(values).any(axis=0)) @ is_above
    for pair in np.argwhere(is_above & ~is_implied):
        least = np.nanmin(np.subtract(*values[:, pair].T))
        keys = np.array([-1, 1, least])
        yield Relation("order", columns[pair].tolist(), keys, slack=_SLACK * least)


def _totals(
    cells: Array,
    columns: Array,
    kind: Kind,
    steps: Array,
    slacks: Array,
    limits: Limits,
) -> Iterator[Relation]:
    """Find columns that are linear in others, or whose logarithms are."""
    terms = cells[:, columns]
    if kind == "product":
        terms = np.log(np.where(terms > 0, terms, np.nan))
    # The columns that are most often missing are left out, until enough rows are whole.
    order = np.argsort(np.isnan(terms).sum(axis=0), kind="stable")
    are_whole = ~np.isnan(terms[:, order]).cumsum(axis=1, dtype=bool)
    kept = order[are_whole.sum(axis=0) >= np.arange(len(order)) + EVIDENCE]
    rows = np.flatnonzero(~np.isnan(terms[:, kept]).any(axis=1))
    terms = np.unique(terms[rows[: N_SCREENED + 4 * len(kept)]][:, kept], axis=0)
    if len(terms) < len(kept) + EVIDENCE:
        return
    # A total is larger than its parts, so it comes after them.
    order = np.argsort(abs(cells[rows][:, columns[kept]]).mean(axis=0), kind="stable")
    order = order[np.ptp(terms, axis=0)[order] > 0]
    columns, terms = columns[kept][order], terms[:, order]
    scaled = (terms - terms.mean(axis=0)) / terms.std(axis=0)
    is_near = (
        abs(np.linalg.qr(scaled).R.diagonal()) < slacks[columns] * len(terms) ** 0.5
    )
    is_total = np.zeros(len(columns), bool)
    for place in np.flatnonzero(is_near):
        parts = np.flatnonzero(~is_total[:place])
        inverse = np.linalg.pinv(scaled[:, parts])
        slopes = inverse @ scaled[:, place]
        noise = np.std(scaled[:, place] - scaled[:, parts] @ slopes) + 1e-9
        # A part counts, however small, if it is six times the noise and its own error.
        parts = parts[abs(slopes) > 6 * noise * np.linalg.norm(inverse, axis=1).clip(1)]
        # The finest is the first to be computed where the total is known.
        spreads = np.nanstd(cells[:, columns[parts]], axis=0)
        parts = parts[np.argsort(steps[columns[parts]] / spreads, kind="stable")]
        own = columns[[place, *parts]].tolist()
        keys = _fitted(terms[:, [place, *parts]])
        if kind == "sum":
            keys[-1] = limits.rounded(keys[-1], own[0])
        relation = Relation(kind, own, keys)
        whole = cells[:, own][~np.isnan(cells[:, own]).any(axis=1)]
        most = 3 * slacks[own[0]] * whole[:, 0].std()
        slack = min(_rounding(relation, whole, steps[own]), most)
        errors = abs(whole[:, 0] - relation.solved(0, whole))
        if len(parts) and (errors <= slack).all():
            is_total[place] = True
            yield replace(relation, slack=slack)


def _fitted(terms: Array) -> Array:
    """Regress the first column on the others, with whole slopes if they nearly are."""
    centred = terms - terms.mean(axis=0)
    slopes = np.linalg.lstsq(centred[:, 1:], centred[:, 0])[0]
    slopes = np.where(
        np.isclose(slopes.round(), slopes, _SLACK), slopes.round(), slopes
    )
    keys: Array = np.r_[-1, slopes, np.median(terms[:, 0] - terms[:, 1:] @ slopes)]
    return keys


def _rounding(relation: Relation, own: Array, steps: Array) -> float:
    """Allow for the rounding of each column, but for less than one whole step."""
    exact = relation.solved(0, own)
    moved = [relation.solved(0, own + step) - exact for step in np.diag(steps)[1:]]
    errors = np.array([steps[0], *(np.fmax.reduce(abs(each)) for each in moved)])
    return 0.99 * float(max(errors.max(), errors.sum() / 2))
