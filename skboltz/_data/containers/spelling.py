"""Missing values, categories, numbers and durations as files spell them."""

import decimal
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import inf, nan

from .values import NUMBERS, is_null, type_of

# These cannot be data.
MISSING = {"", "?", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null"}
MISSING |= {r"\N", "#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
# These may be answers, but say nothing about a column's type.
MARKS = {"NA", "na", "Na", "N.A.", "n.a.", "N/a", "None", "NONE", "Null", "0000-00-00"}
MARKS |= {"-", "--", "\N{EN DASH}", "\N{EM DASH}", "."}
# These are flags in any column, and "yes" and "no" only in one of numbers.
_BOOLEANS = {"true": 1, "false": 0}
FLAGS = _BOOLEANS | {"yes": 1, "no": 0}
# The spellings of the readings that `numbers` and `durations` give.
POINT, COMMA = "1,234.5", "1.234,5"
SPELLINGS = {"number": (POINT, COMMA), "duration": ("%H:%M", "%M:%S")}

_SYMBOL = r"(?:[A-Z]{0,2}\$|[€£¥₹₽₩%]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr|zł)"
_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_AMOUNT = re.compile(
    rf"(?P<sign>[-+(]?)(?P<before>(?:{_SYMBOL} ?)?)(?P<inner>[-+(]?)"
    rf"(?P<digits>[\d.,' ]*\d\.?)(?P<power>(?:[eE][-+]?\d\d?\d?)?)"
    rf"(?P<after>(?: ?{_SYMBOL})?)(?P<last>[-)]?)"
)
# For each decimal mark: digits, perhaps in groups, and then perhaps a fraction.
# Only India has groups of two, and it puts commas between them.
_DIGITS = [
    re.compile(r"(\d*|[1-9]\d?\d?(?:,\d\d)*(?:[,' ]\d{3})+)(?:\.(\d*))?"),
    re.compile(r"(\d*|[1-9]\d?\d?(?:[.' ]\d{3})+)(?:,(\d*))?"),
]
_PLAIN = re.compile(r"[-+]?(?:\d+(\.(?!\d{3}$)\d*)?|(?i:inf(?:inity)?))")
_DURATION = re.compile(
    r"(?:(-?\d{1,6}) days?,? \+?|(-))?"
    r"(\d{1,7}):([0-5]\d)(?::([0-5]\d))?(\.\d+)?(?: ?([ap])\.?m\.?)?",
    re.I,
)
# The caller's own context would round.
_EXACT = decimal.Context(decimal.MAX_PREC, traps=[decimal.InvalidOperation])


def is_missing(value: object) -> bool:
    return value.strip() in MISSING if isinstance(value, str) else is_null(value)


def is_blank(value: object) -> bool:
    """Say whether a value is missing, or is a mark that may mean so."""
    return is_missing(value) or (isinstance(value, str) and value.strip() in MARKS)


def key_of(value: object) -> str:
    """Spell a category without its letter case, its padding or its type."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    if text in _BOOLEANS:
        return str(FLAGS[text])
    if type_of(value) in NUMBERS or _DIGITS[0].fullmatch(text.removeprefix("-")):
        with suppress(ArithmeticError):
            return f"{_EXACT.create_decimal(text).normalize(_EXACT):f}"
    return text.removesuffix(" 00:00:00")


def order_of(value: object) -> tuple[bool, float, str, str]:
    """Sort categories alike in any spelling: numbers first, and "NA" last."""
    size = numbers(key := key_of(value))[0]
    return str(value).strip() == "NA", size if size == size else inf, key, str(value)


def numbers(text: str) -> tuple[float, ...]:
    """Read an amount with a decimal point and with a decimal comma, or give NaN."""
    if plain := _PLAIN.fullmatch(text):  # This is only quicker.
        return (size := float(text)), nan if plain[1] else size
    if not (amount := _amount(text)):
        return (_BOOLEANS.get(text.strip().lower(), nan),) * 2
    sign, found = "".join(amount.group("sign", "inner", "last")), [nan, nan]
    for place, pattern in enumerate(_DIGITS if sign in ("", "+", "-", "()") else ()):
        if digits := pattern.fullmatch(amount["digits"]):
            whole, fraction = "".join(filter(str.isdigit, digits[1])), digits[2] or 0
            size = float(f"0{whole}.{fraction}{amount['power']}")
            found[place] = -size if sign in ("-", "()") else size
    return tuple(found)


def symbols(amounts: Iterable[str]) -> list[str]:
    """List the currencies and per cent signs of some amounts."""
    rests = " ".join({each.strip("0123456789.,+-() ") for each in amounts})
    found = re.findall(_SYMBOL, unicodedata.normalize("NFKC", rests))
    return sorted({_SIGNS.get(each, each) for each in found})


def amount_pattern(texts: Iterable[str]) -> str:
    """Get a format that puts the currency or per cent sign of these around a number."""
    amounts = filter(None, map(_amount, texts))
    return max(
        (f"{x['before']}{{}}{x['after']}" for x in amounts), key=len, default="{}"
    )


def flag_texts(values: Sequence[object], usual: list[str]) -> list[str]:
    """Spell 0 and 1 as these values do, unless some are parsed or have digits."""
    texts = [each.strip() for each in values if isinstance(each, str)]
    if len(texts) < len(values) or re.search(r"\d", "".join(texts)):
        return []
    if not (flag := next((x for x in texts if x.lower() in _BOOLEANS), None)):
        return usual
    case = str.upper if flag.isupper() else str.lower if flag.islower() else str.title
    return [case("false"), case("true")]


def durations(text: str) -> tuple[float, float]:
    """Read "9:30" as hours and as minutes. "1:05 PM" and "1:02:10" have one reading."""
    if not (found := _DURATION.fullmatch(text.strip())):
        return nan, nan
    days, minus, first, second, third, fraction, half = found.groups()
    hours = int(first) % 12 + 12 * (half in "Pp") if half else int(first)
    sign, rest = -1 if minus else 1, float(fraction or 0)
    span = sign * (3600 * (24 * int(days or 0) + hours) + 60 * int(second))
    if third:
        return (span + sign * (int(third) + rest),) * 2
    return nan if fraction else span, nan if half or days else span / 60 + sign * rest


def _amount(text: str) -> re.Match[str] | None:
    if not text.isascii() and any(x.isdigit() and not x.isdecimal() for x in text):
        return None  # NFKC would make 102 of "10²".
    text = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    return _AMOUNT.fullmatch(text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
