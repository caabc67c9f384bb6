"""The imputer as a graph, where its fills need no random draws."""

from collections.abc import Sequence

import numpy as np

from .._backend import Array
from .._data.codecs import Mixed
from .._data.containers.fields import Field
from .._data.tables.base import UNKNOWN, Column
from .._data.tables.categories import Categories, Identifiers
from .._data.tables.numbers import SURE, Numbers
from .._estimators.common.transformer import model_of
from .._estimators.density.imputer import RBMImputer
from .._evaluation.conditionals import MAX_LISTED_BITS
from .._machines.autoregressive import Autoregressive
from .._machines.undirected import Undirected
from ._chains import Chain, is_own
from ._coding import are_refused, encode
from ._fields import names_of_text, needs_text, numbers_of_text, numeric_values
from ._graph import (
    DOUBLE,
    TINY,
    Tensor,
    apply,
    hstack,
    is_nan,
    look_up,
    on_any_rows,
    padded,
    repeat,
    row_by_row,
    softmax,
    where,
)
from ._inputs import Inputs
from ._likelihoods import all_states, log_numerator
from ._relations import consistent
from ._tables import BEYOND, by_part, states_of

# The kinds of columns whose values are not their cells.
SPELLED = "category", "identifier"


def fills_by_column(imputer: RBMImputer) -> bool:
    """Say whether each column is an output, since one type could not hold them all."""
    codec = model_of(imputer.estimator_).codec
    return isinstance(codec, Mixed) and any(map(needs_text, codec.fields))


def kept_columns(imputer: RBMImputer) -> list[int]:
    if imputer.indicator_ is not None:
        raise NotImplementedError("there is no graph for add_indicator=True")
    is_kept = (imputer.n_observed_ > 0) | imputer.keep_empty_features
    return [place for place, each in enumerate(is_kept) if each]


def imputed(imputer: RBMImputer, inputs: Inputs) -> list[Tensor]:
    """Fill the kept columns, as one tensor or as one for each."""
    model, is_empty = model_of(imputer.estimator_), imputer.n_observed_ == 0
    codec = model.codec
    if imputer.sample_posterior:
        raise NotImplementedError("with sample_posterior=True it draws at random")
    for field in codec.fields if isinstance(codec, Mixed) else ():
        if field.words:
            raise NotImplementedError(
                f"column {field.name!r} has words such as {field.words[0]!r} among its "
                "numbers, which an output of numbers cannot give back"
            )

    def fill(X: Tensor) -> Tensor:
        method = _by_network if isinstance(model, Autoregressive) else _by_listing
        values = where(is_empty, 0.0, method(model, where(is_empty, np.nan, X)))
        filled = where(is_nan(X), values, X)
        return where(are_refused(codec, X, allow_missing=True), np.nan, filled)

    cells = inputs.cells(codec)
    filled, kept = on_any_rows(fill, cells, len(is_empty)), kept_columns(imputer)
    if not isinstance(codec, Mixed):
        return [filled.take(kept)]
    by_column, columns = fills_by_column(imputer), []
    for place in kept:
        column, (given, dtype) = filled.take([place]), inputs.column(place)
        kind, is_text = codec.fields[place].kind, dtype.kind == "O"
        # A word such as "NA" has no cell either, but is never overwritten.
        is_open = is_nan(cells.take([place]))
        is_word = is_open & (~is_nan(names_of_text(given)) if is_text else False)
        if is_text and not by_column and kind in SPELLED:
            given, is_text = numbers_of_text(Field(place), given), False
        if kind not in SPELLED:
            columns.append(where(is_word, np.nan, column))
        elif dtype.kind in "iub" or not codec.fields[place].categories:  # No fills.
            columns.append(given if by_column else given.cast(DOUBLE))
        else:  # A given value stays, even if it is new.
            is_filled = is_open & ~is_word & ~is_nan(column)
            fills = _spelled(codec, place, where(is_filled, column, 0.0), is_text)
            given = given if is_text else given.cast(DOUBLE)
            columns.append(where(is_filled, fills, given))
    return columns if by_column else [hstack(columns)]


def _spelled(codec: Mixed, place: int, cells: Tensor, is_text: bool) -> Tensor:
    """Get the values of a column of categories."""
    field = codec.fields[place]
    values = field.categories if is_text else numeric_values(field)
    table = (
        np.array(list(map(str, values)), object) if is_text else np.array(values, float)
    )
    return look_up(table, cells)


