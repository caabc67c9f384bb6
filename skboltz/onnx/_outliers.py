"""The outlier detector as a graph."""

from functools import partial
from typing import cast

import numpy as np

from .._data.folds import fold_keys
from .._data.rows import Rows
from .._machines.autoregressive import Autoregressive
from .._machines.density import EnergyBased
from .._machines.outliers.detector import Detector, Fold
from .._machines.outliers.surprise import ByConditionals, conditional_terms
from ._chains import Chain
from ._coding import unless_refused
from ._inputs import cells_of
from ._likelihoods import log_numerator
from ._loops import on_any_rows, places_of, with_rows
from ._tables import by_part, looked_up, states_of
from ._tensors import Value, indexable, padded


def outlier_scores(detector: Detector, inputs: list[Value]) -> Value:
    """As `score_samples`. Each fold's model gets only its own rows."""
    coding, keys = detector.coding, fold_keys(detector.coding)
    states = states_of(coding, by_part(coding, cells_of(coding, inputs)))
    hashes = looked_up(keys, states % np.array(list(map(len, keys)))).sum(axis=1)
    terms = 0.0 * states[:, [0] * len(detector.blend.slopes)]
    for number, fold in enumerate(detector.folds):
        picks = places_of(hashes % len(detector.folds) == number)
        cells = cells_of(fold.model.codec, inputs)[picks]
        terms = with_rows(terms, picks, on_any_rows(partial(_terms, fold), cells))
    return detector.blend.scores(terms)


def _terms(fold: Fold, X: Value) -> Value:
    model, codec = fold.model, fold.model.codec
    if isinstance(model, Autoregressive):
        found = _InLoops(model, *fold.statistics).terms(X)
    elif codec.reads_tables:
        raise NotImplementedError(
            "on a table, its estimator must be an AutoregressiveRBM, as the default is"
        )
    else:
        numerator = log_numerator(cast(EnergyBased, model), X)[:, None]
        found = (codec.log_volumes(Rows(None, 0)) - numerator) * np.eye(1, 4)
    return unless_refused(codec, X, found - fold.centre * np.eye(1, 4))


class _InLoops(ByConditionals):
    """The networks and the states would take many nodes for each group."""

    _chain: Value

    def __init__(self, model: Autoregressive, *statistics: Value) -> None:
        super().__init__(model, *statistics)
        self._columns, self._chain = indexable(self._columns), Chain(model)

    def _states(self, values: list[Value]) -> Value:
        return states_of(self._model.codec, np.column_stack(values))

    def _conditionals(self, states: Value, trusted: Value) -> Value:
        tables = padded(self._tables, 0)
        return self._chain.for_each_group(
            lambda x, logs: conditional_terms(logs, states[:, x], tables[x]), trusted
        ).T
