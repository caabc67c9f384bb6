"""What a stage is, and the one runner of stages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, TypedDict

import numpy as np

from ..._data.codecs import Codec
from ..._data.rows import Rows
from ..._machines.base import Figures, Trained
from ..._machines.streams import Seed, new_streams
from ..._messages import warn
from ..loop.journal import Assemble, Journal, Listener
from ..options import Options


class ModelFields(TypedDict):
    codec: Any  # Each kind of model narrows it.
    dtype: type[np.floating]
    history: list[Figures]
    stream: np.random.RandomState
    learning_rate: float | None
    batch_size: int | None


@dataclass(frozen=True)
class Job:
    """Coded rows to train on. ``streaming`` says that they are one chunk of many."""

    rows: Rows
    codec: Codec
    dtype: type[np.floating]
    journal: Journal
    streaming: bool
    # The model's stream for sampling, and the one that seeds new layers.
    stream: np.random.RandomState
    rng: np.random.Generator

    def fields(self, options: Options | None = None) -> ModelFields:
        """Get what any `Model` that comes of this job has."""
        return {
            "codec": self.codec,
            "dtype": self.dtype,
            "history": self.journal.history,
            "stream": self.stream,
            "learning_rate": options.learning_rate if options else None,
            "batch_size": options.batch_size if options else None,
        }


def streams_for(
    before: Trained | None, random_state: Seed
) -> tuple[np.random.RandomState, np.random.Generator]:
    """Get a job's ``stream`` and ``rng``. A model that goes on keeps its stream."""
    stream, rng = new_streams(random_state)
    return before.stream if before else stream, rng


@dataclass(frozen=True, kw_only=True)
class Stage(ABC):
    """One run of training, with no "auto" left in it."""

    options: Options
    # What histories and progress call it, unless it is all of a fit.
    name: str | None = None

    # Whether it only improves a whole model, and so can be left out.
    is_optional: ClassVar[bool] = False

    @abstractmethod
    def run(self, before: Any, job: Any) -> Trained:
        """Train on from the model so far, if there is one. It is not changed."""

    def shown(self) -> Figures:
        return {"stage": self.name or "training", **self.options.shown()}


def run(stages: Sequence[Stage], before: Trained | None, job: Job) -> Any:
    """Run the stages in turn, each under its name in the journal.

    After Ctrl-C the named ones still run but skip their epochs, so that the work so
    far comes out as a whole model. Optional ones follow only training that has ended
    by itself.
    """
    shown = [stage.shown() for stage in stages]
    if any(x.options.momentum and x.options.optimizer == "adam" for x in stages):
        warn("momentum has no effect with Adam. Set optimizer='sgd' to use it.")

    def whole(model: Trained) -> Trained:
        history = job.journal.history
        return replace(model, codec=job.codec, history=history, stages=shown)

    model, is_stopped = before, False
    for stage in stages:
        if stage.is_optional and (is_stopped or job.journal.is_interrupted):
            continue
        journal = job.journal.for_stage(stage.name, whole)
        step = partial(stage.run, model, replace(job, journal=journal))
        model = journal.run_to_completion(step) if stage.name else step()
        is_stopped = journal.is_stopped
    assert model is not None
    return whole(model)


def run_as_part(
    stages: Sequence[Stage],
    before: Trained | None,
    job: Job,
    assemble: Assemble = None,
    listeners: Sequence[Listener] = (),
) -> Any:
    """Train a model with a history of its own, inside the fit that has the journal."""
    history = before.history if before else None
    journal = Journal(history, listeners, job.journal, None, assemble)
    return run(stages, before, replace(job, journal=journal))
