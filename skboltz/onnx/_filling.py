"""The imputer as a graph, where its fills need no random draws."""

import numpy as np

from .._data.codecs import Mixed
from .._data.containers.fields import Field
from .._data.tables.base import UNKNOWN
from .._data.tables.categories import Identifiers
from .._estimators.common.transformer import model_of
from .._estimators.density.imputer import RBMImputer
from .._evaluation.conditionals import MAX_LISTED_BITS
from .._machines.autoregressive import Autoregressive
from .._machines.undirected import Undirected
from ._chains import Chain
from ._coding import encode, unless_refused
from ._fields import names_of_text, needs_text, numbers_of_text, numeric_values
from ._inputs import cells_of, columns_in
from ._loops import on_any_rows, row_by_row
from ._methods import first_model
from ._recording import Recorder, softmax
from ._tables import by_part, states_of
from ._tensors import Tensor, Value, indexable


def text_columns(imputer: RBMImputer) -> list[bool]:
    """Mark the kept columns that need text. With any, each column is an output."""
    codec, kept = first_model(imputer).codec, _kept_columns(imputer)
    return [isinstance(codec, Mixed) and needs_text(codec.fields[x]) for x in kept]


def _kept_columns(imputer: RBMImputer) -> list[int]:
    if imputer.indicator_ is not None:
        raise NotImplementedError("there is no graph for add_indicator=True")
    is_kept = (imputer.n_observed_ > 0) | imputer.keep_empty_features
    return [place for place, each in enumerate(is_kept) if each]


def imputed(imputer: RBMImputer, inputs: list[Value]) -> list[Value]:
    """Fill the kept columns, as one tensor or as one for each.

    Observed values never change, so each type holds those of its inputs.
    """
    model, is_empty = model_of(imputer.estimator_), imputer.n_observed_ == 0
    codec, kept = model.codec, _kept_columns(imputer)
    if imputer.sample_posterior:
        raise NotImplementedError("with sample_posterior=True it draws at random")

    def fill(X: Value) -> Value:
        method = _by_network if isinstance(model, Autoregressive) else _by_listing
        values = np.where(is_empty, 0, method(model, np.where(is_empty, np.nan, X)))
        filled = np.where(np.isnan(X), values, X)
        return unless_refused(codec, X, filled, allow_missing=True)

    filled = on_any_rows(fill, cells := cells_of(codec, inputs))
    dtype = np.float32 if all(each.dtype == np.float32 for each in inputs) else float
    if not isinstance(codec, Mixed):
        return [filled[:, kept].astype(dtype)]
    by_column, given, columns = any(text_columns(imputer)), columns_in(inputs), []
    for place in kept:
        own = given[place], cells[:, [place]], filled[:, [place]]
        columns.append(_column(codec.fields[place], *own, keeps_text=by_column))
    return columns if by_column else [np.hstack(columns).astype(dtype)]


def _column(
    field: Field, given: Value, cells: Value, filled: Value, keeps_text: bool
) -> Value:
    """Turn a column's filled cells into values."""
    is_open, is_text = np.isnan(cells), given.dtype == object
    # A word such as "NA" has no cell either, but is never overwritten.
    is_word = is_open & (is_text and ~np.isnan(names_of_text(given)))
    if field.kind not in ("category", "identifier"):
        dtype = np.float32 if given.dtype == np.float32 else float
        return np.where(is_word, np.nan, filled).astype(dtype)
    if is_text and not keeps_text:
        given, is_text = numbers_of_text(Field(field.name), given), False
    if given.dtype.kind in "iub" or not field.categories:  # Nothing can be filled.
        return given
    values = list(map(str, field.categories)) if is_text else numeric_values(field)
    is_filled = is_open & ~is_word & ~np.isnan(filled)
    places = np.where(is_filled, filled, 0).astype(int)
    # A given value stays, even if it is new.
    return np.where(is_filled, Tensor(np.array(values, given.dtype))[places], given)


def _by_listing(rbm: Undirected, given: Value) -> Value:
    """As in `fill_missing`, for an RBM whose rows can all be listed."""
    codec, n_features = rbm.codec, given.shape[1]
    if codec.reads_tables or codec.units.bits(n_features) > MAX_LISTED_BITS:
        raise NotImplementedError(
            "it fills from chains of random draws, unless its estimator is an "
            f"AutoregressiveRBM, or a BernoulliRBM of at most {MAX_LISTED_BITS} columns"
        )
    states = codec.units.states(n_features, np.arange(2**n_features)).astype(float)

    def mean_of_fills(row: Value) -> Value:
        # Each fill of the row's missing values comes up equally often.
        whole = np.where(np.isnan(row), states, row)
        return softmax(rbm.numerator(Recorder())(whole)[None]) @ whole

    is_missing = np.isnan(given)
    means = row_by_row(mean_of_fills, np.where(is_missing, given, encode(codec, given)))
    has_values = (~is_missing).any(axis=1)[:, None]
    return codec.decode(np.where(has_values, means, rbm.state.offsets[0]))


def _by_network(model: Autoregressive, given: Value) -> Value:
    """As in `fill_missing`: one pass, and then a guess for each column."""
    codec = model.codec
    for field in codec.fields:
        if field.kind == "date":
            raise NotImplementedError(
                f"column {field.name!r} holds dates, which a graph does not fill. "
                "Convert it to numbers before fitting"
            )
        if field.words:
            raise NotImplementedError(
                f"column {field.name!r} has words such as {field.words[0]!r} among its "
                "numbers, which an output of numbers cannot give back"
            )
    # An identifier, like a column that has had no value, keeps its one state.
    varies = [x.n_used > 0 and not isinstance(x, Identifiers) for x in codec.parts]
    cells = by_part(codec, given)
    states = np.where(np.isnan(cells) & varies, UNKNOWN, states_of(codec, cells))
    all_logs = Chain(model).for_each_group(lambda _, logs: logs, states)
    codec, guesses = indexable(codec), []
    for part, logs in zip(codec.parts, all_logs, strict=True):
        chances = softmax(logs[:, : max(part.n_used, 1)])
        guesses.append(part.guess(chances) if part.n_used else np.full(1, np.nan))
    cells = np.where(np.isnan(cells), np.column_stack(guesses), cells)
    return codec.consistent(cells, np.isnan(given), None, codec.limits)
