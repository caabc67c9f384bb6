"""Deciding what each column is, and learning its states from a sample of the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._backend import Array
from ..._messages import warn
from ..rows import Rows, Weight
from .base import Column
from .categories import Categories
from .cells import are_words, plain
from .numbers import Numbers
from .reading import Form, legend_of

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 2**16, 2**11, 2**19
# Text is read as numbers if this share of it is, and they take more than a few values.
_NUMERIC_SHARE, _MOST_CODES = 0.9, 10
# A column is an ID if this share of it is infrequent, or its levels are so many times
# more than get a unit.
_ID_SHARE, _ID_FACTOR = 0.5, 10
_FEWEST_IN_A_CHUNK = 100


def learn_columns(
    X: Any,
    weight: Weight,
    *,
    gaps: bool,
    streaming: bool,
    categorical_features: Any = "from_dtype",
    n_bins: int = 16,
    max_categories: int = 50,
) -> list[Column]:
    """With ``gaps``, NaN is a value that is not known; otherwise it is a state."""
    forms = legend_of(X).forms
    marks = _marks(categorical_features, forms)
    cells, weights = _sample(X, weight)
    if streaming and len(cells) < _FEWEST_IN_A_CHUNK:
        warn(
            "partial_fit learns each column's bins and categories from its first chunk "
            f"alone, which has only {len(cells)} rows. Start with a larger one."
        )
    columns: list[Column] = []
    for values, form, is_marked in zip(cells.T, forms, marks, strict=True):
        is_number = not is_marked and _is_number(values, form)
        is_known = ~(np.isnan(values) | (is_number & are_words(values)))
        known = values[is_known], weights[is_known]
        gap_mass = 0.0 if gaps else weights[~is_known].sum()
        if is_number and is_known.any():
            columns.append(Numbers.learn(*known, gap_mass, n_bins))
        else:
            columns.append(
                _categories(*known, gap_mass, form, max_categories, streaming)
            )
    return columns


def _categories(
    cells: Array,
    weights: Array,
    gap_mass: float,
    form: Form,
    max_categories: int,
    streaming: bool,
) -> Categories:
    def order(cell: float) -> tuple[float, str]:
        return (np.inf, str(plain(form.words[cell]))) if are_words(cell) else (cell, "")

    expects_more = streaming and form.categories is not None
    declared = np.array(list(form.words) if expects_more else [])
    column = Categories.learn(cells, weights, gap_mass, max_categories, order, declared)
    n_levels, share = len(np.unique(cells)), column.infrequent_share
    if share > _ID_SHARE or n_levels > _ID_FACTOR * max_categories:
        example = form.value(cells[0])
        warn(
            f"Column {form.name!r} has {n_levels} different values in {len(cells)} "
            f"rows, such as {str(example)[:40]!r}, so {share:.0%} of them count as one "
            "infrequent category. Drop it if it is an ID or free text; otherwise raise "
            "max_categories."
        )
    return column


def _is_number(cells: Array, form: Form) -> bool:
    known = cells[~np.isnan(cells)]
    numbers = known[~are_words(known)]
    if form.kind != "text" and len(numbers) == len(known):
        return True
    is_mostly = len(numbers) >= _NUMERIC_SHARE * len(known)
    return is_mostly and len(np.unique(numbers)) > _MOST_CODES


def _sample(X: Any, weight: Weight) -> tuple[Array, Array]:
    """Pick the same rows each time; their weights have a mean of 1."""
    index = np.arange(X.shape[0]) if weight is None else np.flatnonzero(weight)
    size = np.clip(_MOST_CELLS // X.shape[1], _FEWEST_ROWS, _MOST_ROWS)
    if len(index) > size:
        index = np.sort(np.random.default_rng(0).choice(index, size, replace=False))
    weights = np.ones(len(index)) if weight is None else weight[index].astype(float)
    return Rows(X, X.shape[1]).read(index, np.float64), weights / weights.mean()


def _marks(option: Any, forms: Sequence[Form]) -> Array:
    """Mark the columns that are categories even if they hold numbers."""
    marks, names = np.zeros(len(forms), bool), [form.name for form in forms]
    if isinstance(option, str) and option == "from_dtype":
        return np.array([form.categories is not None for form in forms])
    listed = np.asarray([] if option is None else option)
    if listed.ndim == 1 and not listed.size:
        return marks
    if listed.ndim != 1 or listed.dtype.kind not in "biuUO":
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of names, of "
            f"indices or of one boolean for each column; got {option!r}."
        )
    if listed.dtype.kind in "UO":
        if absent := [each for each in listed.tolist() if each not in names]:
            raise ValueError(
                f"categorical_features has {absent}, but X's columns do not."
            )
        listed = np.array([names.index(each) for each in listed.tolist()])
    try:
        marks[listed] = True
    except IndexError as error:
        raise ValueError(
            f"categorical_features does not fit the {len(forms)} columns of X: {error}."
        ) from error
    return marks
