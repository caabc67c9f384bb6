"""The stages of deep models: each RBM on the means of the one below, and then all."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..._data.codecs import UnitInterval
from ..._machines.belief import Belief, encoded
from ..._machines.state import Progress
from ..._machines.streams import draw_seed
from ..._machines.undirected import Undirected
from ..learners.up_down import Untied
from ..options import Options
from ..starts import initial_state, joined_state, mirrored_state, with_idle_layer
from ..untying import train_up_down
from .base import Job, Stage, run_as_part, streams_for
from .on_rows import Start, Train, trained


@dataclass(frozen=True, kw_only=True)
class Pretrain(Stage):
    """Put an RBM on the stack, or go on with the one that is there."""

    layer: int
    size: int
    # Whether the stack is then the whole model, which callbacks may look at.
    is_last: bool = False
    # Whether it starts as the RBM below, upside down.
    mirrors: bool = False
    # What the input of its visible and of its hidden units is multiplied by.
    gains: tuple[float, float] = (1.0, 1.0)

    def run(self, stack: Belief | None, job: Job) -> Belief:
        rbms, seeds = (stack.rbms, stack.seeds) if stack else ([], [])
        below, above = rbms[: self.layer], rbms[self.layer + 1 :]
        before = rbms[self.layer] if self.layer < len(rbms) else None
        # A layer that a warm start adds gets the seed that a new fit would give it.
        rng = copy.deepcopy(job.rng)
        seed = [draw_seed(rng) for _ in range(self.layer + 1)][-1]
        seeds = seeds if before else [*seeds, seed]

        def stacked(rbm: Undirected) -> Belief:
            return Belief(rbms=[*below, rbm, *above], seeds=seeds, **job.fields())

        rows = job.rows.few() if job.journal.is_interrupted else job.rows
        for rbm in below:
            rows = encoded(rows, rbm.network, self.options.device)
        codec = UnitInterval.identity(rows.n_features) if below else job.codec
        stream, rng = streams_for(before, seed)
        part = replace(job, rows=rows, codec=codec, stream=stream, rng=rng)
        start: Start = partial(initial_state, gains=self.gains)
        if below and self.mirrors:
            start = partial(mirrored_state, below[-1].state)
        stage = Train(options=self.options, size=self.size, start=start)
        preview = stacked if self.is_last else None
        return stacked(run_as_part([stage], before, part, preview))


@dataclass(frozen=True, kw_only=True)
class Joint(Stage):
    """Train all layers of a DBM. Those that were not pretrained start idle."""

    sizes: Sequence[int]
    # The options of the layers over the first, for their decay and sparsity.
    upper: Sequence[Options]
    name: str = "joint"

    def run(self, before: Belief | Undirected, job: Job) -> Undirected:
        if isinstance(before, Undirected):
            state = before.state.having_seen(job.rows, add=job.streaming)
        else:
            state = joined_state([rbm.state for rbm in before.rbms], draw_seed(job.rng))
            for size in self.sizes[len(before.rbms) :]:
                state = with_idle_layer(state, size, job.rng)
        return trained(state, [self.options, *self.upper], job)


@dataclass(frozen=True, kw_only=True)
class UpDown(Stage):
    """Tune all layers of a DBN by wake-sleep, with untied weights under the top RBM."""

    name: str = "up-down"

    def run(self, dbn: Belief, job: Job) -> Belief:
        *lower, top = dbn.rbms

        def model(tuned: Progress[Untied]) -> Belief:
            return replace(
                dbn,
                rbms=[*lower, replace(top, state=tuned.network.top, cache={})],
                recognition=tuned.network.up,
                generative=tuned.network.down,
                n_up_down_epochs=tuned.n_epochs,
            )

        offsets = [rbm.state.offsets[0] for rbm in dbn.rbms]
        tuned = train_up_down(
            Untied(dbn.up[:-1], dbn.down[:-1], top.state, offsets),
            job.rows,
            self.options,
            job.journal.for_stage(None, model),
            n_epochs=dbn.n_up_down_epochs,
            streaming=job.streaming,
        )
        return model(tuned)
