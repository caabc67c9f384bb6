"""What stands between the user's columns and the visible units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._backend import Array
from ..._model.units import Units
from ..rows import Rows, Weight

# Each kind of codec, by the name that the option `visible` and saved models use.
CODECS: dict[str, type["Codec"]] = {}


@dataclass(frozen=True)
class Codec(ABC):
    """Its fields are plain arrays, so that any format can save them."""

    # Each column's values for 0 and for 1, in two rows.
    input_range: Array
    # A mask of the columns that have had only NaN so far, if there are any.
    unseen: Array | None = None

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        CODECS.setdefault(cls.name, cls)

    @property
    @abstractmethod
    def units(self) -> Units:
        """The visible units that it calls for, before any training."""

    @classmethod
    @abstractmethod
    def learn(
        cls, X: Any, weight: Weight, *, gaps: bool = False, chosen: bool = False
    ) -> tuple[Self, Rows]:
        """Find the codec for training data, and return it with the coded rows.

        ``chosen`` says that an estimator picked this kind, so it is no news to a user.
        """

    @abstractmethod
    def encode(
        self, X: Any, weight: Weight = None, gaps: bool = False, training: bool = False
    ) -> Rows:
        """Check and code later data. NaN is refused unless it may have ``gaps``."""

    def extend(
        self, X: Any, weight: Weight, *, gaps: bool, streaming: bool
    ) -> tuple[Self, Rows]:
        """Take in more training data; return the codec for it and the coded rows."""
        return self, self.encode(X, weight, gaps=gaps, training=True)

    @classmethod
    def identity(cls, n_features: int) -> Self:
        return cls(np.repeat([[0.0], [1.0]], n_features, axis=1))

    @property
    def is_identity(self) -> bool:
        return bool((self.input_range == [[0], [1]]).all())

    @property
    def spans(self) -> Array:
        spans: Array = self.input_range[1] - self.input_range[0]
        return spans

    @property
    def log_volume(self) -> float:
        """What a log-density loses on the way back to the input's units."""
        return 0.0

    def decode(self, values: Array) -> Array:
        """Take a float array back to the input's units, in place."""
        if not self.is_identity:
            values *= self.spans
            values += self.input_range[0]
        return values

    def decode_states(self, states: Array) -> Array:
        """Decode states, into the type that holds them best."""
        return self.decode(states)

    def _having_seen(self, X: Any, weight: Weight) -> tuple[Self, Array | None]:
        """Update ``unseen``, and mark the columns that get their first values."""
        if self.unseen is None:
            return self, None
        seen = Rows(X, X.shape[1], weight=weight).observed_counts() > 0
        new, unseen = self.unseen & seen, self.unseen & ~seen
        codec = replace(self, unseen=unseen if unseen.any() else None)
        return codec, new if new.any() else None


def unseen_columns(X: Any, weight: Weight, gaps: bool) -> Array | None:
    if not gaps:
        return None
    unseen: Array = Rows(X, X.shape[1], weight=weight).observed_counts() == 0
    return unseen if unseen.any() else None
