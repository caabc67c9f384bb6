"""The stage that trains an autoregressive model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from ..._backend import Array, compiled_backend
from ..._data.codecs import Mixed
from ..._data.ordering import read_sample
from ..._data.rows import FEW_ROWS, Rows
from ..._data.tables.coder import Coder
from ..._machines.autoregressive import Autoregressive
from ..._machines.state import Progress
from ..._machines.streams import draw_seed
from ..._model.column_networks import ColumnNetworks
from ..column_start import started
from ..learners.masked import MaskedUpdate, as_examples
from ..loop.collapse import is_ruined, warn_of_collapse
from ..loop.driver import Driver
from .base import Job, Stage
from .fine_tuning import MOST_CODED

# So many rows show which columns are related.
_N_SAMPLED = 2048


@dataclass(frozen=True, kw_only=True)
class TrainMasked(Stage):
    """Train a network for each column, to predict it from any others."""

    sizes: Sequence[int]
    # How many inputs a network reads, and the share of rows that it sees in the order.
    n_inputs: int
    ordered_share: float
    # The most waves by which it reads one number.
    n_waves: int

    def run(self, before: Autoregressive | None, job: Job) -> Autoregressive:
        options, rows = self.options, self._states(job)
        sample = read_sample(rows, _N_SAMPLED, dtype=np.float64).astype(int)
        start = before.state if before else self._start(job, sample)
        start = start.having_counted(rows, add=job.streaming)

        def model(state: Progress[ColumnNetworks]) -> Autoregressive:
            fields = job.fields(options)
            if before and len(sample) < min(FEW_ROWS, before.n_rows):
                return replace(before, state=state, **fields)  # It knows better.
            moments = _moments(state.network, sample)
            return Autoregressive(state=state, moments=moments, **fields)

        width = start.network.edges[-1] + 1 + rows.n_features
        rows = rows.then(partial(_examples, start.network), width)
        make_learner = partial(
            MaskedUpdate, state=start, options=options, ordered_share=self.ordered_share
        )
        journal = job.journal.for_stage(None, model)
        driver = Driver(start, make_learner, rows, options, journal, job.streaming)
        learner = driver.learner
        driver.stop_early(learner.stopping_on)
        is_small = rows.storage.is_at_hand and len(rows) * width <= MOST_CODED
        if is_small and options.n_iter > 1 and not journal.is_interrupted:
            driver.rows = driver.rows.kept()
        loss = learner.loss_on(driver.rows)
        first = loss()
        trained = driver.run(lambda: {"loss": loss()})
        # Where the rows are all alike, the first loss is about 0.
        if journal.history and is_ruined(journal.history[-1]["loss"], first + 1):
            warn_of_collapse("the model is far worse than at its start", options)
        return model(trained)

    def _states(self, job: Job) -> Rows:
        coder, parts = cast(Coder, job.rows.prepare), cast(Mixed, job.codec).parts
        return replace(job.rows, prepare=coder.states, n_features=len(parts))

    def _start(self, job: Job, sample: Array) -> Progress[ColumnNetworks]:
        codec, seed = cast(Mixed, job.codec), draw_seed(job.rng)
        rng = np.random.default_rng(seed)
        shape = self.n_inputs, self.n_waves, self.sizes
        return Progress(started(codec, sample, *shape, rng), seed)


@dataclass(frozen=True, kw_only=True)
class TrainGivenLabel(TrainMasked):
    """Let each network also read the rows' labels; see `ColumnNetworks.with_label`."""

    n_classes: int

    def _states(self, job: Job) -> Rows:
        rows = super()._states(job)
        return Rows(_WithLabels(rows), rows.n_features + 1, weight=rows.weight)

    def _start(self, job: Job, sample: Array) -> Progress[ColumnNetworks]:
        start = super()._start(job, sample[:, :-1])
        return replace(start, network=start.network.with_label(self.n_classes, job.rng))


class _WithLabels:
    """A matrix of some rows' values, and last their labels."""

    dtype = np.dtype(np.float32)

    def __init__(self, rows: Rows) -> None:
        self._rows, self.shape = rows, (rows.table.shape[0], rows.n_features + 1)

    def __getitem__(self, index: Array) -> Array:
        labels = cast(Array, self._rows.labels)[index, None]
        return np.hstack([self._rows.read(index), labels], dtype=self.dtype)


def _examples(networks: ColumnNetworks, states: Array) -> Array:
    return as_examples(networks, states.astype(int))


def _moments(networks: ColumnNetworks, states: Array) -> list[tuple[Array, float]]:
    """Get those of `Autoregressive`."""
    ops, column = compiled_backend(), networks.orders[0, -1]
    inputs = ops.copy(networks.inputs(states)[:, networks.sources[column]])
    layers = networks.member(column).converted(ops.copy).forward(ops, inputs)[:-1]
    return [(x.mean(axis=0, keepdims=True), float(x.var(axis=0).sum())) for x in layers]
