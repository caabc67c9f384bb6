"""Telling the user of the values in a table that its columns were not made for."""

import difflib
from collections.abc import Sequence

import numpy as np

from ..._backend import Array
from ..._messages import warn
from ..containers.fields import NOUNS, Field
from ..containers.readings import brief
from ..containers.table import Table
from .base import Column
from .categories import Categories
from .dates import Dates

# A column is reported if this share of it is lost; a few rows to score may be outliers.
_LOST_SHARE, _FEWEST_LOST = 0.25, 10
_MOST_LISTED = 10


def warn_of_words(table: Table) -> None:
    for place, (field, cells) in enumerate(zip(table.fields, table.cells, strict=True)):
        if cells.word is not None and place not in table.types:
            warn(
                f"Column {field.name!r} is read as {NOUNS[field.kind]}, so its other "
                f"values, such as {brief(cells.word)}, count as missing. Make them "
                f"NaN, or {field.advice('category')}."
            )


def warn_if_lost(
    columns: Sequence[Column | Dates],
    fields: Sequence[Field],
    sample: Array,
    training: bool,
) -> None:
    """Name the columns of which much is unlike what their states were made for."""
    has_named_a_range = False
    for column, field, cells in zip(columns, fields, sample.T, strict=True):
        cells = cells[~np.isnan(column.parts[0].without_words(cells))]
        # A column of many categories had some in training that it does not list.
        usual = column.unlisted_share if isinstance(column, Categories) else 0
        fewest = np.clip(len(cells), 1, _FEWEST_LOST) if training else _FEWEST_LOST
        n_lost = column.are_lost(cells).sum()
        if n_lost < max(fewest, (_LOST_SHARE + 2 * usual) * len(cells)):
            continue
        start = (
            f"X has values in column {field.name!r} that the model cannot tell apart"
        )
        if not isinstance(column, Categories):
            if has_named_a_range:  # Other units would fill the screen.
                continue
            has_named_a_range = True
            ends = [cells.min(), cells.max(), *column.range]  # type: ignore[union-attr]
            low, high, *fitted = (field.shown(float(each)) for each in ends)
            warn(
                f"{start}: they span [{low}, {high}], but it was fitted on "
                f"[{fitted[0]}, {fitted[1]}] there. Use the units of the training "
                "data, which should cover each column's range."
            )
        elif training:
            warn(
                f"{start}, since they were not in its first fit. Start from rows that "
                "have each category, or declare them in a categorical dtype."
            )
        elif column.n_used:
            known = _known(column, field)[:3]
            warn(
                f"{start}: {n_lost / len(cells):.0%} of them are unknown to it. "
                f"Spell them as in training, where it had values such as {known}."
            )


def refuse_unknown(
    columns: Sequence[Column | Dates], fields: Sequence[Field], given: Table
) -> None:
    """Refuse values to hold fixed that would be no condition on the others."""
    everything = zip(columns, fields, given.columns, given.cells, strict=True)
    for column, field, series, cells in everything:
        if cells.word is not None:
            raise ValueError(
                f"given has {cells.word!r} for column {field.name!r}, which holds "
                f"{NOUNS[field.kind]}."
            )
        if not isinstance(column, Categories):
            continue
        for row in np.flatnonzero(column.are_lost(cells.at(slice(None))))[:1]:
            value, known = series.distinct[series.codes[row]], _known(column, field)
            if len(known) > _MOST_LISTED:
                by_text = {str(each): each for each in known}
                near = difflib.get_close_matches(str(value), by_text, _MOST_LISTED, 0)
                known = [by_text[each] for each in near]
            raise ValueError(
                f"given has {value!r} for column {field.name!r}, which the model does "
                f"not know. The nearest values that it knows are {known}."
            )


def _known(column: Categories, field: Field) -> list[object]:
    return [field.shown(each) for each in column.levels.tolist()]
