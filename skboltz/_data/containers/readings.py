"""From the values of a column to its cells, by the spelling that a fit has settled.

Each distinct value is read in every spelling of its kind. Where those disagree, the
field's own spelling decides, and without one the value is refused.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from ..._backend import Array
from ..ranges import LARGEST
from . import spelling
from .clocks import in_century, offsets, seconds, seconds_of
from .fields import NOUNS, WORD, Field, Kind
from .formats import DOTTED, date_reader, formats_of, layout_of
from .series import Series
from .values import KINDS, type_of


class Cells(NamedTuple):
    """A column's cells or, with a ``lookup``, each row's place in that."""

    values: Array
    lookup: Array | None = None
    # A value that is not of the column's kind and has no state. It counts as missing.
    word: object = None
    # One such as "NA", which may mean missing.
    mark: str | None = None

    def at(self, index: Array | slice) -> Array:
        values = self.values[index]
        return values if self.lookup is None else self.lookup[values]


class Readings:
    """Some values, with a number or NaN for each spelling of one kind."""

    def __init__(self, values: Sequence[Any], kind: Kind, format: str | None = None):
        self.values, self._kind = values, kind
        readers = {"number": spelling.numbers, "duration": spelling.durations}
        read = self._read_text = readers.get(kind) or date_reader(format)
        rows = (read(x) if isinstance(x, str) else self._parsed(x) for x in values)
        found = np.fromiter(chain.from_iterable(rows), float).reshape(len(values), -1)
        found = np.asfortranarray(found)
        # The others are for dates; see `date_reader`.
        self.table, self.offsets = found[:, :3], found[:, -2]
        self.numbers: Array = np.fmax.reduce(self.table, axis=1)
        self.is_read = ~np.isnan(self.numbers)
        self.is_short = self.is_read & (found[:, -1] == 1) & (kind == "date")
        self.doubtful = np.flatnonzero(np.fmin.reduce(self.table, 1) < self.numbers)

    def spellings(self, place: int) -> Sequence[str]:
        """Name the spelling of each of a value's readings."""
        return spelling.SPELLINGS.get(self._kind) or formats_of(str(self.values[place]))

    def own_choice(self, field: Field, place: int) -> int | None:
        """Find the reading of a value that is in the field's own spelling."""
        if field.kind == "number" and not field.spelling:
            # Floats have the spelling in which Python writes them.
            is_plain = re.fullmatch(r"[-+\d.eE\s]+", self.values[place])
            return 0 if is_plain and field.type in ("float", "decimal") else None
        layouts = list(map(layout_of, self.spellings(place)))
        own = *field.layouts, layout_of(field.spelling or DOTTED), DOTTED
        return next((layouts.index(each) for each in own if each in layouts), None)

    def doubt(self, field: Field, place: int, choices: Iterable[int]) -> str:
        """Say what a value may mean, and how to settle it."""
        row, spellings = self.table[place].tolist(), self.spellings(place)
        known = {spellings[x]: field.shown(row[x]) for x in choices if row[x] == row[x]}
        meanings = " or ".join(map(str, known.values()))
        return (
            f"Column {field.name!r} has {brief(self.values[place])}, which may mean "
            f"{meanings}. Convert the column, or say which: {field.advice(*known)}."
        )

    def _parsed(self, value: Any) -> tuple[float, ...]:
        own, found, offset = KINDS.get(type_of(value)), np.nan, None
        if (own, self._kind) == ("number", "date"):
            return self._read_text(spelling.key_of(value))
        if own == self._kind and not spelling.is_missing(value):
            found = float(value) if own == "number" else seconds_of(value)
            offset = value.utcoffset() if hasattr(value, "utcoffset") else None
        more = found, np.nan if offset is None else offset.total_seconds(), False
        return (found, found) + more * (self._kind == "date")


def readings_of(field: Field, series: Series) -> Readings:
    """Read a column's distinct values, at most once."""
    if (key := (field.kind, field.own_format)) not in series.cache:
        series.cache[key] = Readings(series.distinct, *key)
    found: Readings = series.cache[key]
    return found


