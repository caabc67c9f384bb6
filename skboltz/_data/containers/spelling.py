"""Numbers, times, gaps and categories as files spell them."""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache

from dateutil import parser

from .values import NUMBERS, is_null, type_of

# These mean a gap in any column. The others could be categories, but are no numbers.
GAPS = {"", "?", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT"}
GAPS |= {"NULL", "null", r"\N"}
_GAPS_AMONG_NUMBERS = {"NA", "na", "Na", "N.A.", "n.a.", "None", "NONE", "Null", "N/a"}
_GAPS_AMONG_NUMBERS |= {"-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "0000-00-00"}
FLAGS = {"true": 1, "false": 0, "yes": 1, "no": 0}

_SYMBOL = r"(?:[A-Z]{0,2}\$|[€£¥₹₽₩%]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr|zł)"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+(]?)(?P<before>(?:{_SYMBOL} ?)?)(?P<inner>[-+(]?)"
    rf"(?P<digits>[\d.,' ]*\d\.?)(?P<power>(?:[eE][-+]?\d\d?\d?)?)"
    rf"(?P<after>(?: ?{_SYMBOL})?)(?P<last>[-)]?)"
)
# For each decimal mark: digits, perhaps in groups, and then perhaps a fraction.
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d?\d?(?:[{other}' ]\d\d\d?)*[{other}' ]\d{{3}})(?:[{mark}](\d*))?"
    )
    for mark, other in (".,", ",.")
}
# So many values with three digits after the point, and none with fewer, are no chance.
_MANY = 5
# Zeros in front, or more digits than a float holds, make a name.
_CODE = re.compile(r"0\d+|\d{16,}")

_DURATION = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::(\d\d(?:\.\d+)?))?(?: ?([AaPp])[Mm])?"
)
# A date that does not start with its year, in figures.
_DAY_AND_MONTH = re.compile(
    r"(?<![\d:/.-])(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d\d|\d{4})\b(?!:)"
)
# dateutil would also make a date of "May", "1-2" or "1.2.3".
_HAS_A_YEAR = re.compile(
    r"(?<!\d)\d{4}(?!\d)|\d{8}T|"
    r"\d/\d\d?/\d\d\b|\d\d([-.])\d\d\1\d\d\b|\d[-/ ][^\W\d]{3,}[-/ ]\d\d\b"
)
_TIME_OF_DAY = re.compile(r"(?:[ T,]+|(?<=\d{4}):)(?=\d\d?:\d\d)(?!.* \d{4}$)")
_DIRECTIVES = ["%Y", "%B", "%b", "%A", "%a", "%f", "%m", "%d", "%H", "%M", "%S", "%I"]
_DIRECTIVES += ["%p", "%y"]
# Missing parts of a date are taken from these. No file has such years.
_DEFAULTS = dt.datetime(4, 1, 1), dt.datetime(8, 3, 1)


def is_gap(value: object, *, among_numbers: bool = False) -> bool:
    if not isinstance(value, str):
        return is_null(value)
    text = value.strip()
    return text in GAPS or (among_numbers and text in _GAPS_AMONG_NUMBERS)


