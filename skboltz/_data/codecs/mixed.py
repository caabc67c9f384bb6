"""The codec for tables: each column, whatever it holds, is in one of a few states.

A column has one group of units, or a date one for each of its parts. `encode` takes a
container to cells and those to units. `draw` or `decode` go back to cells, and
`present` to the container. `log_volumes` turns a density of states into one of values.
After the columns' groups come those of any `Difference`.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import Any, Self

import numpy as np

from ..._backend import Array, Groups
from ..._model.units import GroupedUnits
from ..containers.fields import Field
from ..containers.libraries import Native
from ..containers.table import Table, is_table, written
from ..ranges import sample_of, value_range
from ..relations.differences import Difference, find_differences
from ..relations.search import find_relations
from ..relations.solving import Limits, Relation, project, settle, upheld
from ..rows import Rows, Weight, blocks
from ..storage import Matrix, storage_of
from ..tables.base import BARRED, UNKNOWN, Column, Naming
from ..tables.categories import Categories, Identifiers
from ..tables.coder import Coder
from ..tables.dates import Dates
from ..tables.learning import (
    ColumnOptions,
    Learned,
    grow_columns,
    learn_columns,
    sampled,
)
from ..tables.novelty import refuse_unknown, warn_if_lost, warn_of_words
from ..tables.saving import Saved, loaded, loaded_relation
from .base import SCORING, Codec, Use

# Relations are found in so many cells, and pairs of more columns would be too many.
_N_SEARCHED, _MOST_RELATED = 2**17, 256


@dataclass(frozen=True)
class Mixed(Codec):
    """``input_range`` has each number's least and greatest value, and otherwise NaN."""

    # Each column's states and its `Field`, and the library of the training table.
    stored_columns: list[Saved] = field(default_factory=list)
    stored_forms: list[Saved] = field(default_factory=list)
    library: str | None = None
    relations: list[Saved] = field(default_factory=list)
    stored_differences: list[Saved] = field(default_factory=list)
    # The later steps of a Pipeline that was saved then know its features by those.
    has_names_of_format_4: bool = False

    name, reads_tables, has_terms = "mixed", True, True

    @cached_property
    def columns(self) -> list[Column | Dates]:
        return [column for column, _ in self._loaded]

    @cached_property
    def fields(self) -> list[Field]:
        return [field for _, field in self._loaded]

    @cached_property
    def differences(self) -> list[Difference]:
        return [Difference(**each) for each in self.stored_differences]

    @property
    def variables(self) -> list[Column | Dates]:
        return [*self.columns, *self.differences]

    @cached_property
    def related(self) -> list[Relation]:
        return [loaded_relation(each, self.columns) for each in self.relations]

    @cached_property
    def equations(self) -> list[Relation]:
        """The relations among the `variables`. Orders come last, as they set least."""
        own = enumerate(self.differences, len(self.columns))
        found = self.related + [each.relation(place) for place, each in own]
        return sorted(found, key=lambda each: each.kind == "order")

    @cached_property
    def limits(self) -> Limits:
        ranges = [getattr(each, "range", [-np.inf, np.inf]) for each in self.variables]
        grains = [getattr(each, "grain", (0, 1)) for each in self.variables]
        lows, highs = np.array(ranges, float).T
        return Limits(lows, highs, np.array(grains, float))

    @cached_property
    def groups(self) -> list[range]:
        """The groups of units of each of the `variables`."""
        ends = accumulate((len(each.parts) for each in self.variables), initial=0)
        return list(starmap(range, pairwise(ends)))

    @property
    def followers(self) -> list[list[int]]:
        """For each group, the later ones that are known only where it has a value."""
        found = [[*range(x + 1, own.stop)] for own in self.groups for x in own]
        for place, each in enumerate(self.differences, len(self.columns)):
            for group in (x for column in each.pair for x in self.groups[column]):
                found[group] += self.groups[place]
        return found

    @cached_property
    def parts(self) -> list[Column]:
        """The groups of units, in their order."""
        return [part for column in self.variables for part in column.parts]

    @cached_property
    def units(self) -> GroupedUnits:
        back = np.concatenate([part.back for part in self.parts])
        return GroupedUnits(groups=Groups(np.diff(self.owners, prepend=-1) > 0, back))

    @property
    def owners(self) -> Array:
        """The group of each unit, which without dates is its column."""
        sizes = [len(part.shares) for part in self.parts]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def unit_columns(self) -> Array:
        counts = list(map(len, self.groups))
        return np.repeat(np.arange(len(counts)), counts)[self.owners]

    @property
    def column_names(self) -> list[str] | None:
        names = [form["name"] for form in self.stored_forms]
        return names if {*map(type, names)} == {str} else None

    @property
    def column_types(self) -> dict[Hashable, str]:
        found = {}
        for column, each in zip(self.columns, self.fields, strict=True):
            entry = each.spelling or each.kind.replace("empty", "number")
            # Codes in an array, and the IDs of format 4, are read as numbers.
            if each.kind == "number" and isinstance(column, Categories | Identifiers):
                entry = "category" if isinstance(column, Categories) else "identifier"
            found[each.name] = entry
        return found

    @property
    def filling_bias(self) -> Array:
        cells = [np.r_[np.zeros(x.n_values), x.other_cells] for x in self.parts]
        return np.where(np.isnan(np.concatenate(cells)), BARRED, 0)

    @classmethod
    def learn(
        cls, X: Matrix, weight: Weight, use: Use, **own: Any
    ) -> tuple[Self, Rows]:
        if not is_table(X):
            value_range(X, allow_missing=True)
        how = ColumnOptions(use.allow_missing, use.streaming, **own)
        found = learn_columns(X, weight, how)
        codec = cls(**_stored(found), library=X.library.name if is_table(X) else None)
        if is_table(found.cells):
            warn_of_words(found.cells)
        if len(found.fields) <= _MOST_RELATED:
            codec = replace(codec, **_searched(found, codec.limits, how))
        return codec, codec.rows_of(found.cells, found.weight, how.allow_missing)

    def extend(self, X: Matrix, weight: Weight, use: Use) -> tuple[Self, Rows]:
        codec = self
        if any(part.n_reserved for part in self.parts):
            found = grow_columns(self._checked(X), weight, self.columns, self.fields)
            codec = replace(self, **_stored(found))
        rows = codec.encode(X, weight, use)
        cells = Rows.of(rows.table, weight)
        kept = upheld(self.related, cells)
        return replace(codec, relations=list(map(asdict, kept))), rows

    def encode(self, X: Matrix, weight: Weight = None, use: Use = SCORING) -> Rows:
        return self.encode_cells(self.cells_of(X), weight, use)

    @property
    def is_ordered(self) -> Array:
        pairs = zip(self.columns, self.fields, strict=True)
        names = Categories | Identifiers
        return np.array([not (isinstance(x, names) or each.words) for x, each in pairs])

    def cells_of(self, X: Matrix) -> Matrix:
        X = self._checked(X)
        return X.read_as(self.fields) if is_table(X) else X

    def encode_cells(
        self, X: Matrix, weight: Weight = None, use: Use = SCORING
    ) -> Rows:
        if is_table(X):
            warn_of_words(X)
        warn_if_lost(self.columns, self.fields, sample_of(X, weight), use.training)
        return self.rows_of(X, weight, use.allow_missing)

    def read_given(self, given: Table | Array) -> Table:
        """Read the values that draws are to have."""
        table = given if isinstance(given, Table) else Table(given)
        refuse_unknown(self.columns, table := table.read_as(self.fields))
        return table

    def for_predicting(self, rows: Rows, passthrough: bool = False) -> Rows:
        coder = self._coder(is_smooth=True, passes_through=passthrough)
        width = (1 + passthrough) * len(self.owners)
        return replace(rows, n_features=width, prepare=coder)

    def with_unknown_left(self, rows: Rows) -> Rows:
        """Recode rows so that what a likelihood must sum out is NaN."""
        coder = self._coder(leaves_unknown=True, hides_differences=True)
        return replace(rows, prepare=coder)

    def incomplete(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        coder = self._coder(leaves_unknown=True, hides_differences=True)
        for block, cells in self._blocks(rows):
            if (is_open := (coder.states(cells) == UNKNOWN).any(axis=1)).any():
                yield block.start + np.flatnonzero(is_open), coder(cells[is_open])

    def log_volumes(self, rows: Rows) -> Array:
        volumes = np.zeros(rows.table.shape[0])
        for block, cells in self._blocks(rows):
            for column, each in zip(self.columns, cells.T, strict=True):
                volumes[block] -= column.log_density(each)
        return volumes

    def decode(self, values: Array) -> Array:
        """Guess each cell. It is missing if that is likelier than not."""
        return self.cells_in(values, None)[:, : len(self.columns)]

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        is_free = np.ones((len(states), len(self.columns)), bool)
        return self.consistent(self.cells_in(states, rng), is_free, rng, self.limits)

    def filled(
        self, units: Array, given: Array, rng: np.random.Generator | None
    ) -> Array:
        cells = self.cells_in(units, rng)
        np.copyto(cells[:, : len(self.columns)], given, where=~np.isnan(given))
        cells = self.consistent(cells, np.isnan(given), rng, self.limits)
        # Any identifier that was made up could be another row's.
        are_ids = [isinstance(each, Identifiers) for each in self.columns]
        return np.where(are_ids, given, cells)

    def cells_in(self, means: Array, rng: np.random.Generator | None) -> Array:
        """Guess or draw a cell of each of the `variables`, by itself."""
        pairs = enumerate(self.variables)
        cells = [each.decoded(self.chances(means, place), rng) for place, each in pairs]
        return np.column_stack(cells)

    def chances(self, means: Array, variable: int) -> list[Array]:
        """Get the probabilities of each part's states; all would take much memory."""
        edges = self.units.groups.edges
        spans = (slice(edges[x], edges[x + 1]) for x in self.groups[variable])
        return [self.units.selected(x).chances(means[:, x]).clip(0) for x in spans]

    def consistent(
        self,
        cells: Array,
        is_free: Array,
        rng: np.random.Generator | None,
        limits: Limits,
    ) -> Array:
        """Go from the `variables` back to the columns, changing only free cells."""
        width = len(self.columns)
        for place, each in enumerate(self.differences, width):
            cells[:, place] = each.usable(cells[:, place], cells)
        is_free = np.hstack([is_free, np.ones(cells[:, width:].shape, bool)])
        is_free = settle(self.equations, cells, is_free, limits, fills=rng is None)
        if rng is not None:
            project(self.related, cells, is_free, limits, rng)
        return cells[:, :width]

    def translated(self, cells: Array, source: Codec) -> Array:
        """Renumber another codec's categories as this one does; names become NaN."""
        cells = cells.copy()
        for place, theirs in enumerate(getattr(source, "fields", ())):
            own, is_known = self.fields[place], ~np.isnan(cells[:, place])
            if own.kind == theirs.kind == "category":
                places = np.fromiter(map(own.place, theirs.categories), float)
                places[places < 0] = np.nan
                cells[is_known, place] = places[cells[is_known, place].astype(int)]
            elif own.kind != theirs.kind or own.kind == "identifier":
                cells[:, place] = np.nan
        return cells

    def present(self, cells: Array, given: Table | None = None) -> Native:
        if self.library is None:
            return cells
        return written(cells, self.fields, self.library, given)

    def unit_names(self, names: Sequence[str]) -> list[str]:
        names, fields = list(map(str, names)), self.fields.copy()
        for each in self.differences:
            names.append("_minus_".join(names[x] for x in each.pair))
            is_time = fields[each.pair[0]].kind != "number"
            fields.append(Field(None, "duration" if is_time else "number"))
        found, is_old = [], self.has_names_of_format_4
        for name, column, own in zip(names, self.variables, fields, strict=True):
            old = Naming(own.shown, "from_", "", "spare")
            labels = column.unit_labels(old if is_old else Naming(own.label))
            found += [f"{name}_{x}" if x else name for x in labels]
        # A category may be called "missing", or a column be named like another's unit.
        counts, word = Counter(found), "" if is_old else "unit"
        return [f"{x}_{word}{i}" if counts[x] > 1 else x for i, x in enumerate(found)]

    def filter_names(self, names: Sequence[str] | None) -> Sequence[str]:
        plain = [f"x{index}" for index in range(len(self.columns))]
        return self.unit_names(plain if names is None else names)

    def readable(self, filters: Array) -> Array:
        by_part = np.split(filters, self.units.groups.edges[1:-1], axis=1)
        pairs = zip(self.parts, by_part, strict=True)
        return np.hstack([part.readable(weights) for part, weights in pairs])

    def _coder(self, **options: bool) -> Coder:
        return Coder(self.columns, self.differences, **options)

    @cached_property
    def _loaded(self) -> list[tuple[Column | Dates, Field]]:
        pairs = zip(self.stored_columns, self.stored_forms, strict=True)
        return [loaded(*pair, self.library) for pair in pairs]

    def _checked(self, X: Matrix) -> Matrix:
        """An array is its own cells, unless some of its numbers name categories."""
        if is_table(X):
            return X
        value_range(X, allow_missing=True)
        if all(each.kind in ("number", "empty") for each in self.fields):
            return X
        if not storage_of(X).is_at_hand:
            raise ValueError("The model was fitted on a DataFrame, so X must be one.")
        return Table(Rows.of(X).read(slice(None), X.dtype))

    def rows_of(self, cells: Matrix, weight: Weight, allow_missing: bool) -> Rows:
        """Code what has been read already."""
        coder = self._coder(leaves_unknown=allow_missing, leaves_missing=allow_missing)
        return Rows(cells, len(self.owners), coder, weight, self.units)

    def _blocks(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        plain = Rows.of(rows.table)
        for block in blocks(len(plain), len(self.owners)):
            yield block, plain.read(block, np.float64)


def _stored(found: Learned) -> dict[str, Any]:
    ranges = [getattr(column, "range", [np.nan] * 2) for column in found.columns]
    unseen = np.array([not column.parts[0].n_used for column in found.columns])
    return {
        "input_range": np.transpose(ranges),
        "unseen": unseen if unseen.any() else None,
        "stored_columns": list(map(asdict, found.columns)),
        "stored_forms": [each.saved() for each in found.fields],
    }


def _searched(found: Learned, limits: Limits, options: ColumnOptions) -> dict[str, Any]:
    """Find the relations in a sample of rows, and any differences."""
    kinds = [
        "category" if isinstance(column, Categories) else "" if x.words else x.kind
        for column, x in zip(found.columns, found.fields, strict=True)
    ]
    rows = Rows.of(found.cells, found.weight)
    index = sampled(rows.table, rows.weight, _N_SEARCHED // len(kinds))
    order = np.random.default_rng(0).permutation(len(index))
    cells = rows.read(index, np.float64)[order]
    # Unlisted categories are not one value.
    cells[(cells < 0) & [x.kind == "category" for x in found.fields]] = np.nan
    relations = find_relations(cells, kinds, limits)
    relations = relations if len(index) == len(rows) else upheld(relations, rows)
    stored = {"relations": list(map(asdict, relations))}
    # The bins of a difference could not follow later chunks.
    if options.differences and not options.streaming:
        weights = np.ones(len(index)) if rows.weight is None else rows.weight[index]
        how = weights[order] / weights.mean(), kinds, relations, limits, options.n_bins
        differences = find_differences(cells, *how)
        stored["stored_differences"] = list(map(asdict, differences))
    return stored
