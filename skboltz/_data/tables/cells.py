"""Any value of a table as one float, its *cell*, which needs no fitted state.

A number is itself, a time is in seconds, and a gap is NaN. A word is a hash, far above
any number that is allowed.
"""

import datetime as dt
import hashlib
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from ..._backend import Array
from ..ranges import LARGEST

_FIRST_WORD = 2.0**700
# With a leading zero it is a code, such as a postal one.
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?")
_EPOCH = dt.datetime(1970, 1, 1)
TIMES = "date", "datetime", "zoned", "duration"


def kind_of(value: Any) -> str:
    """Say what a value is: "gap", "flag", "number", "text" or one of `TIMES`."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return "gap"
    if isinstance(value, bool | np.bool_):
        return "flag"
    if isinstance(value, dt.datetime):
        return "zoned" if value.tzinfo else "datetime"
    if isinstance(value, dt.date):
        return "date"
    if isinstance(value, dt.timedelta | np.timedelta64):
        return "duration"
    if isinstance(value, np.datetime64):
        return "datetime"
    if isinstance(value, Real | Decimal):
        return "number" if value == value else "gap"
    return "text" if str(value).strip() else "gap"


def cell_of(value: Any) -> float:
    if (kind := kind_of(value)) == "gap":
        return np.nan
    if kind == "zoned":
        return float(value.timestamp())
    if kind in TIMES:
        unit = "m8[us]" if kind == "duration" else "M8[us]"
        return float(seconds(np.array([value], unit))[0])
    if kind != "text":
        return float(check_size(np.float64(value)))
    if _NUMBER.fullmatch((text := str(value)).strip()):
        return float(text)
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6)
    return _FIRST_WORD * (1 + int(digest.hexdigest(), 16) / 2**48)


def seconds(times: Array) -> Array:
    is_span = times.dtype.kind == "m"
    spans = times.astype("m8[us]") if is_span else times - np.datetime64(_EPOCH)
    found: Array = spans / np.timedelta64(1, "s")
    return found


def check_size(numbers: Any) -> Any:
    lowest, highest = (end.reduce(numbers, None) for end in (np.fmin, np.fmax))
    if max(-float(lowest), float(highest)) > LARGEST:
        raise ValueError(f"it has infinity or a value too large (over {LARGEST:g})")
    return numbers


def are_words(cells: Array | float) -> Any:
    return cells >= np.float64(_FIRST_WORD)


def without_words(cells: Array) -> Array:
    return np.where(are_words(cells), np.nan, cells)


def value_of(cell: float, kind: str, words: Mapping[float, Any]) -> Any:
    """Undo `cell_of`, for a column of this kind whose texts are in ``words``."""
    if cell != cell or cell in words:
        return words.get(cell)
    if kind not in TIMES:
        number = int(cell) if cell.is_integer() and abs(cell) < 2**63 else cell
        is_flag = kind == "flag" and cell in (0, 1)
        return str(number) if kind == "text" else bool(cell) if is_flag else number
    span = dt.timedelta(seconds=cell)
    if kind == "duration":
        return span
    moment = (_EPOCH + span).replace(tzinfo=dt.UTC if kind == "zoned" else None)
    return moment.date() if kind == "date" else moment


def plain(value: Any) -> Any:
    """Make a category something that any format can save."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    is_plain = type(value) in (str, int, float, bool) or kind_of(value) == "gap"
    return value if is_plain else str(value)
