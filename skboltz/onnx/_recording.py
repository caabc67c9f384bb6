"""The backend on which the plain models write their own graphs."""

import numpy as np

from .._backend import Backend
from ._loops import loop
from ._tensors import Tensor, Value, apply


class Recorder(Backend):
    def zeros(self, n_rows: int, n_columns: int) -> Value:
        return Tensor(super().zeros(n_rows, n_columns))

    def activate_in_turn(
        self, states: Value, field: Value, weights: Value, *_: Value, **__: Value
    ) -> None:
        """Make a sweep of mean-field updates, as a loop over the units."""

        def update(unit: Value, means: Value) -> Value:
            own = others[:, unit[None]] + means @ Tensor(weights)[:, unit[None]]
            is_next = unit == np.arange(len(weights))
            return np.where(is_next, apply("Sigmoid", own), means)

        others = field - states @ weights
        states[...] = loop(len(weights), update, states + 0 * field)


def softmax(scores: Value) -> Value:
    return apply("Softmax", scores, axis=-1)


def log_softmax(scores: Value) -> Value:
    return apply("LogSoftmax", scores, axis=-1)
