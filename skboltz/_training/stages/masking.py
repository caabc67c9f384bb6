"""The stage that trains an autoregressive model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._backend import compiled_backend
from ..._data.codecs import Mixed
from ..._data.ordering import sample_rows
from ..._data.rows import Rows
from ..._machines.autoregressive import Autoregressive
from ..._machines.state import Progress
from ..._machines.streams import draw_seed
from ..._messages import warn
from ..._model.conditioner import Conditioner
from ..learners.masked import MaskedLikelihood, MaskedUpdate
from ..loop.driver import Driver
from .base import Job, Stage

# Fully centred, an observed column would on average look like a missing one.
_CENTRED_SHARE = 0.8
_N_WATCHED = 256
# Times the first loss; noise and overfitting stay far below it.
_RUINED = 2


@dataclass(frozen=True, kw_only=True)
class TrainMasked(Stage):
    """Train a network to predict any of a row's columns from any others."""

    sizes: Sequence[int]

    def run(self, before: Autoregressive | None, job: Job) -> Autoregressive:
        rows, units = job.rows, cast(Mixed, job.codec).units
        start = before.state if before else _start(rows, self.sizes, draw_seed(job.rng))
        start = replace(
            start,
            n_rows=len(rows) + job.streaming * start.n_rows,
            total_weight=rows.total_weight + job.streaming * start.total_weight,
        )
        rng = np.random.default_rng(start.seed)
        watched = rows.read(sample_rows(rows, rng, min(len(rows), _N_WATCHED)))

        def model(state: Progress[Conditioner]) -> Autoregressive:
            fields = job.fields(self.options)
            if before and len(watched) < min(_N_WATCHED, before.n_rows):
                return replace(before, state=state, **fields)  # It knows better.
            ops, network = compiled_backend(), state.network
            inputs = ops.copy(np.nan_to_num(watched - network.centre))
            layers = network.converted(ops.copy)
            moments = [
                (each.mean(axis=0, keepdims=True), float(each.var(axis=0).sum()))
                for each in layers.perceptron.forward(ops, inputs)[:-1]
            ]
            return Autoregressive(state=state, moments=moments, **fields)

        make_learner = partial(
            MaskedUpdate, state=start, units=units, options=self.options
        )
        journal = job.journal.for_stage(None, model)
        driver = Driver(start, make_learner, rows, self.options, journal, job.streaming)
        driver.stop_early(partial(MaskedLikelihood, driver.learner))
        score = MaskedLikelihood(driver.learner, driver.rows, _N_WATCHED)
        first = -score()
        trained = driver.run(lambda: {"loss": -score()})
        if journal.history and journal.history[-1]["loss"] > _RUINED * (first + 1):
            warn(
                "Training collapsed: the model is far worse than at its start. Try a "
                f"lower learning_rate (now {self.options.learning_rate:g}).",
                ConvergenceWarning,
            )
        return model(trained)


def _start(rows: Rows, sizes: Sequence[int], seed: int) -> Progress[Conditioner]:
    """Start as independent columns, with fields of variance 1 in the hidden layers."""
    rng, units = np.random.default_rng(seed), rows.units
    rates = units.smoothed(rows.column_means()[None], len(rows))
    variance = max(float(units.column_variances(rates).sum()) * rows.observed_share, 1)
    shapes = zip([rows.n_features, *sizes], sizes, strict=False)
    totals = [variance, *(size / 2 for size in sizes)]
    weights = [
        rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(total))
        for shape, total in zip(shapes, totals, strict=False)
    ]
    network = Conditioner(
        [*weights, np.zeros((sizes[-1], rows.n_features), np.float32)],
        [*(np.zeros((1, size)) for size in sizes), units.field_for(rates)],
        _CENTRED_SHARE * rates,
    )
    return Progress(network, seed)