def _by_listing(rbm: Undirected, given: Tensor) -> Tensor:
    """As in `fill_missing`, for an RBM whose rows can all be listed."""
    codec, n_features = rbm.codec, len(rbm.codec.spans)
    if codec.reads_tables or codec.units.bits(n_features) > MAX_LISTED_BITS:
        raise NotImplementedError(
            "it fills from chains of random draws, unless its estimator is an "
            f"AutoregressiveRBM, or a BernoulliRBM of at most {MAX_LISTED_BITS} columns"
        )

    def mean_of_fills(row: Tensor) -> Tensor:
        # Each fill of the row's missing values comes up equally often.
        whole = where(is_nan(row), all_states(n_features), row)
        return (softmax(log_numerator(rbm, whole).reshape(1, -1)) @ whole).reshape(-1)

    means = row_by_row(
        mean_of_fills, where(is_nan(given), np.nan, encode(codec, given))
    )
    means = where((~is_nan(given)).any(), means, rbm.state.offsets[0])
    values: Tensor = means * codec.spans + codec.input_range[0]
    return values


def _by_network(model: Autoregressive, given: Tensor) -> Tensor:
    """As in `fill_missing`: one pass, and then a guess for each column."""
    codec, chain = model.codec, Chain(model)
    for field in codec.fields:
        if field.kind == "date":
            raise NotImplementedError(
                f"column {field.name!r} holds dates, which a graph does not fill. "
                "Convert it to numbers before fitting"
            )

    def step(group: Tensor, inputs: Tensor, guesses: Tensor) -> list[Tensor]:
        chances = chain.of_values(chain.scores(inputs, group), group)
        guess = _guess(codec.parts, chances, group)
        return [inputs, where(is_own(group, len(codec.parts)), guess, guesses)]

    # An identifier, like a column that has had no value, keeps its one state.
    varies = [x.n_used > 0 and not isinstance(x, Identifiers) for x in codec.parts]
    cells = by_part(codec, given)
    states = where(is_nan(cells) & varies, float(UNKNOWN), states_of(codec, cells))
    guesses = repeat(len(codec.parts), step, chain.inputs(states), 0 * states)[-1]
    return consistent(codec, where(is_nan(cells), guesses, cells), is_nan(given))


def _guess(parts: Sequence[Column], chances: Tensor, group: Tensor) -> Tensor:
    """As `Column.guess`. A category is like a number whose likeliest bin is sure."""

    def own(rows: Sequence[Array], filler: float) -> Tensor:
        return look_up(padded(rows, filler), group)

    by_state, by_piece, grains = zip(*map(_terms_of_guess, parts), strict=True)
    width = max(len(each.shares) for each in parts)
    tables = [np.pad(x, [(0, 0), (0, width - x.shape[1])]) for x in by_state]
    factors, values, least, is_usual, centres = (
        own(each, 0) for each in zip(*tables, strict=True)
    )
    borders, lows, highs = (own(each, np.nan) for each in zip(*by_piece, strict=True))
    factor, power = (look_up(np.array(x), group) for x in zip(*grains, strict=True))

    usual, best = chances * is_usual, (chances * factors).argmax()
    means = (usual * centres).sum() / usual.sum().at_least(TINY)
    is_sure = apply("GatherElements", chances, best, axis=1) > look_up(least, best)
    means = where(is_sure, look_up(values, best), means)
    pieces = (means > borders).cast(DOUBLE).sum()
    rounded = (means / (factor / power)).round() * factor / power
    found = where(factor > 0, rounded, means)
    return found.clip(look_up(lows, pieces), look_up(highs, pieces))


def _terms_of_guess(part: Column) -> tuple[Array, Array, tuple[float, float]]:
    """Tabulate a column by state and by piece, and get its grain.

    A state has a factor for its chance, a value, the chance above which that value is
    guessed, and a weight and a centre for the mean. A piece has an upper border, and
    its least and greatest value.
    """
    ones = np.ones(part.n_used)
    if isinstance(part, Numbers):
        (spikes, is_far), pieces = part.lone_spikes, np.arange(len(part.masses))
        least = np.where(np.isnan(spikes), np.inf, np.where(is_far, 0.5, SURE))
        bounds = [
            part.inside(np.full(len(pieces), x), pieces) for x in (-BEYOND, BEYOND)
        ]
        by_piece = np.array([np.append(part.borders, np.nan), *bounds])
        return (
            np.array([ones, spikes, least, ~is_far, part.centres]),
            by_piece,
            part.grain,
        )
    factors = ones.copy()
    if isinstance(part, Categories) and part.n_own < part.n_used:
        factors[-1] = part.masses[part.n_own] / part.masses[part.n_own :].sum()
        factors[len(part.levels) :] = 0
    values = part.guess(np.eye(part.n_used)) if part.n_used else ones
    by_state = np.array([factors, values, -ones, 0 * ones, 0 * ones])
    return by_state, np.array([[np.nan], [-np.inf], [np.inf]]), (0.0, 1.0)
