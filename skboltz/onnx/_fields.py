"""`cells_of` as a graph: from an input of text or numbers to a column of cells.

A value that Python would read, and the graph cannot, becomes infinity. Its row is then
refused like any other that has one.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, partial, reduce
from operator import or_

import numpy as np

from .._backend import Array
from .._data.containers import spelling
from .._data.containers.clocks import DAY, QUARTER, first_days, offsets
from .._data.containers.fields import NOUNS, UNLISTED, WORD, Field
from .._data.containers.formats import COMPACT
from .._data.containers.values import LONGEST_INTEGER, NUMBERS
from ._tensors import Tensor, Value, apply

# Patterns are RE2's, whose \s is only ASCII's.
_SPACE = r"[\s\pZ]"
# RE2 has no room for the automaton of a far longer one, and is then slow and noisy.
_LONGEST_PATTERN = 2500
_PLAIN_NUMBER = r" *[-+]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})([eE][-+]?\d\d?)? *"
_HAS_A_NUMBER = r"(?is).*\pN.*|\s*[-+]?inf(inity)?\s*"
_NUMERIC_KEY = re.compile(r"(-?)(\d+)(?:\.(\d+))?", re.ASCII)
# A zone's changes of offset are listed between these years, and then it stays.
_ZONE_YEARS = "1900", "2100"


def categories_of_text(field: Field, places: Iterable[int], text: Value) -> Value:
    """Find the categories at ``places`` as `Field.place` does; others are unlisted."""
    counts = Counter(map(spelling.key_of, field.categories))
    patterns = {}
    for place in places:
        word = str(field.categories[place]).strip()
        if field.place(word) == place:
            is_unique = counts[spelling.key_of(word)] == 1
            patterns[place] = _any_spelling(word) if is_unique else re.escape(word)
    missing = [x for x in sorted({*spelling.MISSING, "NA"}) if np.isnan(field.place(x))]
    # That is what onnxruntime makes of None.
    missing += ["None"] * (field.place("None") == UNLISTED)
    found = Tensor([UNLISTED, *patterns])[_which(text, list(patterns.values()))]
    return np.where(_matches(text, map(re.escape, missing)), np.nan, found)


def numeric_values(field: Field) -> list[int | float | None]:
    """Get the number that stands for each category, if one does."""
    values: list[int | float | None] = []
    for place, each in enumerate(field.categories):
        found = _NUMERIC_KEY.fullmatch(spelling.key_of(each))
        value = (float if found[3] else int)(found[0]) if found else None
        values.append(value if found and field.place(value) == place else None)
    return values


def is_plain(field: Field) -> bool:
    """Say whether a graph can parse a column's text."""
    has_comma = field.spelling == spelling.COMMA
    return field.kind == "number" and not has_comma and field.pattern == "{}"


def has_digits(field: Field) -> bool:
    """Say whether a column's dates are fed as they were fitted: as 20240131."""
    return field.is_compact and field.type in NUMBERS


def needs_text(field: Field) -> bool:
    """Say whether a column has values that float64 cannot stand for."""
    if field.kind in NOUNS:
        return False
    fit = (x is not None and abs(x) <= LONGEST_INTEGER for x in numeric_values(field))
    return not (field.type in NUMBERS and all(fit))


def numbers_of_text(field: Field, text: Value) -> Value:
    """Read numbers that have no separators or symbols, and the words among them."""
    is_plain = _is(text, _PLAIN_NUMBER)
    is_unread = _is(text, _HAS_A_NUMBER)
    if not (field.spelling or field.type in ("float", "decimal")):
        is_plain &= ~_is(text, r" *[-+]?[1-9]\d?\d?\.\d{3} *")  # Or thousands.
    numbers = _decimals(np.where(is_plain, text, "0"))
    flags = _which(text, [f"(?i:{word})" for word in spelling.FLAGS])
    words = Tensor([np.nan, *spelling.FLAGS.values()])[flags]
    blanks = map(re.escape, sorted(spelling.MISSING | spelling.MARKS))
    others = np.where(is_unread & ~_matches(text, blanks), np.inf, words)
    cells = np.where(is_plain, numbers, others)
    if not field.words:
        return cells
    places = _which(text, list(map(_any_spelling, field.words)))
    return np.where(places > 0, WORD * places, cells)


def _decimals(text: Value) -> Value:
    """A runtime reads a decimal point by its locale, so it is given only integers."""

    def split(whole: Value, mark: str) -> tuple[Value, Value]:
        """Get what comes before a mark and after it."""
        # A last row with the mark gives the result two columns in any batch.
        rows = apply("Concat", whole, np.array([[mark]], object), axis=0)
        parts = apply("StringSplit", rows, delimiter=mark, maxsplit=1)
        parts = apply("Slice", parts, [0], [-1], like=np.zeros((1, 1, 2), object))
        return parts[:, :, 0], parts[:, :, 1]

    joined = partial(apply, "StringConcat")
    rest, upper = split(text, "E")
    rest, lower = split(rest, "e")
    whole, fraction = split(rest, ".")
    exponent = joined(upper, lower)
    power = np.where(_is(exponent, ".+"), exponent, "0").astype(int)
    # With a 1 in front, the size of the digits tells how many they are.
    marked = joined(np.array("1", object), fraction, like=fraction).astype(float)
    power -= np.searchsorted(10.0 ** np.arange(1, 100), marked, "right")
    digits = joined(whole, fraction).astype(float)
    scale = Tensor(10.0 ** np.arange(200))[abs(power)]
    return np.where(power < 0, digits / scale, digits * scale)


