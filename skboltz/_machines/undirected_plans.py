"""How RBMs, unrestricted machines and DBMs are trained."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from .._data.ordering import is_grey
from .._data.rows import Rows
from .._training.defaults import resolve, resolve_joint
from .._training.generative import train
from .._training.options import Options
from .._training.pretraining import pretrain_dbm
from .._training.starts import initial_coupled_state, initial_state, with_idle_layer
from .memory import check_memory
from .plan import Job, Plan
from .state import State
from .streams import draw_seed
from .undirected import Undirected


@dataclass(frozen=True, kw_only=True)
class UndirectedPlan(Plan):
    """As it is, it trains an RBM."""

    # A model that has this one as a part may say how it starts and ends: from rows,
    # a size and a seed, and by fields of `Options`.
    start: Callable[[Rows, int, int], State] = initial_state
    finishing: dict[str, Any] = field(default_factory=dict)

    # The main training has a name if it follows another, which Ctrl-C must not lose.
    stage: ClassVar[str | None] = None

    def train(self, before: Undirected | None, job: Job) -> Undirected:
        stream, rng = self._streams(before)
        if before is None:
            state = self._new_state(job, rng)
        else:
            state = before.state.having_seen(job.rows, add=job.streaming)
        first, *_ = layers = self._resolved(state, job)

        def model(state: State) -> Undirected:
            n_steps, fields = first.n_mean_field_steps, job.fields(stream, first)
            return Undirected(state=state, n_mean_field=n_steps, **fields)

        stage = job.journal.for_stage(self.stage, model)
        run = partial(train, state, job.rows, layers, stage, streaming=job.streaming)
        return model(job.journal.see_through(run) if self.stage else run())

    def _new_state(self, job: Job, rng: np.random.Generator) -> State:
        return self.start(job.rows, self.sizes[0], draw_seed(rng))

    def _resolved(self, state: State, job: Job) -> list[Options]:
        options = resolve(self.layers[0], state, job.streaming, job.rows.observed_share)
        return [replace(options, **self.finishing)]


@dataclass(frozen=True, kw_only=True)
class CoupledPlan(UndirectedPlan):
    start: Callable[[Rows, int, int], State] = initial_coupled_state

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        sizes = [n_features, *self.sizes]
        check_memory(sizes, self.layers[0], n_models, sum(sizes) ** 2)


@dataclass(frozen=True, kw_only=True)
class DeepPlan(UndirectedPlan):
    starts_as_rbm: bool
    joint_rate: float | str
    n_joint_iter: int | str

    stage = "joint"

    def _new_state(self, job: Job, rng: np.random.Generator) -> State:
        depth = 1 if self.starts_as_rbm else len(self.sizes)
        sizes, layers = self.sizes[:depth], self._stacked_on(job.rows)[:depth]
        state = pretrain_dbm(
            job.rows, sizes, layers, rng, job.journal, streaming=job.streaming
        )
        for size in self.sizes[depth:]:
            state = with_idle_layer(state, size, rng)
        return state

    def _resolved(self, state: State, job: Job) -> list[Options]:
        rate, n_iter = self.joint_rate, self.n_joint_iter
        layers, grey = self._stacked_on(job.rows), is_grey(job.rows)
        return resolve_joint(layers, rate, n_iter, state, job.streaming, grey)
