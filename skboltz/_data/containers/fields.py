"""What a column means, and the way back from its *cells* to its values.

A cell is one float a row, and NaN if it is missing. A number is itself, a time is in
seconds, and a category is its place in a list.
"""

import datetime as dt
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, fields, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from ..._backend import Array
from ..ranges import ROUNDING
from .clocks import DAY, offsets, seconds, tzinfo
from .formats import formats_of, written_date
from .libraries import Values
from .series import Series
from .spelling import is_missing, key_of
from .values import KINDS, NUMBERS, Plain, Type, plain, revived

# No identifier is kept, and those that are written are made up.
Kind: TypeAlias = Literal[
    "number", "date", "duration", "category", "identifier", "empty"
]
NOUNS = {"number": "numbers", "date": "dates", "duration": "durations"}
# The cell of a category that is not in the list.
UNLISTED = -1
# The cells of the words among numbers are multiples of this, which no data has.
WORD = 2.0**400


@dataclass(frozen=True)
class Field:
    """What a column means, how its text is spelled, and how it is stored."""

    name: Hashable
    kind: Kind = "number"
    categories: list[object] = field(default_factory=list)
    # Among numbers or durations, the words that are states of their own.
    words: list[str] = field(default_factory=list)
    # The zone on whose wall clock dates are counted.
    zone: str | None = None

    # As in ``column_types``. An empty column has its entry here, whatever that is.
    spelling: str | None = None
    # The `layout_of` each format that the training dates had.
    layouts: list[str] = field(default_factory=list)
    # Years of two digits lie in the hundred from this one.
    first_year: int | None = None
    # The currency or per cent sign of amounts. With None they may have any.
    symbol: str | None = ""
    # Whether a text with digits that cannot be read is an error, rather than missing.
    is_strict: bool = False

    type: Type = "float"
    # As its library describes it, and its categories, which Arrow keeps outside it.
    dtype: Plain = None
    order: list[Plain] = field(default_factory=list)
    # The unit of a dtype of times, the zone of stored dates, the places of decimals.
    unit: str | None = None
    stored_zone: str | None = None
    decimals: int = 0
    # The least and greatest integer or tick, since a cell may round them.
    extremes: list[int] = field(default_factory=list)
    # The decimal mark and the format that text is written with.
    mark: str = "."
    pattern: str = "{}"
    # The texts of 0 and 1, if flags are stored as text.
    flags: list[str] = field(default_factory=list)

    @classmethod
    def loaded(cls, saved: dict[str, Any]) -> Self:
        return replace(cls(**saved), categories=list(map(revived, saved["categories"])))

    def saved(self) -> dict[str, Any]:
        saved = {each.name: getattr(self, each.name) for each in fields(self)}
        name = self.name if isinstance(self.name, tuple) else plain(self.name)
        return saved | {"name": name, "categories": list(map(plain, self.categories))}

    @property
    def is_compact(self) -> bool:
        """Whether its dates are only digits, so that a column of integers has them."""
        return self.kind == "date" and (self.spelling or "").replace("%", "").isalpha()

    def parses(self, series: Series) -> bool:
        """Say whether a column is read value by value, rather than by its dtype."""
        return not series.times and (self.is_compact or not series.number_dtype)

    @cached_property
    def own_format(self) -> str | None:
        """Its spelling, if that is a format which `formats_of` would not find."""
        if self.kind != "date" or not self.spelling:
            return None
        example = written_date(dt.datetime(2001, 2, 3, tzinfo=dt.UTC), self.spelling)
        return None if self.spelling in formats_of(example) else self.spelling

    def error(self, has: str) -> ValueError:
        return ValueError(f"Column {self.name!r} of X has {has}")

    def advice(self, *entries: str) -> str:
        """Name the values of ``column_types`` that a user can choose from."""
        choices = (f"column_types={ {self.name: each} }" for each in entries)
        return "fit with " + " or ".join(choices)

    def checked_zone(self, zone: str) -> str:
        try:
            tzinfo(zone)
        except (KeyError, ValueError, OSError):
            raise self.error(
                f"times in the zone {zone}, which has no name that a model could keep. "
                "Convert them to a named one, as with .dt.tz_convert('Europe/Oslo')."
            ) from None
        return zone

    def values(self, cells: Array) -> Values:
        """Turn cells into values of the column's type."""
        words = {WORD * place: each for place, each in enumerate(self.words, 1)}
        is_word = np.isin(cells, list(words))
        is_value, cells = ~np.isnan(cells) & ~is_word, cells.astype(float)
        if self.unit and self.kind != "category" and not is_word.any():
            times = self._times(np.nan_to_num(cells), self.unit)
            times[~is_value] = "NaT"
            return times
        known = iter(self._objects(cells[is_value]))
        pairs = zip(cells.tolist(), is_value, strict=True)
        return [next(known) if is_known else words.get(x) for x, is_known in pairs]

    def shown(self, cell: float) -> object:
        """Get one value, for a name or a message."""
        if self.kind == "category":
            return self.categories[int(cell)]
        if self.words and cell >= WORD:
            return self.words[int(cell / WORD) - 1]
        if self.kind == "duration":
            return dt.timedelta(seconds=cell)
        if self.kind == "date":
            return str(np.datetime64(int(cell), "s")).replace("T00:00:00", "")
        if self.type == "flag" and cell in (0, 1):
            return bool(cell)
        return int(cell) if cell.is_integer() and abs(cell) < 2**63 else cell

    def label(self, cell: float) -> object:
        """As `shown`, but with no comma or colon in a time, which LightGBM refuses."""
        if self.kind == "duration" and cell < WORD:
            units = {"d": DAY, "h": 3600, "min": 60}
            unit = next((x for x in units if cell and not cell % units[x]), "s")
            return f"{cell / units.get(unit, 1):.10g}{unit}"
        shown = self.shown(cell)
        return str(shown).replace(":", "") if self.kind == "date" else shown

    def place(self, value: object) -> float:
        """Find a category: as it is, or else in any spelling that only one has."""
        value = value.strip() if isinstance(value, str) else value
        if value in self._places:
            return self._places[value]
        if is_missing(value):
            return np.nan
        if not isinstance(value, str) and str(value) in self._places:
            return self._places[str(value)]
        unknown = np.nan if value == "NA" else UNLISTED
        return self._places_by_key.get(key_of(value), unknown)

    @cached_property
    def _places(self) -> dict[object, int]:
        stripped = (x.strip() if isinstance(x, str) else x for x in self.categories)
        return {each: place for place, each in enumerate(stripped)}

    @cached_property
    def _places_by_key(self) -> dict[str, int]:
        counts = Counter(keys := list(map(key_of, self.categories)))
        return {key: place for place, key in enumerate(keys) if counts[key] == 1}

    def _objects(self, cells: Array) -> list[Any]:
        if self.kind == "category":
            names = [*self.categories, "infrequent"]  # That is for UNLISTED.
            return [names[each] for each in cells.astype(int)]
        if "date" in (self.kind, KINDS.get(self.type)):
            return self._dates(cells)
        if "duration" in (self.kind, KINDS.get(self.type)):
            spans: list[dt.timedelta] = self._times(cells, "us").tolist()
            if self.type == "clock":
                return [(dt.datetime.min + each).time() for each in spans]
            return list(map(str, spans)) if self.type == "text" else spans
        if self.type == "decimal":
            return [Decimal(f"{each:.{self.decimals}f}") for each in cells.tolist()]
        if self.type == "float":
            return list(cells.tolist())
        if self.type == "text":
            pattern = "id" * (self.kind == "identifier") + self.pattern
            digits = (np.format_float_positional(each, trim="-") for each in cells)
            return [pattern.format(each.replace(".", self.mark)) for each in digits]
        # A value that a user gave may not be whole.
        numbers = [int(each) if each.is_integer() else each for each in cells.tolist()]
        for extreme in self.extremes:
            for place in np.flatnonzero(_is_near(cells, extreme)):
                numbers[place] = extreme
        if self.type == "flag" and set(numbers) <= {0, 1}:
            return [self.flags[int(x)] if self.flags else bool(x) for x in numbers]
        return numbers

    def _dates(self, cells: Array) -> list[Any]:
        dates: list[dt.datetime] = self._times(cells, "us").tolist()
        if self.stored_zone:
            zone = tzinfo(self.stored_zone)
            dates = [each.replace(tzinfo=dt.UTC).astimezone(zone) for each in dates]
        if self.type == "text":
            return [written_date(each, self.pattern) for each in dates]
        if self.type in NUMBERS:
            return [int(written_date(each, str(self.spelling))) for each in dates]
        return [each.date() for each in dates] if self.type == "date" else dates

    def _times(self, cells: Array, unit: str) -> Array:
        """Make NumPy's times, to the microsecond; in UTC if they are stored zoned."""
        zone = self.stored_zone and (self.zone or self.stored_zone)
        cells = cells - offsets(cells, zone, are_local=True)
        is_span = "duration" in (self.kind, KINDS.get(self.type))
        letter, whole = "m" if is_span else "M", np.floor(cells)
        micros = np.rint((cells - whole) * 1e6).astype(np.int64)
        micros += whole.astype(np.int64) * 10**6
        extremes = np.array(self.extremes * bool(self.unit), f"{letter}8[{unit}]")
        near = [_is_near(cells, each) for each in seconds(extremes)]
        if not is_span and not self.unit:
            ends = np.array([dt.datetime.min, dt.datetime.max], "M8[us]")
            micros = micros.clip(*ends.view(np.int64))
        micros[np.any(near, axis=0) if near else []] = 0  # They might overflow.
        times: Array = micros.view(f"{letter}8[us]").astype(extremes.dtype)
        for extreme, is_near in zip(extremes, near, strict=True):
            times[is_near] = extreme
        return times


def _is_near(cells: Array, value: float) -> Array:
    return abs(cells - float(value)) <= ROUNDING * abs(value)
