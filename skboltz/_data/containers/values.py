"""Single values of a table: their types, and how a saved model keeps them."""

import datetime as dt
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np

# What a column's values are stored as. The first four are numbers.
Type: TypeAlias = Literal[
    "flag",
    "integer",
    "float",
    "decimal",
    "date",
    "datetime",
    "duration",
    "clock",
    "text",
]
NUMBERS = "flag", "integer", "float", "decimal"
# float64 tells all integers up to this apart.
LONGEST_INTEGER = 2**53
# What values of each type mean.
KINDS: dict[str | None, str] = dict.fromkeys(NUMBERS, "number")
KINDS |= dict.fromkeys(["date", "datetime"], "date")
KINDS |= dict.fromkeys(["duration", "clock"], "duration")
# Data that any format can save.
Plain: TypeAlias = str | bytes | int | float | bool | list["Plain"] | None

_TYPES: dict[Type, tuple[Any, ...]] = {  # A subclass comes before its base.
    "text": (str,),
    "flag": (bool, np.bool_),
    "duration": (dt.timedelta, np.timedelta64),
    "integer": (Integral,),
    "float": (Real,),
    "decimal": (Decimal,),
    "datetime": (dt.datetime, np.datetime64),
    "date": (dt.date,),
    "clock": (dt.time,),
}


def type_of(value: object) -> Type | None:
    """Return None for a value that can only be a category, such as an interval."""
    for name, classes in _TYPES.items():
        if isinstance(value, classes):
            return name
    return "datetime" if type(value).__name__ == "Period" else None


def is_null(value: object) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def plain(value: object) -> Plain:
    """Describe a category for `revived`. One of an unknown class becomes its text."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")
    value = value.item() if isinstance(value, np.generic) else value
    is_builtin = type(value).__base__ in (object, int)
    if is_builtin and isinstance(value, str | bytes | int | float):
        return value
    if isinstance(value, dt.timedelta):
        return ["duration", value.days, value.seconds, value.microseconds]
    if isinstance(value, dt.date | dt.time):
        return [type_of(value), value.isoformat()]
    if isinstance(value, Decimal):
        return ["decimal", str(value)]
    if type(value).__module__.startswith("pandas"):
        import pandas as pd

        if isinstance(value, pd.Interval):
            return ["Interval", plain(value.left), plain(value.right), value.closed]
        if isinstance(value, pd.Period):
            return ["Period", str(value), value.freqstr]
    return str(value)


def revived(saved: Plain) -> Any:
    if not isinstance(saved, list):
        return saved
    name, *arguments = map(revived, saved)
    if name in _TYPES:
        own = _TYPES[name][0]
        return getattr(own, "fromisoformat", own)(*arguments)
    import pandas as pd

    if name == "Period":
        return pd.Period(*arguments)
    ends = (pd.Timestamp(x) if isinstance(x, dt.datetime) else x for x in arguments)
    return pd.Interval(*ends)
