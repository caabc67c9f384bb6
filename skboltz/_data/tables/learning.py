"""Deciding what each column is, and learning its states."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._backend import Array
from ..._messages import warn
from ..containers import spelling
from ..containers.clocks import years_of
from ..containers.fields import UNLISTED, WORD, Field
from ..containers.inference import field_of
from ..containers.partitions import ShardedTable
from ..containers.series import Series
from ..containers.table import Table, is_table
from ..rows import Rows, Weight
from ..storage import Matrix, map_parts
from . import names
from .base import UNKNOWN, Column
from .categories import MAX_LISTED, Categories
from .dates import Dates
from .numbers import Numbers

# Bins come from a sample of rows, which is smaller for a wide table.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 2**16, 2**11, 2**19
# A first chunk of fewer rows says little about how many values a column has.
_TELLING_ROWS = 100


class Learned(NamedTuple):
    columns: list[Column | Dates]
    fields: list[Field]
    # The training rows as cells, and their weights.
    cells: Matrix
    weight: Weight


@dataclass(frozen=True)
class _Totals:
    """What a sample could miss, from a pass over all rows."""

    lows: Array
    highs: Array
    # The weight of each column's missing values, outside the empty rows.
    missing_masses: Array
    is_empty: Array
    # For each column of codes: rows of a level, its count and its weight.
    levels: dict[int, Array]


def learn_columns(
    X: Matrix,
    weight: Weight,
    *,
    allow_missing: bool,
    streaming: bool = False,
    categorical_features: object = "from_dtype",
    n_bins: int = 16,
    max_categories: int = 50,
) -> Learned:
    """With ``allow_missing``, NaN is an unknown value; otherwise it is a state."""
    index, source, table = sampled(X, weight), X, None
    if is_table(X):
        table, its_weight = _at_hand(X, weight, index)
        marks = _marks(categorical_features, table.columns)
        fields = [
            _field(table, place, its_weight, is_marked, max_categories, streaming)
            for place, is_marked in enumerate(marks)
        ]
        X, marks = X.read_as(fields), np.array([x.kind == "category" for x in fields])
    else:
        fields = list(map(Field, range(X.shape[1])))
        marks = _marks(categorical_features, fields)

    weights = np.ones(X.shape[0]) if weight is None else weight.astype(float)
    weights = weights / weights[weights > 0].mean()
    totals = _totals(X, weights, np.flatnonzero(marks), fields)
    missing_masses = totals.missing_masses + weights[totals.is_empty].sum()
    # Empty rows are a file's blank lines, if a column is complete without them.
    if len(fields) > 2 and not allow_missing and _are_blank_lines(totals, weights):
        weight = ~totals.is_empty if weight is None else weight * ~totals.is_empty
        missing_masses = totals.missing_masses
    missing_masses, share = (
        missing_masses * (not allow_missing),
        weights[index].sum() / weights.sum(),
    )

    columns: list[Column | Dates] = []
    for place, cells in enumerate(Rows(X, len(fields)).read(index, np.float64).T):
        field, ends = fields[place], np.array([totals.lows[place], totals.highs[place]])
        column: Column | Dates
        if np.isnan(ends[0]) and not field.categories:
            entry, column = field.spelling or field.kind, _empty()
            field = replace(field, kind="empty", spelling=entry, words=[])
        elif table and field.kind == "identifier":
            column = names.made_up(table.columns[place])
        elif place in totals.levels:
            found = totals.levels[place], missing_masses[place], max_categories
            field, column = _categories(field, *found, fills=allow_missing)
            is_many = column.masses[column.n_own :].sum() > max_categories
            is_declared = table and place in table.types
            if is_many and column.infrequent_share > 0.5 and not is_declared:
                warn(
                    f"Column {field.name!r} has so many different values that "
                    f"{column.infrequent_share:.0%} of its rows count as one "
                    "infrequent category. Raise max_categories or, if it is an ID or "
                    f"free text, {field.advice('identifier')}."
                )
        else:
            own, missing_mass = weights[index], missing_masses[place] * share
            field, column = _quantities(
                field, cells, own, ends, share, missing_mass, n_bins
            )
        fields[place] = field
        columns.append(column)
    if streaming:
        columns = [_with_room(x, len(index), n_bins, max_categories) for x in columns]
    has_shed = any(getattr(each, "infrequent_share", 0) for each in columns)
    if has_shed and is_table(source):
        X = source.read_as(fields)  # Those columns list fewer categories now.
    return Learned(columns, fields, X, weight)


def grow_columns(
    X: Matrix,
    weight: Weight,
    columns: Sequence[Column | Dates],
    fields: Sequence[Field],
) -> Learned:
    """Give reserved states to the new values of a later chunk."""
    index, columns, fields = sampled(X, weight), list(columns), list(fields)
    roomy = {
        place: column
        for place, column in enumerate(columns)
        if isinstance(column, Column) and column.n_reserved
    }
    if is_table(X):
        table, its_weight = _at_hand(X, weight, index)
        for place, column in roomy.items():
            series, field = table.columns[place], fields[place]
            if field.kind == "empty" and not series.is_missing.all():
                entry = None if series.declared is None else "category"
                field = field_of(series, table.types.get(place, entry))
                field = replace(field, words=[])
            if field.kind == "category":
                found = names.repeated(
                    series, its_weight, MAX_LISTED, keeps_addresses=place in table.types
                )
                new = [each for each in found if not field.place(each) >= 0]
                field = replace(
                    field, categories=field.categories + new[: column.n_reserved]
                )
            if fields[place].kind == "empty" != field.kind:
                field = names.stored(field, series)
            fields[place] = field
        X = X.read_as(fields)
    sample = Rows(X, len(fields)).read(index, np.float64)
    weights = (
        np.ones(len(index)) if weight is None else weight[index] / weight[index].mean()
    )
    for place, column in roomy.items():
        cells, is_category = sample[:, place], fields[place].kind == "category"
        is_known = cells >= 0 if is_category else ~np.isnan(cells)
        known = cells[is_known], weights[is_known]
        if column.n_used or not is_known.any():
            columns[place] = column.grown(*known)
            continue
        learn = Categories.of_cells if is_category else Numbers.learn
        columns[place] = learn(*known, weights.sum(), column.n_values).widened(
            column.n_values
        )
        if fields[place].kind == "empty":
            fields[place] = replace(fields[place], kind="number", spelling=None)
    return Learned(columns, fields, X, weight)


def sampled(X: Matrix, weight: Weight, most: int = _MOST_ROWS) -> Array:
    """Pick the same rows each time."""
    index = np.arange(X.shape[0]) if weight is None else np.flatnonzero(weight)
    size = min(max(_MOST_CELLS // X.shape[1], _FEWEST_ROWS), most)
    if len(index) > size:
        index = np.sort(np.random.default_rng(0).choice(index, size, replace=False))
    return index


def _at_hand(
    X: Table | ShardedTable, weight: Weight, index: Array
) -> tuple[Table, Weight]:
    if isinstance(X, Table):
        return X, weight
    return X.fetched(index), None if weight is None else weight[index]


def _field(
    table: Table,
    place: int,
    weight: Weight,
    is_marked: bool,
    most: int,
    streaming: bool,
) -> Field:
    series, is_declared = table.columns[place], place in table.types
    is_marked = is_marked and not is_declared
    field = field_of(series, "category") if is_marked else table.inferred(place)
    # A few numbers with weights may be a table of counts, in which no row repeats.
    is_counted = weight is not None and field.kind == "number" and len(weight) <= most
    is_listed = is_declared or (is_marked and series.declared is None)
    if not (is_listed or is_counted) and names.names_rows(
        series, field, table.shape[1]
    ):
        field = field_of(series, "identifier")
    if field.kind == "identifier" and not series.type and names.has_addresses(series):
        field = replace(field, pattern="{}@example.com")
    if field.kind == "category":
        found = names.repeated(
            series, weight, most + MAX_LISTED, keeps_addresses=is_listed
        )
        field = replace(field, categories=found)
        absent = [x for x in series.declared or () if field.place(x) == UNLISTED]
        if len(series.native) >= _TELLING_ROWS:  # Else one row tells nothing yet.
            present = set(names.present(series))
            absent = [each for each in absent if each not in present]
        if streaming and len(found) + len(absent) <= most:
            found = found + absent
        field = replace(field, categories=sorted(found, key=spelling.order_of))
    return names.stored(field, series)


def _quantities(
    field: Field,
    cells: Array,
    weights: Array,
    ends: Array,
    share: float,
    missing_mass: float,
    n_bins: int,
) -> tuple[Field, Column | Dates]:
    """Learn numbers or times from a sample, which has ``share`` of the weight."""
    is_known = cells < (WORD if field.words else np.inf)
    missed = np.setdiff1d(ends, cells)
    known = np.r_[cells[is_known], missed]
    masses = np.r_[weights[is_known], [share] * len(missed)]
    if field.kind == "date":
        dates = Dates.learn(known, masses, missing_mass, n_bins)
        first, last = years_of(dates.range).tolist()
        if field.first_year is None and last - first < 100:
            field = replace(field, first_year=(first + last + 1) // 2 - 50)
        return field, dates
    numbers = Numbers.learn(known, masses, missing_mass, n_bins)
    words = WORD * np.arange(1, len(field.words) + 1)
    masses = np.maximum(weights @ (cells[:, None] == words), share)
    if field.words:
        numbers = numbers.with_words(masses)
    marks = (x for x, word in enumerate(field.words) if word in spelling.MARKS)
    state = next((numbers.n_values + each for each in marks), UNKNOWN)
    return field, replace(numbers, stand_in=state)


def _totals(X: Matrix, weights: Array, coded: Array, fields: list[Field]) -> _Totals:
    limits = np.array([WORD if each.words else np.inf for each in fields])

    def on_part(part: Matrix, weights: Weight) -> list[tuple[Any, ...]]:
        found, first = [], 0
        assert weights is not None
        for block, _ in Rows(part, part.shape[1]).weighted_blocks(np.float64):
            own, first = weights[first : first + len(block)], first + len(block)
            is_missing = np.isnan(block)
            is_empty = is_missing.all(axis=1)
            missing_masses = (own * ~is_empty) @ is_missing
            block, own = (block, own) if own.all() else (block[own > 0], own[own > 0])
            numbers = (
                np.where(block < limits, block, np.nan)
                if limits.min() == WORD
                else block
            )
            ends = [each.reduce(numbers, initial=np.nan) for each in (np.fmin, np.fmax)]
            levels = [_by_level(block[:, x], np.ones(len(own)), own) for x in coded]
            found.append((*ends, missing_masses, is_empty, levels))
        return found

    blocks = [each for part in map_parts(on_part, X, weights) for each in part]
    lows, highs, missing_masses, is_empty, levels = zip(*blocks, strict=True)
    merged = (_by_level(*np.hstack(each)) for each in zip(*levels, strict=True))
    return _Totals(
        np.fmin.reduce(lows),
        np.fmax.reduce(highs),
        np.sum(missing_masses, axis=0),
        np.concatenate(is_empty),
        dict(zip(coded.tolist(), merged, strict=True)),
    )


def _by_level(cells: Array, counts: Array, masses: Array) -> Array:
    levels = np.unique(cells)
    codes = np.searchsorted(levels, cells)
    totals = [np.bincount(codes, each, len(levels)) for each in (counts, masses)]
    found: Array = np.array([levels, *totals])[:, ~np.isnan(levels)]
    return found


def _are_blank_lines(totals: _Totals, weights: Array) -> bool:
    masses = np.bincount(totals.is_empty, weights, 2)
    return bool(masses.all() and not totals.missing_masses.all())


def _empty() -> Categories:
    return Categories.of_cells(np.zeros(0), np.zeros(0), 1, 1)


def _categories(
    field: Field, found: Array, missing_mass: float, most: int, *, fills: bool
) -> tuple[Field, Categories]:
    """Learn categories, and keep only the names that are needed."""
    levels, counts, masses = found
    if field.kind != "category":  # Codes in an array are their own names.
        is_lone = counts == 1
        kept = levels[~is_lone], masses[~is_lone], missing_mass
        return field, Categories.learn(*kept, most, masses[is_lone].sum())
    # With those that only a dtype declares.
    places, size = levels.astype(int) + 1, len(field.categories) + 1
    counts, masses = (np.bincount(places, each, size) for each in (counts, masses))
    levels = np.arange(size - 1.0)
    column = Categories.learn(levels, masses[1:], missing_mass, most, masses[0])
    listed = [field.categories[each] for each in column.levels.astype(int)]
    # pandas reads "NA" as missing, and other readers do not.
    state = listed.index("NA") if "NA" in listed[: column.n_own] else UNKNOWN
    # A word of its own for a single row would again set that row apart.
    has_a_word = counts[0] > 1 and field.type == "text" and not fills
    return replace(field, categories=listed), replace(
        column,
        levels=levels[: len(listed)],
        stand_in=state,
        draws_unlisted=bool(has_a_word),
    )


def _with_room(
    column: Column | Dates, n_rows: int, n_bins: int, max_categories: int
) -> Column | Dates:
    """A network cannot grow, so a column with few values gets reserved states."""
    if not isinstance(column, Categories | Numbers) or column.n_words:
        return column
    is_telling = n_rows >= _TELLING_ROWS and column.n_values > 1
    room = max(2 * column.n_values, 0 if is_telling else n_bins)
    if isinstance(column, Categories):
        n_lone = round(column.masses[-1])
        return column.widened(min(room + 2 * n_lone, max_categories))
    if is_telling and (
        column.spikes.tolist() == [0, 1] or column.n_values > n_bins / 2
    ):
        return column
    return column.widened(min(room, n_bins))


def _marks(option: object, columns: Sequence[Series] | Sequence[Field]) -> Array:
    """Mark the columns that are categories even if they hold numbers."""
    marks, own = np.zeros(len(columns), bool), [each.name for each in columns]
    if isinstance(option, str) and option == "from_dtype":
        return np.array(
            [getattr(each, "declared", None) is not None for each in columns]
        )
    listed = np.asarray([] if option is None else option)
    if listed.ndim == 1 and not listed.size:
        return marks
    if listed.ndim != 1 or listed.dtype.kind not in "biuUO":
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of names, of "
            f"indices or of one boolean for each column; got {option!r}."
        )
    if listed.dtype.kind in "UO":
        if absent := [each for each in listed.tolist() if each not in own]:
            raise ValueError(
                f"categorical_features has {absent}, but X's columns do not."
            )
        listed = np.array([own.index(each) for each in listed.tolist()])
    try:
        marks[listed] = True
    except IndexError as error:
        raise ValueError(
            f"categorical_features does not fit the {len(marks)} columns of X: {error}."
        ) from error
    return marks
