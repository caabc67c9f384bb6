"""Units of which exactly one is on."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, logsumexp

from ..._backend import Array, Backend, Out
from .base import Units
from .binary import BinaryUnits


@dataclass(frozen=True)
class CategoricalUnits(Units):
    are_flags = True
    error_scale = BinaryUnits.error_scale

    def activate(
        self, ops: Backend, field: Array, *, mean: Out = None, sample: Out = None
    ) -> None:
        ops.activate_softmax(field, mean=mean, sample=sample)

    def log_partitions(self, field: Array) -> Array:
        total = logsumexp(field.astype(np.float64), axis=1, keepdims=True)
        return np.broadcast_to(total / field.shape[1], field.shape)

    def field_for(self, means: Array) -> Array:
        field: Array = np.log(means)
        return field

    def smoothed(self, means: Array, n_rows: int) -> Array:
        return BinaryUnits().smoothed(means, n_rows)

    def variance(self, means: Array) -> Array:
        return BinaryUnits().variance(means)

    def entropy(self, means: Array) -> Array:
        total: Array = entr(means).sum(axis=1)
        return total

    def draw_alike(self, means: Array, rng: np.random.Generator) -> None:
        codes = np.sum(means[:, :-1].cumsum(axis=1) <= rng.random(), axis=1)
        means[...] = self.states(means.shape[1], codes)

    def bits(self, n_units: int) -> float:
        return math.log2(n_units)

    def states(self, n_units: int, codes: Array) -> Array:
        one_hot: Array = codes[:, None] == np.arange(n_units)
        return one_hot
