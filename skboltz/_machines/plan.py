"""Checked options, and the work that they are given."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._backend import Array
from .._data.codecs import Codec, Mixed
from .._data.codecs.choice import fitting_codec, needs_mixed_units
from .._data.rows import Rows, float_type
from .._training.loop.journal import Assemble, Journal, Listener
from .._training.options import Options
from .base import Model
from .memory import check_memory
from .streams import new_streams

START_ANEW = "Call fit with warm_start=False to start a new model."


@dataclass(frozen=True)
class Job:
    """Coded rows to train on. ``streaming`` says that they are one chunk of many."""

    rows: Rows
    codec: Codec
    dtype: type[np.floating]
    journal: Journal
    streaming: bool = False

    def fields(self, stream: Any, options: Options | None = None) -> dict[str, Any]:
        """Get what any `Model` that comes of this job has."""
        return {
            "codec": self.codec,
            "dtype": self.dtype,
            "history": self.journal.history,
            "stream": stream,
            "learning_rate": options and options.learning_rate,
            "batch_size": options and options.batch_size,
        }


@dataclass(frozen=True, kw_only=True)
class Plan(ABC):
    """How to train one family of models."""

    # Each hidden layer's size and options.
    sizes: list[int]
    layers: list[Options]
    # None leaves it to the data.
    codec: type[Codec] | None
    random_state: Any
    # Whether `codec` gives way to mixed units on a table that it cannot take.
    yields_to_tables: bool = False
    codec_options: dict[str, Any] = field(default_factory=dict)
    # They hear of it when it trains as a part of another model.
    listeners: Sequence[Listener] = ()
    # The name and value of the option that gave the sizes.
    size_option: tuple[str, Any] = ("", None)

    @abstractmethod
    def train(self, before: Any, job: Job) -> Any:
        """Train a new model, or one that goes on from the model ``before``."""

    def train_as_part(self, before: Any, job: Job, assemble: Assemble = None) -> Any:
        """Train with a history of its own, inside the fit that has the journal."""
        history = before and before.history
        journal = Journal(history, self.listeners, job.journal, None, assemble)
        return self.train(before, replace(job, journal=journal))

    def job(
        self,
        before: Model | None,
        X: Any,
        weight: Array | None,
        journal: Journal,
        streaming: bool = False,
        *,
        gaps: bool = False,
        chosen: bool = False,
    ) -> Job:
        """Refuse what cannot be trained, and code the table; see `Codec.learn`."""
        self.check_memory(X.shape[1])
        if before is not None:
            self.check_kept(before)
            codec, rows = before.codec.extend(X, weight, gaps=gaps, streaming=streaming)
            return Job(rows, codec, before.dtype, journal, streaming)
        kind = self.kind_for(X, gaps)
        how = {"gaps": gaps, "chosen": chosen or not self.codec, "streaming": streaming}
        codec, rows = kind.learn(X, weight, **how, **self.codec_options)
        self.check_memory(rows.n_features)
        return Job(rows, codec, float_type(X), journal, streaming)

    def kind_for(self, X: Any, gaps: bool = False) -> type[Codec]:
        if self.yields_to_tables and needs_mixed_units(X, gaps):
            return Mixed
        return self.codec or fitting_codec(X, predicts=True, gaps=gaps)

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        check_memory([n_features, *self.sizes], self.layers[0], n_models)
        # The first layer's options also train the whole; the others only their own.
        for pair, options in zip(pairwise(self.sizes), self.layers[1:], strict=True):
            check_memory(pair, options)

    def check_kept(self, model: Model) -> None:
        """Refuse to go on training a model whose layers' options have changed."""
        if self.sizes != model.hidden_sizes:
            name, value = self.size_option
            raise ValueError(
                f"{name} is now {value!r}, but the model was trained with "
                f"{', '.join(map(str, model.hidden_sizes))} hidden units. {START_ANEW}"
            )
        has_yielded = self.yields_to_tables and model.codec.reads_tables
        if self.codec not in (None, type(model.codec)) and not has_yielded:
            raise ValueError(
                f"visible has changed since the model was trained. {START_ANEW}"
            )

    def _stacked_on(self, rows: Rows) -> list[Options]:
        """Get the options of a deep model's layers, for these rows."""
        n_values = len(rows) * rows.n_features
        return [replace(each, n_values=n_values) for each in self.layers]

    def _streams(self, before: Model | None) -> tuple[np.random.RandomState, Any]:
        """Get the model's stream, and for a new model the one that starts it."""
        return (before.stream, None) if before else new_streams(self.random_state)