def names_of_text(text: Value) -> Value:
    """Of an identifier it is only known whether there is one."""
    missing = map(re.escape, sorted({*spelling.MISSING, "None"}))
    return np.where(_matches(text, missing), np.nan, 0.0)


def dates_of_digits(field: Field, numbers: Value) -> Value:
    """Read dates such as 20240131."""
    if not COMPACT.startswith(format := str(field.spelling)):
        raise NotImplementedError(
            f"column {field.name!r} has integers spelled {format!r}, and a graph reads "
            "only those that begin with '%Y%m'. Convert it before fitting"
        )
    digits = numbers * 10.0 ** (len(COMPACT) - len(format))
    years, *parts = (digits // 100.0**power for power in range(5, -1, -1))
    months, days, hours, minutes, seconds = (each % 100 for each in parts)
    days += "%d" not in format
    first, after = (first_days(years, months + each) for each in (0, 1))
    is_date = (years >= 1000) & (years < 10_000) & (months >= 1) & (months <= 12)
    is_date &= (days >= 1) & (first + days <= after)
    is_date &= (hours < 24) & (minutes < 60) & (seconds < 60)
    found = DAY * (first + days - 1) + 3600 * hours + 60 * minutes + seconds
    return np.where(is_date | np.isnan(numbers), found, np.inf)


def dates_of_seconds(field: Field, seconds: Value) -> Value:
    """Move Unix time to the wall clock of the column's zone."""
    cells = seconds
    if field.zone:
        changes, shifts = _changes_of_offset(field.zone)
        cells = cells + Tensor(shifts)[np.searchsorted(changes, seconds, "right")]
    # Milliseconds since 1979, and finer ticks, lie beyond the years 1 to 9999.
    earliest, latest = DAY * first_days(np.array([1, 10_000]), 1)
    return np.where((seconds < earliest) | (seconds > latest), np.inf, cells)


@cache
def _changes_of_offset(zone: str) -> tuple[Array, Array]:
    """List when a zone's offset changes, and the offsets before and after."""

    def offset(times: Array) -> Array:
        return np.zeros(len(times)) + offsets(times, zone, are_local=False)

    first, last = np.array(_ZONE_YEARS, "M8[s]").astype(float)
    weeks = np.arange(first, last, 7 * DAY)
    shifts = offset(weeks)
    changed = np.flatnonzero(np.diff(shifts))
    lows, highs = weeks[changed], weeks[changed + 1]
    while (highs - lows > QUARTER).any():
        middles = (lows + highs) // (2 * QUARTER) * QUARTER
        is_before = offset(middles) == shifts[changed]
        lows, highs = np.where(is_before, [middles, highs], [lows, middles])
    return highs, shifts[np.r_[0, changed + 1]]


def _any_spelling(word: str) -> str:
    """Write the pattern of the texts that have this one's `key_of`."""
    key = spelling.key_of(word)
    if number := _NUMERIC_KEY.fullmatch(key):
        sign, whole, fraction = number.groups()
        digits = (
            rf"{whole.lstrip('0')}\.{fraction}0*" if fraction else rf"{whole}(\.0*)?"
        )
        forms = [f"{sign}0*{digits}", re.escape(word)]
        forms += {"1": ["true"], "0": ["false"]}.get(key, [])
    else:
        texts = {word.lower(), key, unicodedata.normalize("NFD", key)}
        forms = [f"{_SPACE}+".join(map(re.escape, x.split())) for x in sorted(texts)]
        forms += [re.escape(word)] * (not word.isascii())
    return f"(?i:{'|'.join(forms)})"


def _is(text: Value, pattern: str) -> Value:
    like = np.zeros(text.shape, bool)
    return apply("RegexFullMatch", text, like=like, pattern=pattern)


def _matches(text: Value, patterns: Iterable[str]) -> Value:
    batches = [""]
    for each in patterns:
        if batches[-1] and len(batches[-1]) + len(each) > _LONGEST_PATTERN:
            batches.append("")
        batches[-1] += f"|{each}"
    found = (_is(text, f"{_SPACE}*(?:{x[1:]}){_SPACE}*") for x in batches)
    return reduce(or_, found)


def _which(text: Value, patterns: Sequence[str]) -> Value:
    """Count from 1 to the pattern that matches, or give 0; a node finds each bit."""
    powers = 2 ** np.arange(len(patterns).bit_length() or 1)
    bits = [
        _matches(text, [x for index, x in enumerate(patterns, 1) if index & power])
        for power in powers
    ]
    return (np.hstack(bits) * (powers * bool(patterns))).sum(axis=1, keepdims=True)
