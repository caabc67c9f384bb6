"""Step rules and learning-rate schedules."""

from collections.abc import Callable, Sequence

import numpy as np

from .._backend import Array, Backend, StepRule
from .options import Options

# The share of the learning rate to use, given the share of the updates done.
SCHEDULES: dict[str, Callable[[Array], Array]] = {
    "constant": np.ones_like,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + np.cos(np.pi * done)) / 2,
}

_ADAM_MEMORY, _ADAM_POWER_MEMORY = 0.9, 0.999
_AVERAGED_STEPS = 50


class Optimizer:
    """Hands out a step rule for each parameter, and keeps their running sums."""

    def __init__(self, ops: Backend, options: Options, saved: dict[str, Array]) -> None:
        self._ops, self._options, self._saved = ops, options, saved
        self.running_sums: dict[str, Array] = {}

    def rule(self, name: str, values: Array, l1: float = 0, l2: float = 0) -> StepRule:
        if self._options.optimizer == "adam":
            velocity = self._running_sum(f"adam velocity of {name}", values)
            power = self._running_sum(f"adam power of {name}", values)
            return StepRule(l1, l2, velocity, _ADAM_MEMORY, power, _ADAM_POWER_MEMORY)
        if self._options.momentum:
            velocity = self._running_sum(f"velocity of {name}", values)
            return StepRule(l1, l2, velocity, self._options.momentum)
        return StepRule(l1, l2)

    def scheduled(self, done: Array) -> Array:
        """Get the learning rate when a share ``done`` of the updates is done."""
        options = self._options
        return options.learning_rate * SCHEDULES[options.schedule](done)

    def rates(self, done: Array, n_updates: int) -> Array:
        """Get the rates to give `ascend`, for the updates after ``n_updates``."""
        count = n_updates + 1.0 + np.arange(len(done))
        rates = self.scheduled(done) * np.minimum(count / self._options.n_warm_up, 1)
        if self._options.optimizer == "adam":
            # Turn Adam's sums into means over the updates made so far.
            rates *= (1 - _ADAM_MEMORY) / (1 - _ADAM_MEMORY**count)
            rates *= np.sqrt((1 - _ADAM_POWER_MEMORY**count) / (1 - _ADAM_POWER_MEMORY))
        return rates

    def export(self) -> dict[str, Array]:
        return {name: self._ops.fetch(each) for name, each in self.running_sums.items()}

    @property
    def is_fresh(self) -> bool:
        return self.running_sums.keys() != self._saved.keys()

    def _running_sum(self, name: str, values: Array) -> Array:
        total = self._ops.zeros(*values.shape)
        if name in self._saved:
            total[...] = self._ops.copy(self._saved[name])
        self.running_sums[name] = total
        return total


class RunningAverage:
    """Some parameters' means over the last steps, which lack the noise of one step.

    Each step moves ``values`` towards the parameters by ``share``. That starts at 1, so
    that the first means do not lag.
    """

    def __init__(self, ops: Backend, parameters: Sequence[Array]) -> None:
        self._ops, self._parameters = ops, parameters
        self.values, self.share = list(map(ops.copy, parameters)), ops.copy(np.ones(1))

    def lengthen(self) -> None:
        """End a step in which the step rules have moved the means."""
        self._ops.multiply_add(self.share, self.share, 0.9, 0.1 / _AVERAGED_STEPS)

    def follow(self) -> None:
        """End a step by moving the means."""
        ops = self._ops
        for mean, values in zip(self.values, self._parameters, strict=True):
            ops.multiply_add(mean, mean, -1.0, values)
            ops.multiply_add(rest := ops.zeros(1, 1), self.share, 1.0, -1.0)
            ops.multiply_add(mean, mean, rest, values)
        self.lengthen()
