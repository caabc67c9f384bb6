"""Units that count the words of a document: a softmax, replicated for each word."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, logsumexp

from ..._backend import Array, Backend, Out
from .base import RUINED_ERROR, Units


@dataclass(frozen=True, kw_only=True)
class CountUnits(Units):
    """A state is a sequence of ``length`` words, of which only the counts are kept."""

    length: int

    error_scale, stretch = 0.1, 0.0

    def activate(
        self, ops: Backend, field: Array, *, mean: Out = None, sample: Out = None
    ) -> None:
        ops.activate_softmax(field, self.length, mean=mean, sample=sample)

    def log_partitions(self, field: Array) -> Array:
        total = logsumexp(field.astype(np.float64), axis=1, keepdims=True)
        return np.broadcast_to(total * self.length / field.shape[1], field.shape)

    def field_for(self, means: Array) -> Array:
        return np.log(means / self.length)

    def smoothed(self, means: Array, n_rows: int) -> Array:
        """Add one more document, spread over all words."""
        rates: Array = (n_rows * means + self.length / means.shape[1]) / (n_rows + 1)
        return rates

    def variance(self, means: Array) -> Array:
        each: Array = means * (1 - means / self.length).clip(0)
        return each

    def entropy(self, means: Array) -> Array:
        total: Array = self.length * entr(means / self.length).sum(axis=1)
        return total

    def are_continuous(self, rows: Array) -> bool:
        return True

    def is_ruined(
        self, rows: Array, rates: Array, reconstruction: Array, score: float | None
    ) -> bool:
        blind, own = (
            -np.sum(rows * np.log(each / self.length + 1e-30))
            for each in (self.smoothed(rates, len(rows)), reconstruction)
        )
        return bool(own > RUINED_ERROR * blind + len(rows))

    def regauged(
        self, weights: Array, above: Array, rates: Array
    ) -> tuple[Array, Array]:
        """Make the average word weigh nothing, so an empty document looks average."""
        shift = np.einsum("ki,ij->kj", rates / rates.sum(), weights)
        return (weights - shift).astype(weights.dtype), above + self.length * shift
