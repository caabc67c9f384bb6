"""Columns, fields and relations from plain data, also that of formats 3 and 4."""

import re
from dataclasses import replace
from itertools import product
from typing import Any, TypeAlias, cast

import numpy as np

from ..containers.fields import Field
from ..containers.spelling import COMMA, POINT
from ..containers.values import KINDS
from ..relations.solving import Relation
from .base import Column
from .categories import Categories, Identifiers
from .dates import Dates
from .numbers import Numbers

Saved: TypeAlias = dict[str, Any]


def loaded(
    column: Saved, field: Saved, library: str | None
) -> tuple[Column | Dates, Field]:
    if "type" not in field:
        return _of_format_3(_column(column), field, library)
    field = _of_format_4(field) if "day_first" in field else field
    if "named_parts" not in column:
        return _column(column), Field.loaded(field)
    parts = {name: _column(each) for name, each in column["named_parts"].items()}
    return replace(Dates(**column), named_parts=parts), Field.loaded(field)


def loaded_relation(saved: Saved, columns: list[Column | Dates]) -> Relation:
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
    renamed = {"has_gap": "has_missing", "n_spare": "n_reserved"}  # Since format 4.
    saved = {renamed.get(key, key): each for key, each in saved.items()}
    if "levels" in saved:
        return Categories(**saved)
    return Numbers(**saved) if "ends" in saved else Identifiers(**saved)


def _of_format_4(saved: Saved) -> Saved:
    """There, text had a decimal mark or an order of day and month, not a spelling."""
    # Its parser put a year of two digits within 50 of the current one, which was 2026.
    field: Saved = saved | {"symbol": None, "first_year": 1976}
    mark, day_first, pattern = field["mark"], field.pop("day_first"), field["pattern"]
    kinds = {"moment": "date", "name": "identifier"}
    field |= {"kind": kinds.get(saved["kind"], saved["kind"]), "mark": mark or "."}
    if field["kind"] == "number" and mark:
        field["spelling"] = COMMA if mark == "," else POINT
    elif field["kind"] == "duration":
        field["spelling"] = "%H:%M"
    elif field["kind"] == "date" and pattern != "{}":
        if day_first is not None:
            parts = ["%d", "%m"] if day_first else ["%m", "%d"]
            choices = product([*"/-. ", ". "], ["%Y", "%y"])
            field["layouts"] = [each.join([*parts, year]) for each, year in choices]
        if ("%I" in pattern) == ("%p" in pattern):  # It was made only for writing.
            field["spelling"] = pattern
    if isinstance(dtype := field["dtype"], list) and dtype[0] == "offset":
        field["dtype"] = [f"datetime64[{dtype[1]}, {field['stored_zone']}]"]
    return field


def _of_format_3(
    column: Column, form: Saved, library: str | None
) -> tuple[Column, Field]:
    """There, categories were numbers or hashes of ``words``, and times were in UTC."""
    type = {"number": "integer", "zoned": "datetime"}.get(form["kind"], form["kind"])
    name, *arguments = form["dtype"] or [""]
    field: Saved = {"kind": KINDS.get(type, "number"), "type": type, "symbol": None}
    if name == "category":
        is_plain = arguments[1].startswith(("str", "int", "float", "bool"))
        inner = [arguments[1] if is_plain else "object"]
        field["dtype"] = [name, arguments[0], inner, form["categories"]]
    elif name not in ("", "Unknown", "Object"):
        field["dtype"] = [name, form["categories"]] if name == "Enum" else form["dtype"]
    if name.lower().startswith(("float", "double", "decimal")) or library is None:
        field |= {"type": "decimal" if name == "Decimal" else "float", "decimals": 6}
    # Such as "datetime64[us, Europe/Oslo]", or "Datetime" with its two arguments.
    if found := re.search(r"\[([mun]?s)(?:, (?:tz=)?([\w/+:-]+))?\]", name):
        arguments = list(found.groups())
    if form["kind"] == "zoned":
        field |= {"zone": "UTC", "stored_zone": arguments[1] if arguments else "UTC"}
    own = Field(form["name"], spelling=POINT if type == "text" else None, **field)
    if column.n_values and isinstance(column, Categories) and library:
        words = dict(zip(form["words"][0].tolist(), form["words"][1], strict=True))
        numbers = np.where(np.isin(column.levels, list(words)), 0, column.levels)
        names = list(map(words.get, column.levels.tolist(), own.values(numbers)))
        column = replace(column, levels=np.arange(float(len(names))))
        return column, replace(own, kind="category", categories=names)
    unit = arguments[0] if arguments and type in ("datetime", "duration") else None
    kind = own.kind if column.n_values else "empty"
    return column, replace(own, kind=kind, unit=unit)
