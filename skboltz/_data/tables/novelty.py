"""Telling the user of the values in a table that its columns were not made for."""

import difflib

import numpy as np

from ..._backend import Array
from ..._messages import warn
from ..bulk import is_much
from ..containers.fields import NOUNS, Field
from ..containers.readings import brief
from ..containers.table import Table
from .base import Column
from .categories import Categories
from .dates import Dates
from .numbers import Numbers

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
    columns: list[Column | Dates], fields: list[Field], sample: Array, training: bool
) -> None:
    """Name the columns of which much is unlike what their states were made for."""
    has_named_a_range = False
    for column, field, cells in zip(columns, fields, sample.T, strict=True):
        cells = cells[~np.isnan(column.parts[0].without_words(cells))]
        # A column of many categories had some in training that it does not list.
        usual = column.unlisted_share if isinstance(column, Categories) else 0
        n_lost = column.are_lost(cells).sum()
        if not is_much(n_lost, len(cells), training, usual):
            continue
        if isinstance(column, Categories) and training:
            why = (
                ", since they were not in its first fit. Start from rows that have "
                "each category, or declare them in a categorical dtype."
            )
        elif isinstance(column, Categories) and column.n_used:
            why = (
                f": {n_lost / len(cells):.0%} of them are unknown to it. Spell them as "
                f"in training, where it had values such as {_known(column, field)[:3]}."
            )
        elif isinstance(column, Numbers | Dates) and not has_named_a_range:
            has_named_a_range = True  # Other units would fill the screen.
            ends = np.r_[cells.min(), cells.max(), column.range].tolist()
            why = (
                ": they span [{}, {}], but it was fitted on [{}, {}] there. Use the "
                "units of the training data, which should cover each column's range."
            ).format(*map(field.shown, ends))
        else:
            continue
        what = f"values in column {field.name!r} that the model cannot tell apart"
        warn(f"X has {what}{why}")


def refuse_unknown(columns: list[Column | Dates], given: Table) -> None:
    """Refuse values to hold fixed that would be no condition on the others."""
    everything = zip(columns, given.fields, given.columns, given.cells, strict=True)
    for column, field, series, cells in everything:
        if cells.word is not None:
            raise ValueError(
                f"given has {cells.word!r} for column {field.name!r}, which holds "
                f"{NOUNS[field.kind]}."
            )
        if not isinstance(column, Categories):
            continue
        for row in np.flatnonzero(column.are_lost(cells.at(slice(None))))[:1]:
            value = series.distinct[series.codes[row]]
            known = {str(each): each for each in _known(column, field)}
            near = difflib.get_close_matches(str(value), known, _MOST_LISTED, 0)
            raise ValueError(
                f"given has {value!r} for column {field.name!r}, which the model does "
                f"not know. The nearest that it knows are {[known[x] for x in near]}."
            )


def _known(column: Categories, field: Field) -> list[object]:
    return [field.shown(each) for each in column.levels.tolist()]
