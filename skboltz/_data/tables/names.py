"""Which names of a column a model may keep, so that it gives nobody away."""

import re
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np

from ..._messages import warn
from ..containers import spelling
from ..containers.fields import Field
from ..containers.inference import field_of, is_identifier
from ..containers.readings import brief
from ..containers.series import Series
from ..containers.values import plain
from ..rows import Weight
from .base import Column, with_missing
from .categories import MAX_LISTED, Identifiers

_ADDRESS = re.compile(r"[\w.+'-]@[\w-]+\.[\w.-]*[^\W\d]")
_NUMBERED = re.compile(r"(?:id)?(\d{1,15})(?:@.*)?")
# Made-up names are drawn from so many, so that two samples seldom share one.
_N_MADE_UP = 10**9


def unless_identifier(field: Field, series: Series, n_columns: int) -> Field:
    """Take a column whose values name its rows for an identifier, and warn of it."""
    if field.kind == "category" and _has_addresses(series):
        has = "e-mail addresses"
    elif is_identifier(series, field, n_columns):
        example = next(each for each in series.distinct if not spelling.is_blank(each))
        has = f"a different value in nearly every row, such as {brief(example)}"
    else:
        return field
    advice = field.advice("identifier", field.spelling or field.kind)
    warn(
        f"Column {field.name!r} has {has}, so it is taken for an ID or free text and "
        f"is not used. Say which: {advice}."
    )
    return field_of(series, "identifier")


def repeated(series: Series, weight: Weight, most: int, is_listed: bool) -> list[Any]:
    """List the heaviest values of several rows; of those that look alike, one.

    Addresses are left out, unless the user has listed the column as categories.
    """
    masses = counts = series.counts
    if weight is not None:
        masses = np.bincount(series.codes, weight, len(counts))
        counts = np.bincount(series.codes, weight > 0, len(counts))
    order, found = np.argsort(-masses, kind="stable"), dict[object, object]()
    for value in (series.distinct[each] for each in order[counts[order] > 1]):
        if not spelling.is_missing(value) and (is_listed or not _is_address(value)):
            is_text = isinstance(value, str)
            look = tuple(normalize("NFC", str(value)).split()) if is_text else value
            found.setdefault(look, value)
        if len(found) == most:
            break
    return list(found.values())


def grown(
    field: Field, series: Series, entry: str | None, weight: Weight, column: Column
) -> Field:
    """Add a later chunk's names, for which the column has reserved states."""
    if is_new := field.kind == "empty" and not series.is_missing.all():
        usual = None if series.declared is None else "category"
        field = replace(field_of(series, entry or usual), words=[])
    if field.kind == "category":
        found = repeated(series, weight, MAX_LISTED, bool(entry))
        new = [each for each in found if not field.place(each) >= 0]
        field = replace(field, categories=field.categories + new[: column.n_reserved])
    return stored(field, series) if is_new else field


def stored(field: Field, series: Series) -> Field:
    """Note what it takes to write values exactly as this column has them.

    If it has names that the field does not list, its dtype keeps only those listed.
    """
    order = series.declared or []
    if field.kind == "identifier":
        if not series.type and _has_addresses(series):
            field = replace(field, pattern="{}@example.com")
        if order:
            return field
    elif field.kind != "category":
        field = replace(field, extremes=series.extremes)
    elif order and any(field.place(each) < 0 for each in series.distinct):
        order = [each for each in order if field.place(each) >= 0]
    dtype = series.library.described(series.native, order)
    return replace(field, dtype=dtype, order=list(map(plain, order)))


def made_up(series: Series) -> Identifiers:
    """Count on from a round number above all of a column's own."""
    if series.number_dtype:
        greatest = float(np.fmax.reduce(series.numbers.astype(float), initial=0))
    else:
        found = map(_NUMBERED.fullmatch, map(str, series.distinct))
        greatest = max((int(each[1]) for each in found if each), default=0)
    unit = 10 ** (len(f"{greatest:.0f}") - 1)
    # Numbers too long for a float lie so far apart that short ones are new.
    low = (greatest // unit + 1) * unit * (greatest < 1e15)
    high = min(low + _N_MADE_UP, series.limits[1])
    ends = np.array([low, high if high > low else low + _N_MADE_UP], float)
    return Identifiers(range=ends, **with_missing(np.ones(1), 0))


def _has_addresses(series: Series) -> bool:
    values = [series.distinct[each] for each in series.judged[0]]
    return 2 * sum(map(_is_address, values)) > len(values)


def _is_address(value: object) -> bool:
    return isinstance(value, str) and bool(_ADDRESS.search(value))
