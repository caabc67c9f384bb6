"""The codec for tables: each column, whatever it holds, is in one of a few states."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._backend import Array, Groups
from ..._model.units import GroupedUnits
from ..ranges import value_range
from ..rows import Rows, Weight, blocks
from ..tables.base import UNKNOWN, Column
from ..tables.categories import MAX_LISTED, Categories
from ..tables.coder import Coder
from ..tables.learning import learn_columns
from ..tables.numbers import Numbers
from ..tables.reading import Legend, is_table, legend_of
from ..tables.writing import fill, restored, storable, write
from .base import Codec
from .lost_cells import warn_if_lost, warn_of_words
from .lost_columns import sample_of

_BARRED = -30.0


@dataclass(frozen=True)
class Mixed(Codec):
    """``input_range`` has each number's least and greatest value, and otherwise NaN."""

    # The fields of each `Column`, and of its `Form`; see `Legend` for the library.
    stored_columns: list[dict[str, Any]] = field(default_factory=list)
    stored_forms: list[dict[str, Any]] = field(default_factory=list)
    library: str | None = None

    name, reads_tables, has_terms = "mixed", True, True

    @cached_property
    def columns(self) -> list[Column]:
        kinds = [
            Categories if "levels" in each else Numbers for each in self.stored_columns
        ]
        return [
            kind(**each) for kind, each in zip(kinds, self.stored_columns, strict=True)
        ]

    @cached_property
    def legend(self) -> Legend:
        return Legend(list(map(restored, self.stored_forms)), self.library)

    @cached_property
    def units(self) -> GroupedUnits:
        back = np.concatenate([column.back for column in self.columns])
        return GroupedUnits(groups=Groups(np.diff(self.owners, prepend=-1) > 0, back))

    @property
    def owners(self) -> Array:
        sizes = [len(column.shares) for column in self.columns]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def column_names(self) -> list[str] | None:
        names = [form["name"] for form in self.stored_forms]
        # Some versions of scikit-learn find no names in other libraries' frames.
        are_found = self.library == "pandas" and {*map(type, names)} == {str}
        return names if are_found else None

    @property
    def filling_bias(self) -> Array:
        is_gap = [np.arange(len(each.shares)) == each.n_values for each in self.columns]
        return np.where(np.concatenate(is_gap), _BARRED, 0)

    @classmethod
    def learn(
        cls, X: Any, weight: Weight, *, gaps: bool = False, **options: Any
    ) -> tuple[Self, Rows]:
        _check_values(X)
        options.pop("chosen", None)
        columns, legend = learn_columns(X, weight, gaps=gaps, **options), legend_of(X)
        ranges = [getattr(column, "range", [np.nan] * 2) for column in columns]
        forms = [
            storable(form, getattr(column, "levels", np.zeros(0)), MAX_LISTED)
            for form, column in zip(legend.forms, columns, strict=True)
        ]
        stored = [dict(vars(column)) for column in columns]
        unseen = np.array([not column.n_values for column in columns])
        codec = cls(
            np.transpose(ranges),
            unseen if unseen.any() else None,
            stored,
            forms,
            legend.library,
        )
        warn_of_words(columns, X)
        return codec, codec._rows(X, weight, gaps)

    def encode(
        self, X: Any, weight: Weight = None, gaps: bool = False, training: bool = False
    ) -> Rows:
        _check_values(X)
        warn_of_words(self.columns, X)
        warn_if_lost(self.columns, self.legend.forms, sample_of(X, weight)[0], training)
        return self._rows(X, weight, gaps)

    def for_predicting(self, rows: Rows, passthrough: bool = False) -> Rows:
        coder = Coder(self.columns, is_smooth=True, passes_through=passthrough)
        width = (1 + passthrough) * len(self.owners)
        return replace(rows, n_features=width, prepare=coder)

    def incomplete(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        coder = Coder(self.columns, leaves_unknown=True)
        for part, cells in self._blocks(rows):
            pairs = zip(self.columns, cells.T, strict=True)
            # A column that has never had a value has nothing to sum over.
            unknown = [c.states(each) == UNKNOWN for c, each in pairs if c.n_values]
            is_open = np.any(unknown, axis=0)
            if is_open.any():
                yield part.start + np.flatnonzero(is_open), coder(cells[is_open])

    def log_volumes(self, rows: Rows) -> Array:
        volumes = np.zeros(rows.table.shape[0])
        for part, cells in self._blocks(rows):
            for column, each in zip(self.columns, cells.T, strict=True):
                volumes[part] -= column.log_shares(each)
        return volumes

    def decode(self, values: Array) -> Array:
        """Guess each cell. It is a gap if that is likelier than not."""
        cells = np.full((len(values), len(self.columns)), np.nan)
        for index, column, chances in self._chances(values):
            chances = chances[:, : column.n_values]
            is_known = (totals := chances.sum(axis=1)) > 0.5
            if is_known.any():
                shares = chances[is_known] / totals[is_known, None]
                cells[is_known, index] = column.guess(shares)
        return cells

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        cells = np.full((len(states), len(self.columns)), np.nan)
        for index, column, chances in self._chances(states):
            is_known = (chosen := chances.argmax(axis=1)) < column.n_values
            if is_known.any():
                cells[is_known, index] = column.draw(chosen[is_known], rng)
        return cells

    def present(self, cells: Array, given: Any = None) -> Any:
        legend = self.legend
        if is_table(given):  # It may have categories of its own.
            pairs = zip(legend.forms, given.legend.forms, strict=True)
            forms = [replace(a, words=b.words | a.words) for a, b in pairs]
            legend = replace(legend, forms=forms)
        return write(cells, legend)

    def present_filled(self, cells: Array, X: Any) -> Any:
        is_kept = is_table(X) and self.library is not None
        return fill(X, cells, self.legend) if is_kept else self.present(cells)

    def unit_names(self, names: Sequence[str]) -> list[str]:
        found = []
        for name, column, form in zip(
            names, self.columns, self.legend.forms, strict=True
        ):
            labels = column.labels(form.value) + ["missing"] * column.has_gap
            found += [f"{name}_{label}" if label else str(name) for label in labels]
        # A category may be called "missing", or a column be named like another's unit.
        counts = Counter(found)
        return [
            f"{each}_{i}" if counts[each] > 1 else each for i, each in enumerate(found)
        ]

    def filter_names(self, names: Sequence[str] | None) -> Sequence[str]:
        plain = [f"x{index}" for index in range(len(self.columns))]
        return self.unit_names(plain if names is None else names)

    def readable(self, filters: Array) -> Array:
        parts = np.split(filters, self.units.groups.edges[1:-1], axis=1)
        pairs = zip(self.columns, parts, strict=True)
        return np.hstack([column.readable(part) for column, part in pairs])

    def _rows(self, X: Any, weight: Weight, gaps: bool) -> Rows:
        coder = Coder(self.columns, leaves_unknown=gaps, leaves_gaps=gaps)
        return Rows(X, len(self.owners), coder, weight, self.units)

    def _blocks(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        plain = Rows(rows.table, len(self.columns))
        for part in blocks(len(plain), len(self.owners)):
            yield part, plain.read(part, np.float64)

    def _chances(self, means: Array) -> Iterator[tuple[int, Column, Array]]:
        chances = self.units.chances(means).clip(0)
        parts = np.split(chances, self.units.groups.edges[1:-1], axis=1)
        return zip(range(len(parts)), self.columns, parts, strict=True)


def _check_values(X: Any) -> None:
    if not is_table(X):  # A table was checked as it was read.
        value_range(X, gaps=True)
