"""What a column holds: by its dtype where that says, and otherwise by its values."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from ..._backend import Array
from ..._messages import warn
from . import spelling
from .clocks import zone_name
from .fields import Field, Kind, kind_of
from .series import Series
from .values import Type, type_of

# So many distinct values, the commonest and some others, stand for a column.
_N_JUDGED = 400
# Other words than the usual marks are gaps only beside more than so many numbers, and
# if they are few or have few rows.
_FEWEST_NUMBERS, _FEW_WORDS, _FEW_ROWS = 10, 3, 0.1
# Texts such as "1.1" and "1.10" stay apart in a column that has up to so many.
_MOST_VERSIONS = 100
_LONGEST_INTEGER = 2**53
# Fewer rows may all differ by chance. No repeat where 10 are due has a chance of e^-10.
_FEWEST_NAMES, _UNLIKELY_REPEATS = 20, 10
_ID_NAME = re.compile(r"(?i:(?<![a-z])id(?![a-z]))|[a-z]I[Dd]\b")
# A table of one row for each year has a measurement there.
_YEARS = 1700, 2200


def field_of(series: Series, *, is_category: bool = False) -> Field:
    """Describe a column, as yet without its categories."""
    if is_category or _holds_long_integers(series):
        return stored_as(Field(series.name, "category"), series)
    if series.number_type:
        return stored_as(Field(series.name, "number"), series)
    if series.times:
        kind: Kind = "moment" if series.times[0].dtype.kind == "M" else "duration"
        return stored_as(Field(series.name, kind, zone=series.times[1]), series)
    field = Field(series.name, _kind_of(*_judged(series)))
    field = stored_as(field, series, is_training=True)
    return replace(field, zone=field.stored_zone) if field.kind == "moment" else field


def stored_as(field: Field, series: Series, *, is_training: bool = False) -> Field:
    """Take from a column how it stores values that mean what they do in ``field``."""
    if series.number_type:
        is_blank = series.number_type == "float" and np.isnan(series.numbers[0])
        is_blank = is_blank and np.isnan(series.numbers).all()
        # Gaps alone say nothing about a column's type.
        is_kept = is_blank and field.kind != "number" and not is_training
        return field if is_kept else replace(field, type=series.number_type, unit=None)
    if series.times:
        times, zone = series.times
        unit = np.datetime_data(times.dtype)[0]
        type: Type = "datetime" if times.dtype.kind == "M" else "duration"
        extremes = field.extremes if (unit, type) == (field.unit, field.type) else []
        return replace(field, type=type, unit=unit, stored_zone=zone, extremes=extremes)
    values = _judged(series)[0]
    if not values:
        is_text = any(isinstance(each, str) for each in series.distinct)
        pattern = (
            field.pattern
            if field.type == "text" or field.kind != "moment"
            else "%Y-%m-%d %H:%M:%S"
        )
        return replace(
            field, type="text" if is_text else field.type, pattern=pattern, unit=None
        )
    types = Counter(type_of(each) or "text" for each in values)
    field = replace(field, type=types.most_common(1)[0][0], unit=None, extremes=[])
    if field.type == "integer" and "float" in types:
        field = replace(field, type="float")
    if field.type == "decimal":
        powers = [x.as_tuple().exponent for x in values if isinstance(x, Decimal)]
        field = replace(
            field, decimals=max(-x for x in [0, *powers] if isinstance(x, int))
        )
    texts = [each for each in values if isinstance(each, str)]
    if texts and field.kind == "number":
        mark = _decimal_mark(field, texts, is_training)
        field = replace(field, mark=mark, pattern=spelling.amount_pattern(texts))
    if field.kind != "moment":
        return field
    if texts:
        day_first = _is_day_first(field, series)
        pattern = spelling.moment_pattern(
            texts[:: len(texts) // 40 + 1], bool(day_first)
        )
        field = replace(field, day_first=day_first, pattern=pattern)
        values = list(map(spelling.moment_reader(bool(day_first)), texts))
    # Offsets that change with the season name no zone, so each keeps its wall clock.
    zones = {zone_name(x.tzinfo) for x in values if isinstance(x, dt.datetime)}
    return replace(field, stored_zone=zones.pop() if len(zones) == 1 else None)


def is_identifier(series: Series, field: Field, n_columns: int) -> bool:
    """Tell a column whose values name its rows, beside others that describe them."""
    if n_columns == 1 or len(series.native) < _FEWEST_NAMES:
        return False
    if field.kind == "category":
        counts = np.bincount(series.codes, minlength=len(series.distinct))
        repeated = (
            x
            for x in np.flatnonzero(counts > 1)
            if not spelling.is_gap(series.distinct[x])
        )
        n_single, n_repeated = np.sum(counts == 1), sum(counts[x] for x in repeated)
        return bool(
            n_single >= max(_FEWEST_NAMES, (1 - _FEW_ROWS) * (n_single + n_repeated))
        )
    # pandas reads integers that have gaps as floats.
    if (
        field.kind != "number"
        or series.library.name == "numpy"
        or (field.type == "float" and not series.has_gaps)
    ):
        return False
    cells = field.cells(series)
    for index in slice(_N_JUDGED), slice(None):  # Most fail in their first rows.
        values = np.sort((found := cells.at(index).astype(float))[~np.isnan(found)])
        if (values % 1).any() or not np.diff(values).all():
            return False
    if len(values) < _FEWEST_NAMES or _YEARS[0] <= values[0] <= values[-1] <= _YEARS[1]:
        return False
    # Measurements so close together would have repeated (the birthday problem).
    n_expected = len(values) ** 2 / (2 * np.ptp(values))
    return bool(n_expected > _UNLIKELY_REPEATS or _ID_NAME.search(str(series.name)))


def _holds_long_integers(series: Series) -> bool:
    """No measurement has more digits than a float, though a few sentinels may."""
    if series.number_type != "integer":
        return False
    sizes = abs(series.numbers[:: len(series.native) // _N_JUDGED + 1].astype(float))
    return bool(np.sum(sizes > _LONGEST_INTEGER) > np.sum(sizes <= _LONGEST_INTEGER))


def _judged(series: Series) -> tuple[list[object], Array]:
    """Pick values that are no gaps, with the number of rows that each stands for."""
    counts = np.bincount(series.codes, minlength=len(series.distinct)).astype(float)
    order = np.argsort(-counts, kind="stable")
    common, rest = np.split(order, [_N_JUDGED // 2])
    some = rest[:: 2 * len(rest) // _N_JUDGED + 1]
    counts[some] *= counts[rest].sum() / (counts[some].sum() or 1)
    places = [
        each
        for each in np.r_[common, some].tolist()
        if not spelling.is_gap(series.distinct[each], among_numbers=True)
    ]
    return [series.distinct[each] for each in places], counts[places]


def _kind_of(values: Sequence[object], counts: Array) -> Kind:
    texts = [each for each in values if isinstance(each, str)]
    mark = spelling.decimal_marks(texts)[0]
    kinds = np.array([_kind_of_one(each, mark) for each in values], str)
    kind: Kind
    for kind in ("number", "duration", "moment"):
        others, n_fitting = counts[kinds != kind], np.sum(kinds == kind)
        are_few = len(others) <= _FEW_WORDS or others.sum() <= _FEW_ROWS * counts.sum()
        if not len(others) or (are_few and n_fitting > _FEWEST_NUMBERS):
            is_named = kind == "number" and _are_names(values, mark)
            return "category" if is_named else kind
    return "category"


def _kind_of_one(value: object, mark: str) -> Kind:
    if not isinstance(value, str):
        return kind_of(value)
    if spelling.number(value, mark) is not None:
        return "number"
    if spelling.duration(value) is not None:
        return "duration"
    return "moment" if spelling.is_moment(value) else "category"


def _are_names(values: Sequence[object], mark: str) -> bool:
    """Tell "007", "1.1" beside "1.10", and long integers from amounts."""
    if any(
        spelling.is_code(str(each)) for each in values if isinstance(each, str | int)
    ):
        return True
    texts = {each.strip() for each in values if isinstance(each, str)}
    fractions = [x for each in texts if (x := spelling.number(each, mark)) and x % 1]
    return len(texts) <= _MOST_VERSIONS and len(set(fractions)) < len(fractions)


def _decimal_mark(field: Field, texts: Sequence[str], is_training: bool) -> str:
    marks = spelling.decimal_marks(texts)
    if field.mark and None not in (spelling.number(each, field.mark) for each in texts):
        return field.mark
    if len(marks) == 1 or field.mark:
        return marks[0] if len(marks) == 1 else field.mark or "."
    example = next(each for each in texts if "," in each)
    doubt = (
        f"Column {field.name!r} has values such as {example!r}, whose comma may mark "
        "thousands or decimals."
    )
    remedy = (
        "Say which when you read the file, with thousands=',' or decimal=',' in pandas "
        "and decimal_comma=True in polars, or remove the commas."
    )
    if not is_training:
        raise ValueError(f"{doubt} {remedy}")
    warn(f"{doubt} It is read as thousands, which changes only its scale. {remedy}")
    return "."


def _is_day_first(field: Field, series: Series) -> bool | None:
    texts = [each for each in series.distinct if isinstance(each, str)]
    if not (ordered := spelling.with_day_and_month(texts)):
        return field.day_first
    orders = spelling.day_orders(ordered)
    if field.day_first in orders or len(orders) == 1:
        return field.day_first if field.day_first in orders else orders[0]
    what = "may be either" if orders else "do not agree on whether they are"
    raise ValueError(
        f"Column {field.name!r} has dates such as {ordered[0].string!r}, which {what} "
        "day first or month first. Say which: convert it with pandas.to_datetime(column"
        ", dayfirst=True) or polars' str.to_date('%d/%m/%Y'), or list it in "
        "categorical_features."
    )
