"""The Bayes classifier's own binary densities, which are trained to be compared.

Bayes' rule takes differences of log-densities. So every class starts from one model
of all rows, whose errors then cancel, and moves from it only as far as its own rows
warrant. Tempered chains keep the weights of its modes right on the way. In the end
it is softened towards naive Bayes.
"""

import copy
import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..._backend import Array
from ..._data.rows import Rows
from ..._training.balancing import is_grey
from ..._training.loop.journal import Journal
from ..._training.starts import initial_state
from ..._training.state import State, smoothed_rates, total_variance
from .densities import BoltzmannDensities

_N_TEMPERATURES, _MAX_BATCH, _MIN_UPDATES, _MAX_EPOCHS = 5, 32, 800, 100
_RATE, _DECAY = 1.5, 3.0
# A model travels (rate times updates) by its rows over the data's variance, times a
# factor that grows with them. A tiny class counts some more, to get away at all.
_EXTRA_ROWS, _ROWS_PER_FACTOR, _MAX_FACTOR = 10, 1000, 10
_MIN_COMMON_TRAVEL = 150
# Interactions are less sure than means, so each class gives up a part of them.
_KEPT_SHARE = 0.7


class DefaultDensities(BoltzmannDensities):
    """Grey rows, such as pixels, get the RBM's own defaults, which suit them better."""

    _common: State | None = None

    @cached_property
    def _is_grey(self) -> bool:
        return is_grey(self._rows)

    def prepare(self, model: Any, members: Array, journal: Journal) -> None:
        """Train the model that all classes start from."""
        if self._is_grey:
            return
        rows = self._rows.only(members)
        rows = rows.few() if journal.is_interrupted else rows
        common = _tailored(model, rows, _MIN_COMMON_TRAVEL)
        common.set_params(l2_decay=_DECAY / len(rows))
        how = {"streaming": False, "warns_of_collapse": False}
        start = partial(initial_state, large_weights=False)
        common._train_as_part(
            rows, self.input_range, np.float64, journal, start=start, **how
        )
        self._common = common._state()

    def _train(
        self,
        model: Any,
        rows: Rows,
        input_range: Any,
        journal: Journal,
        streaming: bool,
    ) -> Any:
        if self._is_grey:
            return super()._train(model, rows, input_range, journal, streaming)
        start = partial(_start, self._common)
        how: dict[str, Any] = {"start": start, "warns_of_collapse": False}
        if streaming:
            model = copy.copy(model).set_params(**_CHUNK_OPTIONS)
        else:
            model = _tailored(model, rows)
            how["kept_share"] = _KEPT_SHARE
        return model._train_as_part(
            rows, input_range, np.float64, journal, streaming=streaming, **how
        )


_CHUNK_OPTIONS = {
    "learning_rate": "auto",
    "batch_size": "auto",
    "algorithm": "pt",
    "n_temperatures": _N_TEMPERATURES,
}


def _start(common: State | None, rows: Rows, n_hidden: int, seed: int) -> State:
    if common is None:
        return initial_state(rows, n_hidden, seed, large_weights=False)
    state = replace(common, seed=seed, n_epochs=0, n_updates=0)
    return state.having_seen(rows, add=False)


def _tailored(model: Any, rows: Rows, least_travel: float = 0) -> Any:
    """Copy a model, with the options that suit these rows."""
    n_rows = len(rows)
    variance = max(total_variance(smoothed_rates(rows.column_means(), n_rows)), 1)
    factor = min(max(n_rows / _ROWS_PER_FACTOR, 1), _MAX_FACTOR)
    travel = max(factor * (n_rows + _EXTRA_ROWS) / variance, least_travel)
    # The schedule halves the mean rate.
    highest, size = _RATE / math.sqrt(variance + 16), min(n_rows, _MAX_BATCH)
    n_updates, per_epoch = max(2 * travel / highest, _MIN_UPDATES), n_rows / size
    n_iter = min(math.ceil(n_updates / per_epoch), _MAX_EPOCHS)
    return copy.copy(model).set_params(
        learning_rate=min(highest, 2 * travel / (n_iter * per_epoch)),
        batch_size=_MAX_BATCH,
        n_iter=n_iter,
        schedule="cosine",
        algorithm="pt",
        n_temperatures=_N_TEMPERATURES,
    )
