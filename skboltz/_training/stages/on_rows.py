"""Stages that train one network on the likelihood of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ..._data.rows import Rows
from ..._machines.state import State
from ..._machines.streams import draw_seed
from ..._machines.undirected import Undirected
from ..generative import train
from ..options import Options
from ..starts import initial_state
from .base import Job, Stage

# Makes the first state from the rows, the hidden layer's size and a seed.
Start: TypeAlias = Callable[[Rows, int, int], State]


@dataclass(frozen=True, kw_only=True)
class Train(Stage):
    """Train a machine that has one hidden layer."""

    size: int
    start: Start = initial_state

    def run(self, before: Undirected | None, job: Job) -> Undirected:
        if before is None:
            state = self.start(job.rows, self.size, draw_seed(job.rng))
        else:
            state = before.state.having_seen(job.rows, add=job.streaming)
        return trained(state, [self.options], job)


def trained(state: State, layers: Sequence[Options], job: Job) -> Undirected:
    """Train on the job's rows. The first layer's options are also the whole's."""

    def model(state: State) -> Undirected:
        n_steps, fields = layers[0].n_mean_field_steps, job.fields(layers[0])
        return Undirected(state=state, n_mean_field=n_steps, **fields)

    journal = job.journal.for_stage(None, model)
    return model(train(state, job.rows, layers, journal, streaming=job.streaming))


def small_start(rows: Rows, size: int, seed: int) -> State:
    return initial_state(rows, size, seed, large_weights=False)
