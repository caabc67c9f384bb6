"""The codec for tables: each column, whatever it holds, is in one of a few states.

A column has one group of units, or a date one for each of its parts. `encode` takes a
container to cells and those to units. `draw` or `decode` go back to cells, and
`present` to the container. `log_volumes` turns a density of states into one of values.
After the columns' groups come those of any `Difference`.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, Self

import numpy as np

from ..._backend import Array, Groups
from ..._model.units import GroupedUnits
from ..containers.fields import Field
from ..containers.libraries import Native
from ..containers.table import Table, is_table, written
from ..ranges import value_range
from ..relations.differences import Difference, find_differences
from ..relations.search import find_relations
from ..relations.solving import Limits, Relation, project, settle, upheld
from ..rows import Rows, Weight, blocks
from ..storage import Matrix, storage_of
from ..tables.base import UNKNOWN, Column, Naming
from ..tables.categories import Categories, Identifiers
from ..tables.coder import Coder
from ..tables.dates import Dates
from ..tables.learning import Learned, grow_columns, learn_columns, sampled
from ..tables.novelty import refuse_unknown, warn_if_lost, warn_of_words
from ..tables.saving import Saved, loaded, loaded_relation, saved_column
from .base import Codec

# A bias that keeps a state from being drawn.
_BARRED = -30.0
_N_JUDGED_ROWS = 256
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

    @property
    def followers(self) -> list[list[int]]:
        """For each group, the later ones that are known only where it has a value."""
        ends = np.cumsum([len(each.parts) for each in self.variables]).tolist()
        found, first_difference = [], len(self.parts) - len(self.differences)
        for place, (first, end) in enumerate(pairwise([0, *ends])):
            groups = enumerate(self.differences, first_difference)
            own = [group for group, each in groups if place in each.pair]
            found += [[*range(each + 1, end), *own] for each in range(first, end)]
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
        counts = [len(column.parts) for column in self.variables]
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
        is_missing = [
            np.r_[[0] * x.n_values, np.isnan(x.other_cells)] for x in self.parts
        ]
        return np.where(np.concatenate(is_missing), _BARRED, 0)

    @classmethod
    def learn(
        cls, X: Matrix, weight: Weight, *, allow_missing: bool = False, **options: Any
    ) -> tuple[Self, Rows]:
        """Only with the option ``differences`` are there any."""
        if not is_table(X):
            value_range(X, allow_missing=True)
        options.pop("chosen", None)
        # The bins of a difference could not follow later chunks.
        is_wanted = options.pop("differences", False) and not options.get("streaming")
        found = learn_columns(X, weight, allow_missing=allow_missing, **options)
        codec = cls._of(found, X.library.name if is_table(X) else None)
        if is_table(found.cells):
            warn_of_words(found.cells)
        if len(found.fields) <= _MOST_RELATED:
            n_bins = options.get("n_bins", 16) if is_wanted else None
            relations, differences = _searched(found, codec.limits, n_bins)
            codec = replace(codec, relations=relations, stored_differences=differences)
        return codec, codec.rows_of(found.cells, found.weight, allow_missing)

    def extend(
        self, X: Matrix, weight: Weight, *, allow_missing: bool, streaming: bool
    ) -> tuple[Self, Rows]:
        codec = self
        if any(part.n_reserved for part in self.parts):
            found = grow_columns(self._checked(X), weight, self.columns, self.fields)
            codec = self._of(found, self.library)
            codec = replace(codec, stored_differences=self.stored_differences)
        rows = codec.encode(X, weight, allow_missing, training=True)
        cells = Rows(rows.table, len(self.columns), weight=weight)
        kept = [dict(vars(each)) for each in upheld(self.related, cells)]
        return replace(codec, relations=kept), rows

    def encode(
        self,
        X: Matrix,
        weight: Weight = None,
        allow_missing: bool = False,
        training: bool = False,
    ) -> Rows:
        return self.encode_cells(self.cells_of(X), weight, allow_missing, training)

    @property
    def is_ordered(self) -> Array:
        pairs = zip(self.columns, self.fields, strict=True)
        names = Categories | Identifiers
        return np.array([not (isinstance(x, names) or each.words) for x, each in pairs])

    def cells_of(self, X: Matrix) -> Matrix:
        X = self._checked(X)
        return X.read_as(self.fields) if is_table(X) else X

    def encode_cells(
        self,
        cells: Matrix,
        weight: Weight = None,
        allow_missing: bool = False,
        training: bool = False,
    ) -> Rows:
        if is_table(cells):
            warn_of_words(cells)
        index = sampled(cells, weight, _N_JUDGED_ROWS)
        sample = Rows(cells, len(self.columns)).read(index, np.float64)
        warn_if_lost(self.columns, self.fields, sample, training)
        return self.rows_of(cells, weight, allow_missing)

    def read_given(self, given: Table | Array) -> Table:
        """Read the values that draws are to have."""
        given = (given if isinstance(given, Table) else Table(given)).read_as(
            self.fields
        )
        refuse_unknown(self.columns, self.fields, given)
        return given

    def coder(self, **options: bool) -> Coder:
        return Coder(self.columns, self.differences, **options)

    def for_predicting(self, rows: Rows, passthrough: bool = False) -> Rows:
        coder = self.coder(is_smooth=True, passes_through=passthrough)
        width = (1 + passthrough) * len(self.owners)
        return replace(rows, n_features=width, prepare=coder)

    def with_unknown_left(self, rows: Rows) -> Rows:
        """Recode rows so that what a likelihood must sum out is NaN."""
        coder = self.coder(leaves_unknown=True, hides_differences=True)
        return replace(rows, prepare=coder)

    def states_of(self, column: int, units: Array) -> list[Array]:
        """Find the state of each part of one column, in rows of units."""
        first = sum(len(each.parts) for each in self.columns[:column])
        groups = range(first, first + len(self.columns[column].parts))
        return [self._chances(units, group).argmax(axis=1) for group in groups]

    def incomplete(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        coder = self.coder(leaves_unknown=True, hides_differences=True)
        for block, cells in self._blocks(rows):
            # A column that has never had a value has nothing to sum over.
            pairs = (pair for pair in coder.by_part(cells) if pair[0].n_used)
            is_open = np.any([part.states(x) == UNKNOWN for part, x in pairs], axis=0)
            if is_open.any():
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
        chances = (self._chances(means, group) for group in range(len(self.parts)))
        by_column = ((x, list(islice(chances, len(x.parts)))) for x in self.variables)
        return np.column_stack([each.decoded(own, rng) for each, own in by_column])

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
        is_free = np.c_[is_free, np.ones(cells[:, width:].shape, bool)]
        is_free = settle(self.equations, cells, is_free, limits, fills=rng is None)
        if rng is not None:
            project(self.related, cells, is_free, limits, rng)
        return cells[:, :width]

    def translated(self, cells: Array, source: Codec) -> Array:
        """Renumber another codec's categories as this one does; names become NaN."""
        cells = cells.copy()
        for place, theirs in enumerate(
            source.fields if isinstance(source, Mixed) else ()
        ):
            own, is_known = self.fields[place], ~np.isnan(cells[:, place])
            if own.kind == theirs.kind == "category":
                places = np.array(
                    [own.place(each) for each in theirs.categories], float
                )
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
        found = []
        for name, column, its_field in zip(
            names, self.columns, self.fields, strict=True
        ):
            labels = column.unit_labels(self._naming(its_field))
            found += [f"{name}_{label}" if label else str(name) for label in labels]
        for each in self.differences:
            name = "_minus_".join(str(names[x]) for x in each.pair)
            is_time = self.fields[each.pair[0]].kind != "number"
            its_field = Field(name, "duration" if is_time else "number")
            labels = each.unit_labels(self._naming(its_field))
            found += [f"{name}_{label}" if label else name for label in labels]
        # A category may be called "missing", or a column be named like another's unit.
        counts, word = Counter(found), "" if self.has_names_of_format_4 else "unit"
        return [
            f"{each}_{word}{i}" if counts[each] > 1 else each
            for i, each in enumerate(found)
        ]

    def _naming(self, its_field: Field) -> Naming:
        if self.has_names_of_format_4:
            return Naming(its_field.shown, "from_", "", "spare")
        return Naming(its_field.label)

    def filter_names(self, names: Sequence[str] | None) -> Sequence[str]:
        plain = [f"x{index}" for index in range(len(self.columns))]
        return self.unit_names(plain if names is None else names)

    def readable(self, filters: Array) -> Array:
        pairs = zip(self.parts, self._by_part(filters), strict=True)
        return np.hstack([part.readable(weights) for part, weights in pairs])

    @classmethod
    def _of(cls, found: Learned, library: str | None) -> Self:
        ranges = [getattr(column, "range", [np.nan] * 2) for column in found.columns]
        unseen = np.array([not column.parts[0].n_used for column in found.columns])
        return cls(
            np.transpose(ranges),
            unseen if unseen.any() else None,
            list(map(saved_column, found.columns)),
            [each.saved() for each in found.fields],
            library,
        )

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
            raise ValueError(
                "The model was fitted on a DataFrame, so X must be one too."
            )
        return Table(Rows(X, X.shape[1]).read(slice(None), X.dtype))

    def rows_of(self, cells: Matrix, weight: Weight, allow_missing: bool) -> Rows:
        """Code what has been read already."""
        coder = self.coder(leaves_unknown=allow_missing, leaves_missing=allow_missing)
        return Rows(cells, len(self.owners), coder, weight, self.units)

    def _blocks(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        plain = Rows(rows.table, len(self.columns))
        for block in blocks(len(plain), len(self.owners)):
            yield block, plain.read(block, np.float64)

    def _chances(self, means: Array, group: int) -> Array:
        """Get the probabilities of one group's states; all would take much memory."""
        span = slice(*self.units.groups.edges[group : group + 2])
        return self.units.selected(span).chances(means[:, span]).clip(0)

    def _by_part(self, units: Array) -> list[Array]:
        return np.split(units, self.units.groups.edges[1:-1], axis=1)


def _searched(
    found: Learned, limits: Limits, n_bins: int | None
) -> tuple[list[Saved], list[Saved]]:
    """Find the relations in a sample of rows and, given ``n_bins``, the differences."""
    kinds = [
        "category" if isinstance(column, Categories) else "" if x.words else x.kind
        for column, x in zip(found.columns, found.fields, strict=True)
    ]
    rows = Rows(found.cells, len(kinds), weight=found.weight)
    index = sampled(rows.table, rows.weight, _N_SEARCHED // len(kinds))
    order = np.random.default_rng(0).permutation(len(index))
    cells = rows.read(index, np.float64)[order]
    # Unlisted categories are not one value.
    cells[(cells < 0) & [x.kind == "category" for x in found.fields]] = np.nan
    relations = find_relations(cells, kinds, limits)
    relations = relations if len(index) == len(rows) else upheld(relations, rows)
    weights = np.ones(len(index)) if rows.weight is None else rows.weight[index][order]
    how = weights / weights.mean(), kinds, relations, limits
    differences = find_differences(cells, *how, n_bins) if n_bins else ()
    return [dict(vars(x)) for x in relations], list(map(saved_column, differences))
