"""Columns and fields as plain data, in the current format and in formats 3 and 4."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np

from ..containers.fields import Field, Kind
from ..containers.spelling import SPELLINGS
from ..containers.values import Type
from ..relations.solving import Relation
from .base import Column
from .categories import Categories, Identifiers
from .dates import Dates
from .numbers import Numbers

Saved: TypeAlias = dict[str, Any]

_KINDS_OF_FORMAT_3: dict[str, tuple[Kind, Type]] = {
    "number": ("number", "integer"),
    "flag": ("number", "flag"),
    "text": ("number", "text"),
    "date": ("date", "date"),
    "datetime": ("date", "datetime"),
    "zoned": ("date", "datetime"),
    "duration": ("duration", "duration"),
}
_NAMES_OF_FORMAT_4 = {"has_gap": "has_missing", "n_spare": "n_reserved"}
# Its parser put a year of two digits within 50 of the current one, which was 2026.
_FIRST_YEAR_OF_FORMAT_4 = 1976


def saved_column(column: Column | Dates) -> Saved:
    if not isinstance(column, Dates):
        return dict(vars(column))
    parts = {name: saved_column(each) for name, each in column.named_parts.items()}
    return vars(column) | {"named_parts": parts}


def loaded(
    column: Saved, field: Saved, library: str | None
) -> tuple[Column | Dates, Field]:
    if "day_first" in field:
        field = _of_format_4(field)
    if "named_parts" in column:
        parts = {name: _column(each) for name, each in column["named_parts"].items()}
        return replace(Dates(**column), named_parts=parts), Field.loaded(field)
    if "type" not in field:
        return _of_format_3(_column(column), field, library)
    return _column(column), Field.loaded(field)


def loaded_relation(saved: Saved, columns: Sequence[Column | Dates]) -> Relation:
    """Format 4 computed one column, and listed the categories that one row had."""
    if "sources" not in saved:
        return Relation(**saved)
    kind, keys, values = saved["kind"], saved["keys"], saved["values"]
    own = [saved["column"], *saved["sources"]]
    if kind == "order":
        return Relation(kind, own, np.array([-1.0, 1, 0]), n_filled=0)
    if kind == "private":  # Each is drawn as the commonest.
        column = cast(Categories, columns[own[0]])
        keys = np.append(keys, np.inf)
        values = np.full(len(keys), column.levels[column.masses[:-1].argmax()])
        return Relation("lookup", own * 2, keys, values, n_filled=0)
    if kind == "lookup":
        return Relation(kind, own, keys, values, n_filled=1)
    return Relation(kind, own, np.r_[-1, keys], slack=values[2], n_filled=1)


def _column(saved: Saved) -> Column:
    kind = (
        Categories if "levels" in saved else Numbers if "ends" in saved else Identifiers
    )
    return kind(**{_NAMES_OF_FORMAT_4.get(key, key): saved[key] for key in saved})


def _of_format_4(saved: Saved) -> Saved:
    """There, text had a decimal mark or an order of day and month, not a spelling."""
    field: Saved = saved | {"symbol": None, "first_year": _FIRST_YEAR_OF_FORMAT_4}
    mark, day_first, pattern = field["mark"], field.pop("day_first"), field["pattern"]
    kinds = {"moment": "date", "name": "identifier"}
    field |= {"kind": kinds.get(saved["kind"], saved["kind"]), "mark": mark or "."}
    if field["kind"] == "number" and mark:
        field["spelling"] = SPELLINGS["number"][mark == ","]
    elif field["kind"] == "duration":
        field["spelling"] = SPELLINGS["duration"][0]
    elif field["kind"] == "date" and pattern != "{}":
        parts = ["%d", "%m"] if day_first else ["%m", "%d"]
        layouts = [
            x.join([*parts, year]) for x in (*"/-. ", ". ") for year in ("%Y", "%y")
        ]
        field["layouts"] = layouts * (day_first is not None)
        if ("%I" in pattern) == ("%p" in pattern):  # It was made only for writing.
            field["spelling"] = pattern
    if isinstance(dtype := field["dtype"], list) and dtype[0] == "offset":
        field["dtype"] = [f"datetime64[{dtype[1]}, {field['stored_zone']}]"]
    return field


def _of_format_3(
    column: Column, form: Saved, library: str | None
) -> tuple[Column, Field]:
    """There, categories were numbers or hashes of ``words``, and times were in UTC."""
    (kind, type), (name, *arguments) = (
        _KINDS_OF_FORMAT_3[form["kind"]],
        form["dtype"] or [""],
    )
    dtype: Any = None if name in ("", "Unknown", "Object") else [name, *arguments]
    if name == "category":
        inner = (
            arguments[1]
            if arguments[1].startswith(("str", "int", "float", "bool"))
            else "object"
        )
        dtype = [name, arguments[0], [inner], form["categories"]]
    elif name == "Enum":
        dtype = [name, form["categories"]]
    field = Field(form["name"], kind, type=type, dtype=dtype, symbol=None)
    field = replace(field, spelling=SPELLINGS["number"][0] if type == "text" else None)
    if name.lower().startswith(("float", "double", "decimal")) or library is None:
        field = replace(
            field, type="decimal" if name == "Decimal" else "float", decimals=6
        )
    # Such as "datetime64[us, Europe/Oslo]", or "Datetime" with its two arguments.
    if found := re.search(r"\[([mun]?s)(?:, (?:tz=)?([\w/+:-]+))?\]", name):
        arguments = list(found.groups())
    if type in ("datetime", "duration") and arguments:
        field = replace(field, unit=arguments[0])
    if form["kind"] == "zoned":
        field = replace(
            field, zone="UTC", stored_zone=arguments[1] if arguments else "UTC"
        )
    if not column.n_values:
        return column, replace(field, kind="empty")
    if not isinstance(column, Categories) or library is None:
        return column, field
    words = dict(zip(form["words"][0].tolist(), form["words"][1], strict=True))
    values = replace(field, unit=None).values(
        np.where(np.isin(column.levels, list(words)), 0, column.levels)
    )
    categories = [
        words.get(*each) for each in zip(column.levels.tolist(), values, strict=True)
    ]
    column = replace(column, levels=np.arange(float(len(categories))))
    return column, replace(field, kind="category", categories=categories, unit=None)
