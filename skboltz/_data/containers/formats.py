"""The `strptime` formats of dates in text, with English names in any locale.

A text has up to three: with the day first, the month first or the year first.
"""

import datetime as dt
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from math import inf, nan

from .clocks import seconds_of

# No country puts the month first and writes dots.
DOTTED = "%d.%m.%Y"
# Integers may spell dates by the beginning of this.
COMPACT = "%Y%m%d%H%M%S"
_FULL = {
    "%B": "January February March April May June July August September October "
    "November December",
    "%A": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
}
# Each name's directive, and the number of a month.
_NAMES = {"sept": ("%b", "9")} | dict.fromkeys(["am", "pm", "a.m.", "p.m."], ("%p", ""))
_NAMES |= {
    name[:length].lower(): (full.lower() if length else full, str(n) * (full == "%B"))
    for length in (None, 3)
    for full, names in _FULL.items()
    for n, name in enumerate(names.split(), 1)
}
_NAME = re.compile(
    rf"(?<![a-z])(?:{'|'.join(map(re.escape, _NAMES))})(?![a-z])", re.I | re.A
)
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
# `fromisoformat` alone would find a time in "2020-01-01-0001", and 10:00 in "10.30".
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:$|.\d\d:|[T ]\d+(?:$|[-+Z])|[T ]\d{6})")

# The following match shapes: texts in which every digit is 0.
_ZEROS = str.maketrans("123456789", "0" * 9)
_CLOCK = re.compile(
    r"(?<!0)(?P<time>00?:00(?::00(?:[.,]0+)?)?|(?<=T)0{6}|00?(?=\s?[AaPp]\.?[Mm]))"
    r"(?P<half>(\s?)(?i:[ap]m\b|[ap]\.m\.))?(?P<before> ?(?:GMT|UTC)?(?=Z|[-+]00))?"
    r"(?P<offset>Z|[-+]00(?::?00)?)?(?P<after>(?: [A-Z]{3,5}\b| \(.*\))?)"
)
_PARTS = re.compile(r"(?:%[aAbBdmyY]|[-/.,:|\sT年月日]|at|of)+")
_ORDERS = {  # Of the numbers, where "n" has one or two digits and "b" names a month.
    r"n([-/. ]) ?n\1 ?0{4}": ["dmY", "mdY", ""],
    r"n/n/00|00([-.])00\1(00)": ["dmy", "mdy", "ymd"],
    r"0{4}\D{1,2}n\D{1,2}n|0{4}[-/年]n": ["Ymd"] * 3,
    r"n[-/]0{4}": ["mY"] * 3,
    r"n\D*b\D*0{4}|b\D*n\D+0{4}": ["dY"] * 3,
    r"n\D*b\D*00|b\D*n\D+00": ["dy"] * 3,
    r"b\D*0{4}|0{4}\D*b(\D*n)?": ["Yd"] * 3,
}


def formats_of(text: str, *, as_is: bool = False) -> list[str]:
    """List a text's three formats, with "" for an order that it cannot have.

    ``as_is`` keeps its own offset from UTC in the place of "%z".
    """
    days, clock, time = _analysed((text := text.strip()).translate(_ZEROS))
    if clock and as_is:
        time = time.replace("%z", text[slice(*clock.span("offset"))])
    return [each.replace("|", time) for each in days]


@lru_cache
def layout_of(format: str) -> str:
    """Cut a format down to its day, month and year."""
    found = re.search("%[dmyYbB].*%[dmyYbB]", format)
    return found[0] if found else format


