"""Deciding what each column is, and learning its states."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..._backend import Array
from ..._messages import warn
from ..containers.clocks import calendar
from ..containers.fields import UNLISTED, WORD, Field
from ..containers.inference import field_of
from ..containers.libraries import Native
from ..containers.series import Series
from ..containers.spelling import MARKS, order_of
from ..containers.table import Table, is_table
from ..ordering import pick_rows
from ..rows import Rows, Weight, blocks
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


@dataclass(frozen=True)
class ColumnOptions:
    # Whether NaN is an unknown value, rather than a state.
    allow_missing: bool = False
    streaming: bool = False
    categorical_features: Any = "from_dtype"
    n_bins: int = 16
    max_categories: int = 50
    differences: bool = False


class Learned(NamedTuple):
    columns: list[Column | Dates]
    fields: list[Field]
    # The training rows as cells, and their weights.
    cells: Matrix
    weight: Weight


def learn_columns(X: Matrix, weight: Weight, options: ColumnOptions) -> Learned:
    index, table, n_bins = sampled(X, weight), None, options.n_bins
    if is_table(X):
        table, own = _at_hand(X, weight, index)
        marks = enumerate(_marks(options.categorical_features, table.columns))
        fields = [_field(table, *each, own, options) for each in marks]
        X, are_coded = X.read_as(fields), [x.kind == "category" for x in fields]
    else:
        fields = list(map(Field, range(X.shape[1])))
        are_coded = _marks(options.categorical_features, fields)

    weights = np.ones(X.shape[0]) if weight is None else weight.astype(float)
    weights = weights / weights[weights > 0].mean()
    ends, missing, is_empty, levels = _totals(X, weights, fields, are_coded)
    masses = np.bincount(is_empty, weights, 2)
    if options.allow_missing:
        missing[:] = 0
    # Empty rows are a file's blank lines, if a column is complete without them.
    elif len(fields) > 2 and masses.all() and not missing.all():
        weight = ~is_empty if weight is None else weight * ~is_empty
    else:
        missing += weights[is_empty].sum()

    columns: list[Column | Dates] = []
    column: Column | Dates
    share, weights = weights[index].sum() / weights.sum(), weights[index]
    for place, cells in enumerate(Rows.of(X).read(index, np.float64).T):
        field = fields[place]
        if np.isnan(ends[0, place]) and not field.categories:
            column = Categories.of_cells(np.zeros(0), np.zeros(0), 1, 1)
            entry = field.spelling or field.kind
            field = replace(field, kind="empty", spelling=entry, words=[])
        elif table and field.kind == "identifier":
            column = names.made_up(table.columns[place])
        elif are_coded[place]:
            column = _categories(field, levels[place], missing[place], options)
            if not (table and place in table.types):
                _warn_if_many(field, column, options.max_categories)
        else:
            # An end of the range that the sample has missed counts as one row.
            missed = np.setdiff1d(ends[:, place], cells)
            sample = np.c_[[cells, weights], [missed, [share] * len(missed)]]
            field, column = _quantities(field, sample, missing[place], share, n_bins)
        fields[place] = field
        columns.append(column)
    if options.streaming:
        columns = [_with_room(each, len(index), options) for each in columns]
    return Learned(columns, fields, X, weight)


def grow_columns(
    X: Matrix, weight: Weight, columns: list[Column | Dates], fields: list[Field]
) -> Learned:
    """Give reserved states to the new values of a later chunk."""
    index, columns, fields = sampled(X, weight), columns.copy(), fields.copy()
    roomy = {i: x.parts[0] for i, x in enumerate(columns) if x.parts[0].n_reserved}
    if is_table(X):
        table, own = _at_hand(X, weight, index)
        for place, column in roomy.items():
            series, entry = table.columns[place], table.types.get(place)
            fields[place] = names.grown(fields[place], series, entry, own, column)
        X = X.read_as(fields)
    sample = Rows.of(X).read(index, np.float64)
    weights = np.ones(len(index)) if weight is None else weight[index]
    weights = weights / weights.mean()
    for place, column in roomy.items():
        cells, is_category = sample[:, place], fields[place].kind == "category"
        is_known = cells >= 0 if is_category else ~np.isnan(cells)
        known, room = (cells[is_known], weights[is_known]), column.n_values
        if column.n_used or not is_known.any():
            columns[place] = column.grown(*known)
            continue
        learn = Categories.of_cells if is_category else Numbers.learn
        columns[place] = learn(*known, weights.sum(), room).widened(room)
        if fields[place].kind == "empty":
            fields[place] = replace(fields[place], kind="number", spelling=None)
    return Learned(columns, fields, X, weight)


def sampled(X: Matrix, weight: Weight, most: int = _MOST_ROWS) -> Array:
    """Pick the same rows each time."""
    rows = Rows.of(X, None if weight is None else weight > 0)
    size = min(max(_MOST_CELLS // X.shape[1], _FEWEST_ROWS), most)
    return pick_rows(rows, size, np.random.default_rng(0))


def _at_hand(X: Native, weight: Weight, index: Array) -> tuple[Table, Weight]:
    """Of a `ShardedTable`, fetch the sample."""
    if isinstance(X, Table):
        return X, weight
    return X.fetched(index), None if weight is None else weight[index]


def _marks(option: Any, columns: Sequence[Series] | Sequence[Field]) -> list[bool]:
    """Mark the columns that are categories even if they hold numbers."""
    if isinstance(option, str) and option == "from_dtype":
        return [getattr(each, "declared", None) is not None for each in columns]
    marks, own = np.zeros(len(columns), bool), [each.name for each in columns]
    try:
        listed = np.asarray([] if option is None else option, object)
        marks[[own.index(x) if isinstance(x, str) else x for x in listed]] = True
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of names, of "
            f"indices or of one boolean for each of the {len(own)} columns of X; got "
            f"{option!r} ({error})."
        ) from error
    return list(marks)


def _field(
    table: Table, place: int, is_marked: bool, weight: Weight, options: ColumnOptions
) -> Field:
    series, is_declared = table.columns[place], place in table.types
    is_marked, most = is_marked and not is_declared, options.max_categories
    field = field_of(series, "category") if is_marked else table.inferred(place)
    # A few numbers with weights may be a table of counts, in which no row repeats.
    is_counted = weight is not None and field.kind == "number" and len(weight) <= most
    is_listed = is_declared or (is_marked and series.declared is None)
    if not (is_listed or is_counted):
        field = names.unless_identifier(field, series, table.shape[1])
    if field.kind == "category":
        found = names.repeated(series, weight, most + MAX_LISTED, is_listed)
        field = replace(field, categories=found)
        # In a short chunk, a category of one row may well come again.
        seen = series.distinct if len(series.native) >= _TELLING_ROWS else ()
        others = {*series.declared} - {*seen} if series.declared else ()
        absent = [each for each in others if field.place(each) == UNLISTED]
        if options.streaming and len(found) + len(absent) <= most:
            found = found + absent
        field = replace(field, categories=sorted(found, key=order_of))
    return names.stored(field, series)


def _totals(
    X: Matrix, weights: Array, fields: list[Field], are_coded: list[bool]
) -> tuple[Array, Array, Array, dict[int, Array]]:
    """Find in a pass over all rows what a sample could miss.

    That is each column's two ends, the weight of its missing values outside the empty
    rows, a mask of those rows, and for a column of codes each block's `_by_level`.
    """
    limits = np.array([WORD if each.words else np.inf for each in fields])
    coded = np.flatnonzero(are_coded).tolist()

    def of_block(cells: Array, own: Array) -> tuple[Any, ...]:
        is_empty = (is_missing := np.isnan(cells)).all(axis=1)
        missing = (own * ~is_empty) @ is_missing
        cells, own = (cells, own) if own.all() else (cells[own > 0], own[own > 0])
        levels = [_by_level(cells[:, x], np.ones(len(own)), own) for x in coded]
        if limits.min() == WORD:
            cells = np.where(cells < limits, cells, np.nan)
        ends = [each.reduce(cells, initial=np.nan) for each in (np.fmin, np.fmax)]
        return *ends, missing, is_empty, *levels

    def of_part(part: Matrix, own: Any) -> list[tuple[Array, ...]]:
        rows = Rows.of(part)
        return [of_block(rows.read(x, np.float64), own[x]) for x in blocks(*part.shape)]

    by_block = chain.from_iterable(map_parts(of_part, X, weights))
    lows, highs, missing, is_empty, *levels = zip(*by_block, strict=True)
    ends = np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)])
    by_column = dict(zip(coded, map(np.hstack, levels), strict=True))
    return ends, np.sum(missing, axis=0), np.concatenate(is_empty), by_column


def _by_level(cells: Array, counts: Array, masses: Array) -> Array:
    """Get three rows: the distinct cells, and the sums of their counts and masses."""
    levels = np.unique(cells)
    codes = np.searchsorted(levels, cells)
    totals = [np.bincount(codes, each, len(levels)) for each in (counts, masses)]
    return np.array([levels, *totals])[:, ~np.isnan(levels)]


def _categories(
    field: Field, by_block: Array, missing_mass: float, options: ColumnOptions
) -> Categories:
    # A name that only a dtype declares has no rows.
    listed = np.outer([1, 0, 0], range(len(field.categories)))
    levels, counts, masses = _by_level(*np.hstack([listed, by_block]))
    # Codes in an array are their own names.
    is_lone = levels == UNLISTED if field.kind == "category" else counts == 1
    kept = levels[~is_lone], masses[~is_lone], missing_mass
    column = Categories.learn(*kept, options.max_categories, masses[is_lone].sum())
    # pandas reads "NA" as missing, and other readers do not.
    own = list(map(field.shown, column.own_levels.tolist()))
    column = replace(column, stand_in=own.index("NA") if "NA" in own else UNKNOWN)
    # A word of its own for a single row would again set that row apart.
    has_a_word = bool(counts[is_lone].sum() > 1) and field.type == "text"
    return replace(column, draws_unlisted=has_a_word and not options.allow_missing)


def _warn_if_many(field: Field, column: Categories, most: int) -> None:
    mass = column.masses[column.n_own :].sum()
    if mass > max(most, column.masses.sum() / 2):
        warn(
            f"Column {field.name!r} has so many different values that "
            f"{mass / column.masses.sum():.0%} of its rows count as one infrequent "
            "category. Raise max_categories or, if it is an ID or free text, "
            f"{field.advice('identifier')}."
        )


def _quantities(
    field: Field, sample: Array, missing: float, share: float, n_bins: int
) -> tuple[Field, Column | Dates]:
    """Learn numbers or times from cells and their weights, a ``share`` of all."""
    cells, weights = sample
    is_known = cells < (WORD if field.words else np.inf)
    known = cells[is_known], weights[is_known], missing * share, n_bins
    if field.kind == "date":
        dates = Dates.learn(*known)
        first, last = calendar(dates.range)[0].tolist()
        if field.first_year is None and last - first < 100:
            field = replace(field, first_year=(first + last + 1) // 2 - 50)
        return field, dates
    if not field.words:
        return field, Numbers.learn(*known)
    words = WORD * np.arange(1, len(field.words) + 1)
    masses = np.maximum(weights @ (cells[:, None] == words), share)
    numbers = Numbers.learn(*known).with_words(masses)
    marks = (i for i, x in enumerate(field.words, numbers.n_values) if x in MARKS)
    return field, replace(numbers, stand_in=next(marks, UNKNOWN))


def _with_room(
    column: Column | Dates, n_rows: int, options: ColumnOptions
) -> Column | Dates:
    """A network cannot grow, so a column with few values gets reserved states."""
    if not isinstance(column, Categories | Numbers) or column.n_words:
        return column
    is_telling = n_rows >= _TELLING_ROWS and column.n_values > 1
    room = max(2 * column.n_values, 0 if is_telling else options.n_bins)
    if isinstance(column, Categories):
        n_lone = round(column.masses[-1])
        return column.widened(min(room + 2 * n_lone, options.max_categories))
    if is_telling and (column.spikes.tolist() == [0, 1] or room > options.n_bins):
        return column
    return column.widened(min(room, options.n_bins))
