"""The option ``column_types``: what a user says that some columns hold."""

import re
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

from .spelling import SPELLINGS

ColumnTypes: TypeAlias = Mapping[Any, str] | None
_TYPES = "number", "category", "date", "duration", "identifier"
# Each part at most once, and none that `strptime` reads by the locale.
_DATE = re.compile(r"(?!.*(%[^%]).*\1)(?=.*%[YyG])(?:[^%]|%[aAbBdfGHIjmMpSuUVwWyYz%])+")


def type_and_spelling(entry: object) -> tuple[str, str | None]:
    """Split a value of the option."""
    if isinstance(entry, str):
        if entry in _TYPES:
            return entry, None
        for name, spellings in SPELLINGS.items():
            if entry in spellings:
                return name, entry
        # These leave no doubt, so they need no spelling.
        if re.fullmatch(r"%H:%M:%S(\.%f)?|%I:%M(:%S)? ?%p", entry):
            return "duration", None
        if _DATE.fullmatch(entry):
            return "date", entry
    raise ValueError(
        f"column_types has {entry!r}, but a value must be one of {_TYPES}, or a "
        f"spelling: {SPELLINGS['number']} for numbers, {SPELLINGS['duration']} for "
        "durations, or a strptime format with a year, such as '%d/%m/%Y', for dates."
    )


def are_numbers(types: ColumnTypes) -> bool:
    return all(type_and_spelling(x)[0] == "number" for x in (types or {}).values())


def by_position(types: ColumnTypes, names: Sequence[Hashable]) -> dict[int, str]:
    """An integer is a position, unless a column has it as its name."""
    places, found = {name: place for place, name in enumerate(names)}, {}
    for key, entry in (types or {}).items():
        is_position = isinstance(key, Integral) and -len(names) <= int(key) < len(names)
        if not (key in places or is_position):
            raise ValueError(
                f"column_types has {key!r}, which is neither the name nor the position "
                f"of one of the {len(names)} columns of X."
            )
        found[places[key] if key in places else key % len(names)] = entry
    return found