def cells_of(field: Field, series: Series) -> Cells:
    if field.kind == "category":
        places = np.fromiter(map(field.place, series.distinct), float)
        return Cells(series.codes, places)
    if field.kind not in NOUNS:
        return Cells(np.where(series.is_missing, np.nan, 0.0))
    if field.parses(series):
        lookup = _checked(field, _chosen(field, readings_of(field, series)))
        return _with_words(field, series, lookup)
    kind = KINDS[series.type]
    if kind != field.kind and not series.is_missing.all():
        raise field.error(f"{kind}s, but the fit is on {field.kind}s there.")
    if not series.times:
        return Cells(_checked(field, series.numbers))
    found, zone = seconds(series.times[0]), series.times[1]
    zone = zone and (field.zone or field.checked_zone(zone))
    return Cells(found + offsets(found, zone, are_local=False))


def brief(value: object) -> str:
    return repr(str(value)[:40])


def _chosen(field: Field, readings: Readings) -> Array:
    found, values, examples = readings.numbers.copy(), readings.values, {}
    for place in readings.doubtful.tolist():
        row, choice = readings.table[place], readings.own_choice(field, place)
        if choice is None or np.isnan(row[choice]):
            raise ValueError(readings.doubt(field, place, range(len(row))))
        found[place], examples[choice] = row[choice], place
    for choice, place in examples.items():
        if (is_other := readings.is_read & np.isnan(readings.table[:, choice])).any():
            raise field.error(
                f"{brief(values[is_other.argmax()])}, which is not spelled "
                f"{readings.spellings(place)[choice]!r}, so {brief(values[place])} may "
                "not be either. Write them all in one way."
            )
    if field.kind == "number" and field.symbol is not None:
        amounts = list(map(str, compress(values, readings.is_read)))
        symbols = spelling.symbols([field.symbol, *amounts])
        fractions = (re.fullmatch(r"[-+]?0?[.,]0*[1-9]\d*", each) for each in amounts)
        if "%" in symbols and any(fractions):
            symbols.append("fractions")
        if len(symbols) > 1:
            raise field.error(
                f"amounts in {' and in '.join(symbols)}, now or in training. Convert "
                "them to one unit, or give the unit a column of its own."
            )
    if (is_short := readings.is_short).any():
        if field.first_year is None:
            short = brief(values[is_short.argmax()])
            raise field.error(f"{short}, in any of its centuries. Write years in full.")
        found[is_short] = in_century(found[is_short], field.first_year)
    if field.kind != "date" or not field.zone:
        return found
    times = found - np.where(np.isinf(readings.offsets), np.nan, readings.offsets)
    local = times + offsets(times, field.zone, are_local=False)
    return np.where(np.isnan(readings.offsets), found, local)


def _with_words(field: Field, series: Series, lookup: Array) -> Cells:
    """Give their cells to the words that have one, and note the others."""
    cells = {spelling.key_of(x): WORD * n for n, x in enumerate(field.words, 1)}
    flags, word, mark = spelling.FLAGS if field.kind == "number" else {}, None, None
    for place in np.flatnonzero(np.isnan(lookup)).tolist():
        if spelling.is_missing(value := series.distinct[place]):
            continue
        text = str(value).strip()
        flag = flags.get(text.lower(), np.nan)
        lookup[place] = cells.get(spelling.key_of(value), flag)
        if spelling.is_blank(value):
            mark = mark or text
        elif np.isnan(lookup[place]):
            if field.is_strict and re.search(r"\d", text):
                raise field.error(
                    f"{brief(value)}, which cannot be read as its {NOUNS[field.kind]} "
                    "were in training. Convert the column, or make that value NaN."
                )
            word = value if word is None else word
    return Cells(series.codes, lookup, word, mark)


def _checked(field: Field, cells: Array) -> Array:
    if cells.dtype.kind == "f" and len(cells):
        lowest, highest = np.fmin.reduce(cells), np.fmax.reduce(cells)
        if max(-float(lowest), float(highest)) > LARGEST:
            raise field.error(f"infinity or a value too large (over {LARGEST:g}).")
    return cells
