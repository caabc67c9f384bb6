"""What stands between the user's columns and the visible units."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..._backend import Array
from ..._model.units import Units
from ..containers.table import Table
from ..rows import Rows, Weight
from ..storage import Matrix

# Each kind of codec, by the name that the option `visible` and saved models use.
CODECS: dict[str, type["Codec"]] = {}


class Use(NamedTuple):
    """What some rows are coded for."""

    training: bool = False
    # Whether NaN is a value that is not known, rather than an error or a state.
    allow_missing: bool = False
    # Whether they are one of many chunks.
    streaming: bool = False
    # Whether an estimator picked the kind of codec, so that it is no news to a user.
    chosen: bool = False


SCORING = Use()


@dataclass(frozen=True)
class Codec(ABC):
    """Its fields are plain arrays, so that any format can save them."""

    # Each column's values for 0 and for 1, in two rows.
    input_range: Array
    # A mask of the columns that have had only NaN so far, if there are any.
    unseen: Array | None = None

    name: ClassVar[str]
    # Whether it takes a `Table`, and NaN as a value.
    reads_tables: ClassVar[bool] = False
    # Whether the option `visible` can ask for it.
    is_a_choice: ClassVar[bool] = True
    # Whether its units are words or categories, which a user reads by their names.
    has_terms: ClassVar[bool] = False
    # Whether it loses nothing, so that densities compare even under different codecs.
    is_invertible: ClassVar[bool] = False
    # Why the models of it have no likelihood, if they have none.
    no_density: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        CODECS.setdefault(cls.name, cls)

    @property
    @abstractmethod
    def units(self) -> Units:
        """The visible units that it calls for, before any training."""

    @classmethod
    @abstractmethod
    def learn(cls, X: Matrix, weight: Weight, use: Use, **_: Any) -> tuple[Self, Rows]:
        """Find the codec for training data, and return it with the coded rows."""

    @abstractmethod
    def encode(self, X: Matrix, weight: Weight = None, use: Use = SCORING) -> Rows:
        """Check and code later data."""

    def cells_of(self, X: Matrix) -> Matrix:
        """Do the first half of `encode`, which leaves a number for each value."""
        return X

    def encode_cells(self, X: Matrix) -> Rows:
        return self.encode(X)

    @property
    def is_ordered(self) -> Array:
        """Whether each column's cells are quantities rather than names."""
        return np.ones(self.input_range.shape[1], bool)

    def extend(self, X: Matrix, weight: Weight, use: Use) -> tuple[Self, Rows]:
        """Take in more training data; return the codec for it and the coded rows."""
        return self, self.encode(X, weight, use)

    @classmethod
    def identity(cls, n_features: int) -> Self:
        return cls(np.repeat([[0.0], [1.0]], n_features, axis=1))

    @property
    def is_identity(self) -> bool:
        lows, highs = self.input_range
        return not (np.count_nonzero(lows) or np.count_nonzero(highs != 1))

    @property
    def has_only_flags(self) -> bool:
        """Whether each unit was 0 or 1 in the training rows, and is its column."""
        return False

    @property
    def spans(self) -> Array:
        spans: Array = self.input_range[1] - self.input_range[0]
        return spans

    @property
    def owners(self) -> Array:
        """The column of each visible unit."""
        return np.arange(self.input_range.shape[1])

    @property
    def unit_columns(self) -> Array:
        """The input column of each unit, which may have several groups of them."""
        return self.owners

    @property
    def column_names(self) -> list[str] | None:
        """The columns' names, if it keeps them."""
        return None

    @property
    def column_types(self) -> dict[Hashable, str] | None:
        """What each column holds, unless they all are plain numbers."""
        return None

    @property
    def filling_bias(self) -> Array | float:
        """What to add to the visible biases, so that a drawn value is never missing."""
        return 0.0

    def saved(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def unit_names(self, names: Sequence[str]) -> list[str]:
        """Name the visible units, given the names of the columns."""
        return list(names)

    def filter_names(self, names: Sequence[str] | None) -> Sequence[str] | None:
        """Name the columns of `readable` filters, if they have or need names."""
        return names

    def readable(self, filters: Array) -> Array:
        """Turn rows of weights on the visible units into what a user can read."""
        return filters

    def for_predicting(self, rows: Rows, passthrough: bool = False) -> Rows:
        """Recode rows for features or predictions, which need not come from states.

        With ``passthrough``, a code for linear models follows the units.
        """
        if not passthrough:
            return rows
        return rows.then(lambda block: np.hstack([block, block]), 2 * rows.n_features)

    def incomplete(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        """Yield the places of rows that have unknown values, and their units as NaN."""
        return iter(())

    def log_volumes(self, rows: Rows) -> Array | float:
        """Get what each log-density loses on the way back to the input's units."""
        return 0.0

    def decode(self, values: Array) -> Array:
        """Take a float array back to the input's units, in place."""
        if not self.is_identity:
            values *= self.spans
            values += self.input_range[0]
        return values

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        """Decode states, each of which may stand for many values."""
        return self.decode(states)

    def filled(
        self, units: Array, given: Array, rng: np.random.Generator | None
    ) -> Array:
        """Guess or draw values for the NaN in ``given``; the others do not matter."""
        return self.decode(units) if rng is None else self.draw(units, rng)

    def decode_states(self, states: Array, rng: np.random.Generator) -> Any:
        """Draw values and present them, in the type that holds them best."""
        return self.present(self.draw(states, rng))

    def present(self, values: Array, given: Table | None = None) -> Any:
        """Put decoded rows, with any ``given`` values, in the input's container."""
        return values

    def _having_seen(self, X: Matrix, weight: Weight) -> tuple[Self, Array | None]:
        """Update ``unseen``, and mark the columns that get their first values."""
        if self.unseen is None:
            return self, None
        seen = Rows.of(X, weight).observed_counts() > 0
        new, unseen = self.unseen & seen, self.unseen & ~seen
        codec = replace(self, unseen=unseen if unseen.any() else None)
        return codec, new if new.any() else None


def unseen_columns(X: Matrix, weight: Weight, allow_missing: bool) -> Array | None:
    if not allow_missing:
        return None
    unseen: Array = Rows.of(X, weight).observed_counts() == 0
    return unseen if unseen.any() else None
