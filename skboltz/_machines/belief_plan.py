"""How a deep belief network is trained: layer by layer, and perhaps by up-down."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

from .._data.codecs import UnitInterval
from .._data.ordering import is_grey
from .._data.rows import Rows
from .._training.defaults import is_pretrained, resolve_up_down
from .._training.learners.up_down import Untied
from .._training.pretraining import train_layers
from .._training.starts import mirrored_state
from .._training.untying import train_up_down
from .belief import Belief
from .plan import START_ANEW, Job, Plan
from .state import Progress
from .streams import draw_seed
from .undirected import Undirected
from .undirected_plans import UndirectedPlan


@dataclass(frozen=True, kw_only=True)
class BeliefPlan(Plan):
    starts_as_rbm: bool
    unties: bool
    joint_rate: float | str
    n_joint_iter: int | str

    def train(self, before: Belief | None, job: Job) -> Belief:
        if before is None or not before.recognition:
            model = self._pretrain(before, job)
        elif self.unties:
            model = replace(before, **job.fields(before.stream))
        else:
            raise ValueError(
                f"The model was tuned by up-down, but fine_tune is None. {START_ANEW}"
            )
        is_ready = model.recognition or is_pretrained(model.rbms[-1].state)
        if self.unties and len(self.sizes) > 1 and (is_ready or not job.streaming):
            return self._untie(model, job)
        return model

    def _pretrain(self, before: Belief | None, job: Job) -> Belief:
        self._check_mirrors(job)
        (stream, rng), grey = self._streams(before), is_grey(job.rows)
        seeds = before.seeds if before else [draw_seed(rng) for _ in self.sizes]

        def model(rbms: list[Undirected]) -> Belief:
            return Belief(rbms=rbms, seeds=seeds, **job.fields(stream))

        def train_layer(below: Sequence[Undirected], rows: Rows, stage: str) -> Any:
            index, is_top = len(below), len(below) == len(self.sizes) - 1
            plan = UndirectedPlan(
                sizes=[self.sizes[index]],
                layers=[replace(self._stacked_on(job.rows)[index], is_grey=grey)],
                codec=None,
                random_state=seeds[index],
                # Rows are drawn from the top RBM, or given some values, the first.
                finishing={"balances": False} if below and not is_top else {},
            )
            if below and self.starts_as_rbm:
                plan = replace(plan, start=partial(mirrored_state, below[-1].state))
            codec = UnitInterval.identity(rows.n_features) if below else job.codec
            journal = job.journal.for_stage(stage, model if is_top else None)
            part = replace(job, rows=rows, codec=codec, journal=journal)
            start = before and before.rbms[index]
            return plan.train_as_part(start, part, lambda rbm: [*below, rbm])

        network_of = attrgetter("network")
        return model(
            train_layers(job.rows, self.layers, job.journal, train_layer, network_of)
        )

    def _untie(self, dbn: Belief, job: Job) -> Belief:
        *lower, top = dbn.rbms
        rate, n_iter, streaming = self.joint_rate, self.n_joint_iter, job.streaming
        options = resolve_up_down(self.layers[-1], rate, n_iter, top.state, streaming)

        def model(tuned: Progress[Untied]) -> Belief:
            return replace(
                dbn,
                rbms=[*lower, replace(top, state=tuned.network.top, cache={})],
                recognition=tuned.network.up,
                generative=tuned.network.down,
                n_up_down_epochs=tuned.n_epochs,
            )

        offsets = [rbm.state.offsets[0] for rbm in dbn.rbms]
        tune = partial(
            train_up_down,
            Untied(dbn.up[:-1], dbn.down[:-1], top.state, offsets),
            job.rows,
            options,
            job.journal.for_stage("up-down", model),
            n_epochs=dbn.n_up_down_epochs,
            streaming=streaming,
        )
        return model(job.journal.see_through(tune))

    def _check_mirrors(self, job: Job) -> None:
        if not self.starts_as_rbm:
            return
        if not job.rows.units.can_be_hidden:
            kind = job.codec.name.capitalize()
            raise ValueError(f"init='rbm' cannot mirror {kind} visible units.")
        sizes = [job.rows.n_features, *self.sizes]
        if any(low > high for low, high in zip(sizes, sizes[2:], strict=False)):
            raise ValueError(
                "init='rbm' needs each layer to be as large as the one two below it, "
                f"but the sizes from the input up are {sizes}."
            )
