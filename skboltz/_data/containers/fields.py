"""Between the values of a column and its *cells*: one float a row, NaN for a gap.

A number is itself, a time is in seconds, and a category is its place in a list.
"""

import datetime as dt
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from ..._backend import Array
from ..ranges import LARGEST
from . import spelling
from .clocks import offsets, seconds, seconds_of, tzinfo
from .libraries import Values
from .series import Series
from .values import NUMBERS, Plain, Type, plain, revived, type_of

# A name is an ID or free text. None is kept, and those that are written are made up.
Kind: TypeAlias = Literal["number", "moment", "duration", "category", "name", "empty"]
# The cell of a category that is not in the list.
UNLISTED = -1
# A cell this near to an extreme value, relative to its size, differs only by rounding.
_ROUNDING = 1e-13
NOUNS = {"number": "numbers", "moment": "dates", "duration": "durations"}


class Cells(NamedTuple):
    """A column's cells or, with a ``lookup``, each row's place in that."""

    values: Array
    lookup: Array | None = None
    # A value that is neither a gap nor of the column's kind. All such count as gaps.
    word: object = None

    def at(self, index: Array | slice) -> Array:
        values = self.values[index]
        return values if self.lookup is None else self.lookup[values]


@dataclass(frozen=True)
class Field:
    """What a column means, and how it is stored."""

    name: Hashable
    kind: Kind = "number"
    categories: list[object] = field(default_factory=list)
    # The zone on whose wall clock moments are counted.
    zone: str | None = None

    type: Type = "float"
    # As its library describes it.
    dtype: Plain = None
    # The unit of a dtype of times, the zone of stored moments, the places of decimals.
    unit: str | None = None
    stored_zone: str | None = None
    decimals: int = 0
    # The least and greatest integer or tick, since a cell may round them.
    extremes: list[int] = field(default_factory=list)
    # For text: the decimal mark, the order in dates, and a format to write with.
    mark: str | None = None
    day_first: bool | None = None
    pattern: str = "{}"

    @classmethod
    def loaded(cls, saved: dict[str, Any]) -> Self:
        return replace(cls(**saved), categories=list(map(revived, saved["categories"])))

    def saved(self) -> dict[str, Any]:
        saved = {each.name: getattr(self, each.name) for each in fields(self)}
        name = self.name if isinstance(self.name, tuple) else plain(self.name)
        return saved | {"name": name, "categories": list(map(plain, self.categories))}

    def cells(self, series: Series) -> Cells:
        if self.kind in NOUNS and series.number_type:
            self._expect("number", series.numbers)
            return Cells(self._checked(series.numbers))
        if self.kind in NOUNS and series.times:
            times, zone = series.times
            self._expect("moment" if times.dtype.kind == "M" else "duration", times)
            found = seconds(times)
            zone = zone and (self.zone or zone)
            return Cells(found + offsets(found, zone, are_local=False))
        read = self._reader()
        cells = [read(each) for each in series.distinct]
        word = series.distinct[cells.index(None)] if None in cells else None
        return Cells(series.codes, self._checked(np.array(cells, float)), word)

    def values(self, cells: Array) -> Values:
        """Undo `cells`."""
        is_gap, cells = np.isnan(cells), np.nan_to_num(cells).astype(float)
        found: Values
        if self.categories:
            found = [self.categories[each] for each in cells[~is_gap].astype(int)]
        elif self.kind == "name" and self.type == "text":
            found = [f"id{each:.0f}" for each in cells[~is_gap]]
        elif self.unit:
            times = self._times(cells, self.unit)
            times[is_gap] = "NaT"
            return times
        else:
            found = self._objects(cells[~is_gap])
        known = iter(found)
        return [None if each else next(known) for each in is_gap.tolist()]

    def shown(self, cell: float) -> object:
        """Get one value, for a name or a message."""
        if self.kind == "category":
            return self.categories[int(cell)]
        if self.kind == "duration":
            return dt.timedelta(seconds=cell)
        if self.kind == "moment":
            return str(np.datetime64(int(cell), "s")).replace("T00:00:00", "")
        if self.type == "flag" and cell in (0, 1):
            return bool(cell)
        return int(cell) if cell.is_integer() and abs(cell) < 2**63 else cell

    def place(self, value: object) -> float:
        """Find a category: as it is, or else in any spelling that only one has."""
        value = value.strip() if isinstance(value, str) else value
        if value in self._places:
            return self._places[value]
        if spelling.is_gap(value) or (
            value == "NA" and spelling.is_na_a_gap(self.categories)
        ):
            return np.nan
        if not isinstance(value, str) and str(value) in self._places:
            return self._places[str(value)]
        return self._places_by_key.get(spelling.key_of(value), UNLISTED)

    @cached_property
    def _places(self) -> dict[object, int]:
        stripped = (x.strip() if isinstance(x, str) else x for x in self.categories)
        return {each: place for place, each in enumerate(stripped)}

    @cached_property
    def _places_by_key(self) -> dict[str, int]:
        counts = Counter(keys := list(map(spelling.key_of, self.categories)))
        return {key: place for place, key in enumerate(keys) if counts[key] == 1}

    def _reader(self) -> Callable[[Any], float | None]:
        """Get the function from a value to its cell, or None if it has none."""
        if self.kind == "category":
            return self.place
        if self.kind not in NOUNS:
            return lambda value: np.nan if spelling.is_gap(value) else 0.0
        read_moment = spelling.moment_reader(bool(self.day_first))

        def read(value: Any) -> float | None:
            if spelling.is_gap(value, among_numbers=True):
                return np.nan
            if isinstance(value, str):
                if self.kind == "number":
                    found = spelling.number(value, self.mark or ".")
                    return (
                        spelling.FLAGS.get(value.strip().lower())
                        if found is None
                        else found
                    )
                if self.kind == "duration":
                    return spelling.duration(value)
                value = read_moment(value)
            if kind_of(value) != self.kind:
                return None
            return (
                float(value) if self.kind == "number" else seconds_of(value, self.zone)
            )

        return read

    def _objects(self, cells: Array) -> Values:
        if self.kind == "moment" or self.type in ("date", "datetime"):
            return self._moments(cells)
        if self.kind == "duration" or self.type in ("duration", "clock"):
            spans: list[dt.timedelta] = self._times(cells, "us").tolist()
            if self.type == "clock":
                return [(dt.datetime.min + each).time() for each in spans]
            return list(map(str, spans)) if self.type == "text" else spans
        if self.type == "decimal":
            return [Decimal(f"{each:.{self.decimals}f}") for each in cells.tolist()]
        if self.type == "float":
            return list(cells.tolist())
        if self.type == "text":
            digits = (np.format_float_positional(each, trim="-") for each in cells)
            return [
                self.pattern.format(x.replace(".", self.mark or ".")) for x in digits
            ]
        # A value that a user gave may not be whole.
        numbers = [int(each) if each.is_integer() else each for each in cells.tolist()]
        for extreme in self.extremes:
            for place in np.flatnonzero(_is_near(cells, extreme)):
                numbers[place] = extreme
        as_flags = self.type == "flag" and set(numbers) <= {0, 1}
        return list(map(bool, numbers)) if as_flags else numbers

    def _moments(self, cells: Array) -> Values:
        moments: list[dt.datetime] = self._times(cells, "us").tolist()
        if self.stored_zone:
            zone = tzinfo(self.stored_zone)
            moments = [x.replace(tzinfo=dt.UTC).astimezone(zone) for x in moments]
        if self.type == "text":
            return [
                each.strftime(self.pattern.replace("%Y", f"{each.year:04}"))
                for each in moments
            ]
        return [each.date() for each in moments] if self.type == "date" else moments

    def _times(self, cells: Array, unit: str) -> Array:
        """Make NumPy's times, to the microsecond; in UTC if they are stored zoned."""
        zone = self.stored_zone and (self.zone or self.stored_zone)
        cells = cells - offsets(cells, zone, are_local=True)
        is_span = self.kind == "duration" or self.type in ("duration", "clock")
        letter, whole = "m" if is_span else "M", np.floor(cells)
        micros = whole.astype(np.int64) * 10**6 + np.rint((cells - whole) * 1e6).astype(
            np.int64
        )
        extremes = np.array(self.extremes, f"{letter}8[{unit}]")
        near = [_is_near(cells, each) for each in seconds(extremes)]
        if not is_span and not self.unit:
            micros = micros.clip(
                *np.array([dt.datetime.min, dt.datetime.max], "M8[us]").view(np.int64)
            )
        micros[np.any(near, axis=0) if near else []] = 0  # They might overflow.
        times: Array = micros.view(f"{letter}8[us]").astype(extremes.dtype)
        for extreme, is_near in zip(extremes, near, strict=True):
            times[is_near] = extreme
        return times

    def _expect(self, kind: Kind, values: Array) -> None:
        if kind != self.kind and not np.isnan(values).all():
            raise ValueError(
                f"Column {self.name!r} of X has {NOUNS[kind]}, but the model was "
                f"fitted on {NOUNS[self.kind]} there."
            )

    def _checked(self, cells: Array) -> Array:
        if cells.dtype.kind == "f" and len(cells):
            lowest, highest = np.fmin.reduce(cells), np.fmax.reduce(cells)
            if max(-float(lowest), float(highest)) > LARGEST:
                raise ValueError(
                    f"Column {self.name!r} of X has infinity or a value too large "
                    f"(over {LARGEST:g})."
                )
        return cells


def kind_of(value: object) -> Kind:
    """Say what a value means by its class alone."""
    type = type_of(value)
    if type in ("date", "datetime"):
        return "moment"
    if type in ("duration", "clock"):
        return "duration"
    return "number" if type in NUMBERS else "category"


def _is_near(cells: Array, value: float) -> Array:
    near: Array = abs(cells - float(value)) <= _ROUNDING * abs(value)
    return near