def date_reader(format: str | None) -> Callable[[str], tuple[float, ...]]:
    """Get the function from a text to its seconds in each order, or by ``format``.

    Two values follow: its offset from UTC, which is NaN if it has no zone and infinite
    for an abbreviation such as "CST"; and whether its year has only two digits.
    """
    # `strptime` is slow, but a column has far fewer days and times of day than both.
    parse = cache(_parsed)
    is_compact = format and format.replace("%", "").isalpha()
    n_digits = len(format.replace("%Y", "YYYY")) if format and is_compact else 0

    def read(text: str) -> tuple[float, ...]:
        text = text.strip()
        # What has been an integer has lost any zeros in front.
        whole = text.zfill(n_digits) if text.isdigit() else text
        if format and (found := _parsed(whole, format))[0] == found[0]:
            return found[0], found[0], *found, "%y" in format
        if _ISO.match(text):
            with suppress(ValueError):
                found = _seconds_and_offset(dt.datetime.fromisoformat(text))
                return found[0], found[0], *found, False
        days, clock, clock_format = _analysed(text.translate(_ZEROS))
        time, offset = 0.0, nan
        if clock:
            start, stop, after = clock.start(), clock.start("after"), clock["after"]
            end = len(clock_format) - len(after)
            time, offset = parse(text[start:stop], clock_format[:end])
            time, text = time % 86_400, f"{text[:start]}|{text[clock.end() :]}"
            if after and offset != offset:
                offset = 0 if after in (" UTC", " GMT") else inf
        times = [parse(text, each)[0] + time if each else nan for each in days]
        return *times, offset, "%y" in days[0]

    return read


def written_date(date: dt.datetime, format: str) -> str:
    """Do `strftime`, whose names would follow the locale."""
    month = _FULL["%B"].split()[date.month - 1]
    weekday = _FULL["%A"].split()[date.weekday()]
    parts = {"%B": month, "%b": month[:3], "%A": weekday, "%a": weekday[:3]}
    parts |= {"%Y": f"{date.year:04}", "%p": "AM" if date.hour < 12 else "PM"}
    return date.strftime(re.sub("%.", lambda x: parts.get(x[0], x[0]), format))


def _parsed(text: str, format: str) -> tuple[float, float]:
    has_halves = "%p" in format and "%I" in format
    is_late = has_halves and "pm" in text.lower().replace(".", "")
    if re.search("%[aAbBp]", format):
        text = _ORDINAL.sub("", text)
        text = _NAME.sub(lambda x: f"<{_NAMES[x[0].lower()][1]}>", text)
        format = re.sub("%[aAp]", "<>", re.sub("%[bB]", "<%m>", format))
    if "%f" in format or "%z" in format:  # It takes neither nanoseconds nor "+01".
        text = re.sub(r"([.,]\d{6})\d+", r"\1", text)
        text = re.sub(r"([-+]\d\d)$", r"\g<1>00", text)
    try:
        time, offset = _seconds_and_offset(dt.datetime.strptime(text, format))
    except ValueError:
        return nan, nan
    return time + 43_200 * is_late, offset


def _seconds_and_offset(date: dt.datetime) -> tuple[float, float]:
    offset = date.utcoffset()
    return seconds_of(date), nan if offset is None else offset.total_seconds()


@lru_cache(2**12)
def _analysed(shape: str) -> tuple[list[str], re.Match[str] | None, str]:
    """Get the formats with "|" for the time of day, and its place and format."""
    if re.search("[%|\n]", shape):
        return [""] * 3, None, ""
    clock, time = _CLOCK.search(shape), ""
    if clock:
        shape = f"{shape[: clock.start()]}|{shape[clock.end() :]}"
        time = "%H%M%S" if clock["time"] == "0" * 6 else _filled(clock["time"], "HMSf")
        if clock["half"]:
            time = time.replace("%H", "%I") + clock[3] + "%p"
        time += (clock["before"] or "") + "%z" * bool(clock["offset"]) + clock["after"]
    shape = _NAME.sub(lambda x: _NAMES[x[0].lower()][0], _ORDINAL.sub("", shape))
    bare = re.sub("%[aA]|[|]", " ", shape).replace("%B", "%b")
    days = [""] * 3
    if core := re.search("(0|%b).*(0|%b)", bare):
        days = [shape.replace("0" * 8, "%Y%m%d")] * 3 if core[0] == "0" * 8 else days
        for pattern, orders in _ORDERS.items():
            pattern = pattern.replace("n", "00?").replace("b", "%b")
            if re.fullmatch(pattern.replace(r"\D", "[^0%]"), core[0]):
                days = [each and _filled(shape, each) for each in orders]
                break
    return [each if _PARTS.fullmatch(each) else "" for each in days], clock, time


def _filled(shape: str, letters: str) -> str:
    """Put a directive in the place of each number."""
    left = iter(letters)
    return re.sub("0+", lambda _: f"%{next(left)}", shape)
