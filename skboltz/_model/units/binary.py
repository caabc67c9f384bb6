"""Units that are 0 or 1. Every hidden layer has them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from ..._backend import Array, Backend, Out, compiled_backend
from .base import RUINED_ERROR, Units

_COMMON_ODDS = 3.0  # A rate of 0.05.
_RAREST, _CONTINUOUS_SHARE = 1e-4, 0.01
_RUINED_SCORE = 3.0


@dataclass(frozen=True)
class BinaryUnits(Units):
    can_be_hidden = are_flags = True
    error_scale, stretch = 1.0, 1.3

    def activate(
        self, ops: Backend, field: Array, *, mean: Out = None, sample: Out = None
    ) -> None:
        ops.activate(field, self.gain, mean=mean, sample=sample)

    def log_partitions(self, field: Array) -> Array:
        return np.logaddexp(0, field, dtype=np.float64)

    def field_for(self, means: Array) -> Array:
        odds: Array = (np.log(means) - np.log1p(-means)) / self.gain
        return odds

    def smoothed(self, means: Array, n_rows: int) -> Array:
        """Add one more row of average density."""
        if n_rows:
            means = (n_rows * means + means.mean()) / (n_rows + 1)
        return np.clip(means, _RAREST, 1 - _RAREST)

    def variance(self, means: Array) -> Array:
        each: Array = means * (1 - means)
        return each

    def entropy(self, means: Array) -> Array:
        total: Array = (entr(means) + entr(1 - means)).sum(axis=1)
        return total

    def draw_alike(self, means: Array, rng: np.random.Generator) -> None:
        np.less(rng.random(means.shape[1], np.float32), means, out=means)

    def bits(self, n_units: int) -> float:
        return n_units

    def states(self, n_units: int, codes: Array) -> Array:
        return codes[:, None] >> np.arange(n_units) & 1

    def observe(self, ops: Backend, states: Array) -> None:
        """Take a continuous value as a probability."""
        ops.draw(states, states)

    def are_continuous(self, rows: Array) -> bool:
        return bool(np.mean((rows > 0) & (rows < 1)) > _CONTINUOUS_SHARE)

    def log_normalizer(self, ops: Backend, field: Array) -> Array:
        total = ops.zeros(len(field), 1)
        ops.sum_softplus(total, field)
        return total[:, 0]

    def pseudo_likelihood(
        self, ops: Backend, states: Array, above: Array, weights: Array, bias: Array
    ) -> Array:
        # The kernel works in float64, so on the CPU it serves either precision.
        ops = ops if ops.device_memory else compiled_backend()
        return ops.sum_log_conditionals(states, above, weights, bias)

    def is_ruined(
        self, rows: Array, rates: Array, reconstruction: Array, score: float | None
    ) -> bool:
        # Both baselines are for draws of the rows, which is the lenient side.
        rates = np.clip(rates, 0.01, 0.99)
        error = np.mean(rows * (1 - rates) ** 2 + (1 - rows) * rates**2)
        blind = self.independent_log_likelihood(rows, rates).mean()
        return bool(
            np.mean((rows - reconstruction) ** 2) > RUINED_ERROR * error
            or (score or 0) < _RUINED_SCORE * blind
        )

    def base(self, rates: Array) -> Array:
        """In the first row only rare units start at their rates, to shorten the path.

        The others start at one half, so as not to lean to the commonest mode.
        """
        odds = self.field_for(rates)
        odds[0] *= np.clip(abs(odds[0]) - _COMMON_ODDS, 0, 1)
        return odds
