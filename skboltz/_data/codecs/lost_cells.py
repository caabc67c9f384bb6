"""Telling the user of the values in a table that its codec would lose."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._backend import Array
from ..._messages import warn
from ..tables.base import Column
from ..tables.cells import are_words
from ..tables.numbers import Numbers
from ..tables.reading import Form, legend_of
from .lost_columns import is_lost


def warn_of_words(columns: Sequence[Column], X: Any) -> None:
    for column, form in zip(columns, legend_of(X).forms, strict=True):
        if isinstance(column, Numbers):
            words = [word for cell, word in form.words.items() if are_words(cell)]
            if words:
                warn(
                    f"Column {form.name!r} is read as numbers, so its strings, such "
                    f"as {str(words[0])[:40]!r}, count as gaps. Make them NaN, or list "
                    "the column in categorical_features."
                )


def warn_if_lost(
    columns: Sequence[Column], forms: Sequence[Form], sample: Array, training: bool
) -> None:
    """Name the first column of which much is unlike what its states were made for."""
    for column, form, cells in zip(columns, forms, sample.T, strict=True):
        cells = cells[
            ~(np.isnan(cells) | (isinstance(column, Numbers) & are_words(cells)))
        ]
        if not is_lost(column.are_lost(cells).sum(), len(cells), training):
            continue
        start = f"X has values in column {form.name!r} that the model cannot tell apart"
        if isinstance(column, Numbers):
            low, high, *fitted = map(
                form.value, [cells.min(), cells.max(), *column.range]
            )
            warn(
                f"{start}: they span [{low}, {high}], but it was fitted on "
                f"[{fitted[0]}, {fitted[1]}] there. Use the units of the training "
                "data, which should cover each column's range."
            )
            return
        if training:
            warn(
                f"{start}, since they were not in its first fit. Start from rows that "
                "have each category, or declare them in a categorical dtype."
            )
            return
