"""The Bayes classifier's own densities, which are trained to be compared.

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

from ..._backend import Array
from ..._data.ordering import is_grey
from ..._data.rows import Rows
from ..._machines.plan import Job
from ..._machines.state import State
from ..._training.loop.journal import Journal
from ..._training.starts import initial_state
from ..common.transformer import plan_of
from .densities import BoltzmannDensities

_N_TEMPERATURES, _MAX_BATCH, _MIN_UPDATES, _MAX_EPOCHS = 5, 32, 800, 100
_RATE, _DECAY = 1.5, 3.0
# A model travels (rate times updates) by its rows over the data's variance, times a
# factor that grows with them. A tiny class counts some more, to get away at all.
_EXTRA_ROWS, _ROWS_PER_FACTOR, _MAX_FACTOR = 10, 1000, 10
_MIN_COMMON_TRAVEL = 150
# Interactions are less sure than means, so each class gives up a part of them.
_KEPT_SHARE = 0.7
# Tables travel farther, but less so as pairs of columns, which agree by chance, abound.
_TABLE_FACTOR, _FEW_COLUMNS, _TABLE_KEPT_SHARE = 12, 16, 0.8


class DefaultDensities(BoltzmannDensities):
    """Grey rows, such as pixels, get the RBM's own defaults, which suit them better."""

    _common: State | None = None

    @cached_property
    def _is_grey(self) -> bool:
        return is_grey(self._coding.rows)

    def prepare(self, density: Any, members: Array, journal: Journal) -> None:
        """Train the model that all classes start from."""
        if not self._is_grey:
            job = self._job(None, members, journal, False)
            common = _tailored(density, job.rows, 1, _MIN_COMMON_TRAVEL)
            common.set_params(l2_decay=_DECAY / len(job.rows))
            self._common = _plan(common, None).train_as_part(None, job).state

    def _planned(self, density: Any, job: Job) -> tuple[Any, Any]:
        if self._is_grey:
            return super()._planned(density, job)
        if job.streaming:
            density = copy.copy(density).set_params(**_CHUNK_OPTIONS)
            return density, _plan(density, self._common)
        is_table = job.codec.reads_tables
        factor = _TABLE_FACTOR * min(_FEW_COLUMNS / len(job.codec.spans), 1) ** 2
        density = _tailored(density, job.rows, max(factor * is_table, 1))
        kept_share = _TABLE_KEPT_SHARE if is_table else _KEPT_SHARE
        return density, _plan(density, self._common, kept_share=kept_share)


_CHUNK_OPTIONS = {
    "learning_rate": "auto",
    "batch_size": "auto",
    "algorithm": "pt",
    "n_temperatures": _N_TEMPERATURES,
}


def _plan(density: Any, common: State | None, **finishing: Any) -> Any:
    finishing["warns_of_collapse"] = False
    return replace(plan_of(density), start=partial(_start, common), finishing=finishing)


def _start(common: State | None, rows: Rows, n_hidden: int, seed: int) -> State:
    if common is None:
        return initial_state(rows, n_hidden, seed, large_weights=False)
    state = replace(common, seed=seed, n_epochs=0, n_updates=0)
    return state.having_seen(rows, add=False)


def _tailored(model: Any, rows: Rows, factor: float, least_travel: float = 0) -> Any:
    """Copy a model, with the options that suit these rows."""
    n_rows, units = len(rows), rows.units
    rates = units.smoothed(rows.column_means(), n_rows)
    variance = max(float(units.column_variances(rates).sum()), 1)
    factor *= min(max(n_rows / _ROWS_PER_FACTOR, 1), _MAX_FACTOR)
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
