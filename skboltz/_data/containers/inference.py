"""Settling a column's type and spelling: as declared, or by its dtype and values."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from typing import Any, cast

import numpy as np

from ..._backend import Array
from ..._messages import warn
from . import spelling
from .clocks import calendar, zone_name
from .column_types import type_and_spelling
from .fields import NOUNS, Field, Kind
from .formats import COMPACT, DOTTED, formats_of, layout_of
from .readings import Readings, brief, cells_of, readings_of
from .series import N_JUDGED, Series
from .values import KINDS, LONGEST_INTEGER, type_of

# A column has words among its numbers only beside more than so many numbers, and if
# they are few or have few rows. The commonest get states.
_FEWEST_NUMBERS, _FEW_WORDS, _FEW_ROWS, _MOST_WORDS = 10, 3, 0.1, 20
# Zeros in front, more digits than a float holds, or a bare exponent make a code.
_CODE = re.compile(r"0\d+|\d{16,}|\d+[eE]\d+")
_VERSION, _MOST_VERSIONS = re.compile(r"\d+(\.(0|[1-9]\d*))?"), 100
# `strptime` and spreadsheets agree on the century of a two-digit year up to this one.
_AGREED_YEAR, _CHANCE_JUMP = 2029, 4
# Fewer rows may all differ by chance. No repeat where 10 are due has a chance of e^-10.
_FEWEST_NAMES, _UNLIKELY_REPEATS = 20, 10
_ID_NAME = re.compile(r"(?i:(?<![a-z])id(?![a-z]))|[a-z]I[Dd]\b")
# Numbers in this range may be years.
_YEARS = 1700, 2200


def field_of(series: Series, entry: str | None) -> Field:
    """Describe a column, as yet without its categories; see `column_types`."""
    kind, own = type_and_spelling(entry or _entry_of(series))
    if entry == "date" and series.number_dtype and not series.is_missing.all():
        own = COMPACT[:6]
    field = Field(series.name, cast(Kind, kind), spelling=own, is_strict=True)
    if kind in NOUNS and field.parses(series):
        field = _with_words(spelled(field, series), series)
    field = stored_as(field, series)
    # Offsets that change with the season name no zone, so each keeps its wall clock.
    if kind != "date" or (field.parses(series) and len({*_zones(field, series)}) != 1):
        return field
    zone = field.stored_zone
    return replace(field, zone=zone and field.checked_zone(zone))


def spelled(field: Field, series: Series) -> Field:
    """Choose the spelling that reads the most values, unless the field has one."""
    readings, places = readings_of(field, series), _texts(field, series)
    declared = [layout_of(field.spelling)] if field.spelling else []
    if not places:  # Integers have two-digit years only by a declared format.
        times = readings.numbers[readings.is_short]
        return _with_century(field, times, is_declared=True)
    table, options = readings.table, np.array(list(map(readings.spellings, places)))
    layouts = [set(map(layout_of, each)) for each in options.T.tolist()]
    best = np.arange(len(layouts))
    for merits in (
        np.array([bool(each & {*declared}) for each in layouts]),
        np.sum(~np.isnan(table), axis=0),
        np.array([DOTTED in each for each in layouts]),
    ):
        best = best[merits[best] == merits[best].max()]
    lows, highs = (each.reduce(table[:, best], axis=1) for each in (np.fmin, np.fmax))
    if (is_doubtful := lows < highs).any():
        doubt = readings.doubt(field, int(is_doubtful.argmax()), best)
        ratios = np.divide(*table[abs(lows) > 0].T[:2])
        if field.kind == "date" or not np.allclose(ratios, ratios[0]):
            raise ValueError(doubt)
        warn(f"{doubt} The first is used, and the other would change only the scale.")
    elif any(layouts[each] != layouts[best[0]] for each in best):
        best = best[:0]  # No value tells the spellings apart.
    own = [each for each in options[:, best[:1]].ravel().tolist() if each]
    field = replace(
        field,
        spelling=field.spelling or _commonest(own),
        layouts=sorted({*declared, *map(layout_of, own)}),
        symbol="".join(spelling.symbols(readings.values[x] for x in places)[:1]),
    )
    times = np.where(np.isnan(lows), readings.numbers, lows)[readings.is_short]
    return _with_century(field, times, is_declared=bool(declared))


def stored_as(field: Field, series: Series) -> Field:
    """Take from a column how it writes values that mean what they do in ``field``."""
    if series.times:
        unit, zone = np.datetime_data(series.times[0].dtype)[0], series.times[1]
        extremes = field.extremes * ((unit, series.type) == (field.unit, field.type))
        field = replace(field, unit=unit, stored_zone=zone, extremes=extremes)
    elif series.type and field.kind != "number" and series.is_missing.all():
        return field  # Missing values alone say nothing about a column's type.
    if series.type:
        field = replace(field, type=series.type, flags=[])
        return field if series.times else replace(field, unit=None)
    values = [series.distinct[each] for each in series.judged[0]]
    values = values or [each for each in series.distinct if isinstance(each, str)]
    types = [type_of(each) or "text" for each in values]
    flags = spelling.flag_texts(values, field.flags) if field.kind == "number" else []
    type = "flag" if flags else _commonest(types) or field.type
    type = "float" if type == "integer" and "float" in types else type
    powers = [x.as_tuple().exponent for x in values if isinstance(x, Decimal)]
    decimals = max((-x for x in powers if isinstance(x, int)), default=field.decimals)
    field = replace(field, type=type, unit=None, extremes=[], flags=flags)
    field = replace(field, decimals=max(decimals, 0))
    if field.kind not in ("number", "date"):
        return field
    readings, places = readings_of(field, series), _texts(field, series)
    if field.kind == "number" and places:
        point, comma = np.sum(~np.isnan(readings.table), axis=0)
        is_comma = field.spelling == spelling.COMMA if point == comma else point < comma
        pattern = spelling.amount_pattern(readings.values[each] for each in places)
        return replace(field, pattern=pattern, mark="," if is_comma else ".")
    if field.kind == "number":
        return field
    choices = np.isnan(readings.table).argmin(axis=1)  # The first that reads it.
    for place in np.intersect1d(places, readings.doubtful).astype(int):
        choices[place] = readings.own_choice(field, place) or 0
    formats = (formats_of(readings.values[x], as_is=True)[choices[x]] for x in places)
    pattern = field.own_format or _commonest(formats)
    usual = field.pattern if "%" in field.pattern else "%Y-%m-%d %H:%M:%S"
    zone = _commonest(_zones(field, series) or [field.stored_zone])
    return replace(field, pattern=pattern or usual, stored_zone=zone)


def is_identifier(series: Series, field: Field, n_columns: int) -> bool:
    """Tell a column whose values name its rows, beside others that describe them."""
    if n_columns == 1 or len(series.native) < _FEWEST_NAMES:
        return False
    if field.kind == "category":
        places = np.flatnonzero(series.counts > 1).tolist()
        places = [x for x in places if not spelling.is_blank(series.distinct[x])]
        n_single, n_repeated = np.sum(series.counts == 1), series.counts[places].sum()
        fewest = max(_FEWEST_NAMES, (1 - _FEW_ROWS) * (n_single + n_repeated))
        return bool(n_single >= fewest)
    if field.kind != "number" or series.library.name == "numpy":
        return False
    cells = cells_of(replace(field, words=[]), series)
    for index in slice(N_JUDGED), slice(None):  # Most fail in their first rows.
        values = np.sort((found := cells.at(index).astype(float))[~np.isnan(found)])
        if (values % 1).any() or not np.diff(values).all():
            return False
    # pandas reads integers as floats only if some are missing.
    if field.type == "float" and len(values) == len(found):
        return False
    if len(values) < _FEWEST_NAMES or _YEARS[0] <= values[0] <= values[-1] <= _YEARS[1]:
        return False
    # Measurements so close together would have repeated (the birthday problem).
    n_expected = len(values) ** 2 / (2 * np.ptp(values))
    return bool(n_expected > _UNLIKELY_REPEATS or _ID_NAME.search(str(series.name)))


def _entry_of(series: Series) -> str:
    """Say what a column holds, as ``column_types`` would."""
    if series.times:
        return KINDS[series.type]
    if series.type:
        numbers = series.numbers[:: len(series.native) // N_JUDGED + 1].astype(float)
        # No measurement has more digits than a float, though a few sentinels may.
        n_long = np.sum(abs(numbers) > LONGEST_INTEGER)
        if series.type == "integer" and 2 * n_long > np.sum(~np.isnan(numbers)):
            return "category"
        is_array = series.library.name == "numpy"
        return "number" if is_array else _of_numbers(series, numbers)
    places, counts = series.judged
    if not (values := [series.distinct[each] for each in places]):
        return "number" if series.is_missing.all() else "category"
    kind: Kind
    for kind in ("number", "duration", "date"):
        others = counts[~(readings := Readings(values, kind)).is_read]
        are_few = len(others) <= _FEW_WORDS or others.sum() <= _FEW_ROWS * counts.sum()
        if not len(others) or (are_few and len(values) - len(others) > _FEWEST_NUMBERS):
            if kind == "number":
                return _of_numbers(series, readings.numbers, values)
            return kind
    return "category"


def _of_numbers(series: Series, numbers: Array, values: Iterable[object] = ()) -> str:
    """Tell codes, versions such as "3.10", and dates such as 20240131 from amounts."""
    texts = [str(each).strip() for each in values if isinstance(each, str | int)]
    codes, entry = list(filter(_CODE.fullmatch, texts)), "category"
    if any(map(str.isdigit, codes)):
        return entry
    if len(texts) <= _MOST_VERSIONS and all(map(_VERSION.fullmatch, texts)):
        # A number has zeros at its end only to fill a fixed count of places.
        sizes = {x: len(x.partition(".")[2]) for x in texts if "." in x}
        codes += [x for x in sizes if x[-1] == "0" and sizes[x] > min(sizes.values())]
    numbers = np.unique(numbers[~np.isnan(numbers)])
    size = len(f"{np.median(numbers):.0f}") if len(numbers) else 0
    if size in (6, 8, 12, 14):
        format, years = COMPACT[: size - 2], numbers / 10 ** (size - 4)
        dates = numbers[(_YEARS[0] <= years) & (years <= _YEARS[1])].tolist()
        # A few others, such as 0 or 99999999, may stand for no date.
        n_excused = _FEW_WORDS * (len(dates) > _FEWEST_NUMBERS)
        is_near = dates and len(numbers) - len(dates) <= n_excused
        if is_near and Readings(dates, "date", format).is_read.all():
            codes, entry = [f"{dates[0]:.0f}"], format
    if not codes:
        return "number"
    warn(
        f"Column {series.name!r} has values such as {codes[0]!r}, which are read as "
        f"{'categories' if entry == 'category' else 'dates'} but may be numbers. Say "
        f"which: {Field(series.name).advice(entry, 'number')}."
    )
    return entry


def _with_century(field: Field, times: Array, *, is_declared: bool) -> Field:
    """Put years of two digits where they span the fewest."""
    if not len(years := np.unique(calendar(times)[0])):
        return field
    if (last := years[-1]) > _AGREED_YEAR:
        jumps = np.diff(years, append=years[0] + 100)
        # Small jumps come by chance, and then the rule of spreadsheets holds.
        jumps[np.sum(years <= _AGREED_YEAR) - 1] += _CHANCE_JUMP
        years -= 100 * ((years > years[jumps.argmax()]) | (years[0] > _AGREED_YEAR))
    if last > _AGREED_YEAR and not is_declared:
        doubt = (
            f"Column {field.name!r} has years such as '{last % 100}', which may mean "
            f"{last - 100} or {last}. Write them in full or, if they run from "
            f"{years.min()} to {years.max()}, {field.advice(str(field.spelling))}."
        )
        if np.ptp(years) > 50:  # Then other centuries, in another order, fit as well.
            raise ValueError(doubt)
        warn(f"{doubt} They are read so.")
    return replace(field, first_year=int(years.min() + years.max() + 1) // 2 - 50)


def _with_words(field: Field, series: Series) -> Field:
    """Note the values that cannot be read. Those that repeat get states."""
    is_read, firsts = readings_of(field, series).is_read, dict[str, str]()
    words: Counter[str] = Counter()
    for place in np.flatnonzero(~is_read).tolist():
        if not spelling.is_missing(value := series.distinct[place]):
            word = firsts.setdefault(spelling.key_of(value), str(value).strip())
            words[word] += series.counts[place]
    others = [each for each in words if not spelling.is_blank(each)]
    n_read = series.counts[is_read].sum()
    if others and (not n_read or (len(others) > _FEW_WORDS and words.total() > n_read)):
        raise field.error(
            f"values such as {brief(others[0])}, which cannot be read as the "
            f"{NOUNS[field.kind]} that column_types declares."
        )
    common = [x for x, count in words.most_common(_MOST_WORDS) if count > 1]
    common = sorted(common) if n_read and field.kind != "date" else []
    return replace(field, words=common, is_strict=not re.search(r"\d", "".join(others)))


def _texts(field: Field, series: Series) -> list[int]:
    """Pick some texts that can be read, among them some that have several readings."""
    readings = readings_of(field, series)
    places = np.union1d(series.judged[0], readings.doubtful[:N_JUDGED]).tolist()
    return [
        x for x in places if readings.is_read[x] and isinstance(series.distinct[x], str)
    ]


def _zones(field: Field, series: Series) -> list[str | None]:
    """Name the zones of some of a column's dates. A text has only an offset."""
    readings, places, zones = readings_of(field, series), series.judged[0], []
    for place in places[readings.is_read[places]]:
        zone = getattr(series.distinct[place], "tzinfo", None)
        if zone is None and np.isfinite(offset := readings.offsets[place]):
            zone = dt.timezone(dt.timedelta(seconds=offset))
        zones.append(zone and zone_name(zone))
    return zones


def _commonest(values: Iterable[Any]) -> Any:
    return next((each for each, _ in Counter(values).most_common(1)), None)
