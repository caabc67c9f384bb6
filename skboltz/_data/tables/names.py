"""Which names of a column a model may keep, so that it gives nobody away."""

import re
from dataclasses import replace
from itertools import compress
from unicodedata import normalize

import numpy as np

from ..._messages import warn
from ..containers import spelling
from ..containers.fields import Field
from ..containers.inference import is_identifier
from ..containers.readings import brief
from ..containers.series import Series
from ..containers.values import plain
from ..rows import Weight
from .base import with_missing
from .categories import Identifiers

_ADDRESS = re.compile(r"[\w.+'-]@[\w-]+\.[\w.-]*[^\W\d]")
_NUMBERED = re.compile(r"(?:id)?(\d{1,15})(?:@.*)?")
# Made-up names are drawn from so many, so that two samples seldom share one.
_N_MADE_UP = 10**9


def names_rows(series: Series, field: Field, n_columns: int) -> bool:
    """Say whether a column is taken for an identifier, and if so warn of it."""
    if field.kind == "category" and has_addresses(series):
        has = "e-mail addresses"
    elif is_identifier(series, field, n_columns):
        example = next(each for each in series.distinct if not spelling.is_blank(each))
        has = f"a different value in nearly every row, such as {brief(example)}"
    else:
        return False
    advice = field.advice("identifier", field.spelling or field.kind)
    warn(
        f"Column {field.name!r} has {has}, so it is taken for an ID or free text and "
        f"is not used. Say which: {advice}."
    )
    return True


def has_addresses(series: Series) -> bool:
    values = [series.distinct[each] for each in series.judged[0]]
    return 2 * sum(map(_is_address, values)) > len(values)


def repeated(
    series: Series, weight: Weight, most: int, *, keeps_addresses: bool
) -> list[object]:
    """List the heaviest values of several rows; of those that look alike, one."""
    size = len(series.distinct)
    masses = np.bincount(series.codes, weight, size)
    counts = (
        series.counts if weight is None else np.bincount(series.codes, weight > 0, size)
    )
    order = np.argsort(-masses, kind="stable")
    found: dict[object, object] = {}
    for value in (series.distinct[each] for each in order[counts[order] > 1]):
        if not spelling.is_missing(value) and (
            keeps_addresses or not _is_address(value)
        ):
            look = (
                normalize("NFC", value).split() if isinstance(value, str) else [value]
            )
            found.setdefault(tuple(look), value)
        if len(found) > most:
            break
    return list(found.values())


def present(series: Series) -> list[object]:
    return list(compress(series.distinct, series.counts))


def stored(field: Field, series: Series) -> Field:
    """Note what it takes to write values exactly as this column has them.

    If it has names that the field does not list, its dtype keeps only those listed.
    """
    column, order = series.native, series.declared or []
    if field.kind not in ("category", "identifier"):
        field = replace(field, extremes=series.extremes)
    elif order and field.kind == "identifier":
        return field
    elif order and any(field.place(each) < 0 for each in present(series)):
        is_kept = np.array([field.place(each) >= 0 for each in order])
        order = [order[each] for each in np.flatnonzero(is_kept)]
        column = series.library.narrowed(column, is_kept)
    dtype = series.library.described(column)
    return replace(field, dtype=dtype, order=list(map(plain, order)))


def made_up(series: Series) -> Identifiers:
    """Count on from a round number above all of a column's own."""
    if series.number_type:
        greatest = float(np.fmax.reduce(series.numbers.astype(float), initial=0))
    else:
        found = (_NUMBERED.fullmatch(str(each)) for each in series.distinct)
        greatest = max((int(each[1]) for each in found if each), default=0)
    unit = 10 ** (len(f"{greatest:.0f}") - 1)
    # Numbers too long for a float lie so far apart that short ones are new.
    low = (greatest // unit + 1) * unit * (greatest < 1e15)
    is_single = series.number_type and series.numbers.dtype == np.float32
    high = min(low + _N_MADE_UP, 2**24 if is_single else series.limits[1])
    ends = np.array([low, high if high > low else low + _N_MADE_UP], float)
    return Identifiers(range=ends, **with_missing(np.ones(1), 0))


def _is_address(value: object) -> bool:
    return isinstance(value, str) and bool(_ADDRESS.search(value))
