"""Coding one table for a density in each class, so that the densities compare."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._backend import Array
from ..bulk import tame_range
from ..ranges import value_range
from ..rows import Rows, Weight
from ..storage import Matrix
from .base import Codec, Use
from .standard import Standard, column_moments


class SharedCoding:
    """All classes read the table through one ``codec``."""

    codec: Codec | None

    def __init__(self, codec: Codec, rows: Rows) -> None:
        self.codec, self.rows = codec, rows

    def for_training(
        self, before: Any, members: Array, streaming: bool
    ) -> tuple[Codec, Rows]:
        """Get a class's codec and its rows, given its codec from ``before``."""
        assert self.codec is not None
        return self.codec, self.rows.only(members)

    def reader(self, codec: Any) -> Rows:
        """Get a class's rows without their table, to put any part of it in."""
        return replace(self.rows, table=None, weight=None)

    def check(self, codecs: Sequence[Codec]) -> None:
        """Warn if the rows suit none of the classes' codecs."""


class OwnCoding(SharedCoding):
    """Each class standardises its own rows; its density is in the input's units."""

    def __init__(self, X: Matrix, weight: Weight) -> None:
        value_range(X)
        self.codec, self.rows = None, Rows.of(X, weight)

    @cached_property
    def _variance(self) -> Array:
        X, weight = self.rows.table, self.rows.weight
        variance: Array = column_moments(X, weight, limits=tame_range(X, weight))[-1]
        return variance

    def for_training(
        self, before: Any, members: Array, streaming: bool
    ) -> tuple[Codec, Rows]:
        X, weight = self.rows.table, self.rows.only(members).weight
        if before is None or streaming:
            moments = before and before.moments
            return Standard.measured(X, weight, moments, self._variance)
        # Other classes' rows would look like other units.
        return before, before.unchecked(X, weight, tame_range(X, weight))

    def reader(self, codec: Any) -> Rows:
        rows: Rows = codec.unchecked(self.rows.table)
        return replace(rows, table=None)

    def check(self, codecs: Sequence[Codec]) -> None:
        means, ends = np.stack([codec.input_range for codec in codecs], axis=1)
        spread = (ends - means).max(axis=0) + means.std(axis=0)
        centre = means.mean(axis=0)
        Standard(np.array([centre, centre + spread])).encode(self.rows.table)


def coding_by_class(
    codec: Codec | type[Codec], X: Matrix, weight: Weight, use: Use, **options: Any
) -> SharedCoding:
    """Use the codec of any one class, or given its kind, learn the coding."""
    if codec.no_density:
        raise ValueError(codec.no_density)
    if codec.name == Standard.name:
        return OwnCoding(X, weight)
    if not isinstance(codec, Codec):
        return SharedCoding(*codec.learn(X, weight, use, **options))
    if use.streaming:
        return SharedCoding(*codec.extend(X, weight, use))
    return SharedCoding(codec, codec.encode(X, weight))