def key_of(value: object) -> str:
    """Spell a category without its letter case, its padding or its type."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    if text in ("true", "false"):
        return str(FLAGS[text])
    if type_of(value) in NUMBERS or _DIGITS["."].fullmatch(text.removeprefix("-")):
        with suppress(ArithmeticError):
            return f"{Decimal(text).normalize():f}"
    return text.removesuffix(" 00:00:00")


def order_of(value: object) -> tuple[float, str, str]:
    """Sort categories alike in any spelling: numbers first, and by their size."""
    size = number(key := key_of(value), ".")
    return (math.inf if size is None or size != size else size), key, str(value)


def is_na_a_gap(categories: Sequence[object]) -> bool:
    """Beside "EU" it is a region, and beside "US" a country."""
    words = [each for each in categories if isinstance(each, str) and each != "NA"]
    are_codes = (
        re.fullmatch("[A-Z]{2,5}", x.strip()) and x.lower() not in FLAGS for x in words
    )
    return not (words and all(are_codes))


def is_code(text: str) -> bool:
    return bool(_CODE.fullmatch(text.strip()))


def number(text: str, mark: str) -> float | None:
    """Read an amount whose decimal mark is a point or a comma."""
    if mark == "." and "_" not in text:
        with suppress(ValueError):
            return float(text)
    amount = _amount(text)
    digits = amount and _DIGITS[mark].fullmatch(amount["digits"])
    if not (amount and digits):
        return None
    whole = re.sub(r"\D", "", digits[1])
    size = float(f"0{whole}.{digits[2] or 0}{amount['power']}")
    return (
        -size
        if {"-", "("} & {amount["sign"], amount["inner"], amount["last"]}
        else size
    )


def decimal_marks(texts: Sequence[str]) -> list[str]:
    """List the marks that read the most texts: both, if they are all like 1,234."""
    point, comma = ([number(text, mark) for text in texts] for mark in ".,")
    if point.count(None) != comma.count(None):
        return ["." if point.count(None) < comma.count(None) else ","]
    # Decimals would not always come with either three digits or none.
    read = [text for text, x in zip(texts, point, strict=True) if x]
    n_points, n_commas = (sum(mark in text for text in read) for mark in ".,")
    has_bare = n_points + n_commas < len(read)
    if not n_commas:
        return ["," if has_bare and n_points >= _MANY and point != comma else "."]
    return ["."] if has_bare else [".", ","]


def amount_pattern(texts: Sequence[str]) -> str:
    """Get a format that puts the currency or per cent sign of these around a number."""
    amount = next(filter(None, map(_amount, texts)), None)
    return f"{amount['before']}{{}}{amount['after']}" if amount else "{}"


def duration(text: str) -> float | None:
    """Read a time of day or a duration, such as "9:30" or "2 days 01:00:00"."""
    if not (found := _DURATION.fullmatch(text.strip())):
        return None
    days, hours, minutes, rest = (float(each or 0) for each in found.groups()[:4])
    if found[5]:
        hours = hours % 12 + 12 * (found[5] in "Pp")
    return 60 * (60 * (24 * days + hours) + minutes) + rest


def is_moment(text: str) -> bool:
    """Say whether a text names at least a year and a month."""
    if len(text) > 64 or not _HAS_A_YEAR.search(text):
        return False
    day = _TIME_OF_DAY.split(text.strip(), maxsplit=1)[0]
    first, second = (_parsed(day, False, default) for default in _DEFAULTS)
    return first is not None and first == second


def with_day_and_month(texts: Sequence[str]) -> list[re.Match[str]]:
    """Find the dates that start with two numbers, either of which may be the month."""
    return [each for each in map(_DAY_AND_MONTH.search, texts) if each]


def day_orders(found: Sequence[re.Match[str]]) -> list[bool]:
    """List the answers that dates allow to whether the day is before the month."""
    firsts, seconds = ([int(each[group]) for each in found] for group in (1, 3))
    if max(firsts + seconds) <= 12 and all(each[2] == "." for each in found):
        return [True]  # No country puts the month first and writes dots.
    least, most = sorted([max(firsts), max(seconds)])
    if least == 1 < most <= 12 and len({each[4] for each in found}) > 1:
        return [max(firsts) == 1]  # The first of each month, over several years.
    months = {False: firsts, True: seconds}
    return [order for order in months if max(months[order]) <= 12]


def moment_reader(day_first: bool) -> Callable[[str], dt.datetime | None]:
    """dateutil is slow, but a column has far fewer days and times of day than both."""

    @cache
    def part(text: str) -> dt.datetime | None:
        is_ordered = day_first and bool(_DAY_AND_MONTH.search(text))
        return _parsed(text, is_ordered, _DEFAULTS[0])

    def read(text: str) -> dt.datetime | None:
        with suppress(ValueError):
            return dt.datetime.fromisoformat(text.strip())
        day, *clock = map(part, _TIME_OF_DAY.split(text.strip(), maxsplit=1))
        if day is None or None in clock or day.year == _DEFAULTS[0].year:
            return None
        return (
            dt.datetime.combine(day, clock[0].timetz()) if clock and clock[0] else day
        )

    return read


def moment_pattern(texts: Sequence[str], day_first: bool) -> str:
    """Find a `strftime` format that writes moments as these texts do, or else ISO's."""
    read = moment_reader(day_first)
    found = {text.strip(): read(text) for text in texts}
    moments = {t: each.replace(tzinfo=None) for t, each in found.items() if each}
    for text, moment in moments.items():
        for directive in _DIRECTIVES:
            part = rf"(?<![\d%]){moment.strftime(directive)}(?!\d)"
            text = re.sub(part, directive, text, count=1)
        again = ((read(each.strftime(text)), each) for each in moments.values())
        if all(new and new.replace(tzinfo=None) == old for new, old in again):
            return text
    has_clock = any(each.time() != dt.time() for each in moments.values())
    return "%Y-%m-%d" + " %H:%M:%S" * has_clock


def _amount(text: str) -> re.Match[str] | None:
    text = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    return _AMOUNT.fullmatch(text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def _parsed(text: str, day_first: bool, default: dt.datetime) -> dt.datetime | None:
    try:  # An abbreviation such as "CST" names several zones, so it is left out.
        moment: dt.datetime = parser.parse(
            text, default=default, dayfirst=day_first, tzinfos=lambda _, offset: offset
        )
    except (ValueError, OverflowError):
        return None
    return moment
