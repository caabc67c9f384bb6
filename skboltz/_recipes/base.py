"""What all recipes share: checked options, and the coding of the rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from .._backend import Array
from .._data.codecs import Codec, Use
from .._data.codecs.choice import choose_visible
from .._data.rows import float_type
from .._data.storage import Matrix
from .._machines.base import Model
from .._machines.streams import Seed
from .._training.loop.journal import Journal
from .._training.options import Options
from .._training.stages import Job, Stage
from .._training.stages.base import streams_for
from .memory import check_memory

START_ANEW = "Call fit with warm_start=False to start a new model."


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """The checked options of one kind of model."""

    # Each hidden layer's size and options.
    sizes: list[int]
    layers: list[Options]
    # None is "auto".
    codec: type[Codec] | None
    codec_options: dict[str, Any] = field(default_factory=dict)
    random_state: Seed = None
    # The options that gave the sizes, as the user wrote them.
    size_options: dict[str, object]

    @abstractmethod
    def stages(self, job: Any, before: Any) -> list[Stage]:
        """List the stages that train a new model, or go on from the one ``before``."""

    def job(
        self,
        before: Model | None,
        X: Matrix,
        weight: Array | None,
        journal: Journal,
        streaming: bool = False,
        *,
        allow_missing: bool = False,
        chosen: bool = False,
    ) -> Job:
        """Refuse what cannot be trained, and code the table; see `Use`."""
        self.check_memory(X.shape[1])
        streams = streams_for(before, self.random_state)
        use = Use(True, allow_missing, streaming, chosen or not self.codec)
        if before is not None:
            self.check_kept(before)
            codec, rows = before.codec.extend(X, weight, use)
            return Job(rows, codec, before.dtype, journal, streaming, *streams)
        kind = self.kind_for(X, weight, allow_missing)
        codec, rows = kind.learn(X, weight, use, **self.codec_options)
        self.check_memory(rows.n_features)
        return Job(rows, codec, float_type(X), journal, streaming, *streams)

    def kind_for(
        self, X: Matrix, weight: Array | None, allow_missing: bool = False
    ) -> type[Codec]:
        return self.codec or choose_visible(X, weight, allow_missing=allow_missing)

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        check_memory([n_features, *self.sizes], self.layers[0], n_models)
        # The first layer's options also train the whole; the others only their own.
        for pair, options in zip(pairwise(self.sizes), self.layers[1:], strict=False):
            check_memory(pair, options)

    def check_kept(self, model: Model) -> None:
        """Refuse to go on training a model whose layers' options have changed."""
        if not self._fits(model.hidden_sizes):
            now = (f"{name} is now {x!r}" for name, x in self.size_options.items())
            raise ValueError(
                f"{' and '.join(now)}, but the model was trained with "
                f"{', '.join(map(str, model.hidden_sizes))} hidden units. {START_ANEW}"
            )
        if self.codec not in (None, type(model.codec)):
            raise ValueError(
                f"visible has changed since the model was trained. {START_ANEW}"
            )

    def _fits(self, trained_sizes: list[int]) -> bool:
        return self.sizes == trained_sizes
