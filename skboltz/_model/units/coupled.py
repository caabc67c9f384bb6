"""Binary units that are joined to each other."""

from dataclasses import dataclass

import numpy as np

from ..._backend import Array, Backend, Out, StepRule
from .base import Batch, Clamp
from .binary import BinaryUnits


@dataclass(frozen=True, kw_only=True)
class CoupledUnits(BinaryUnits):
    """The ``weights`` are symmetric, and the units update one at a time."""

    weights: Array

    parameter_names = ("weights",)
    factorizes, work_per_unit = False, 600

    def room_for_field(self, ops: Backend, states: Array) -> Array:
        return ops.zeros(*states.shape)

    def activate(
        self, ops: Backend, field: Array, *, mean: Out = None, sample: Out = None
    ) -> None:
        """Make one sweep from the present sample, or else from the present means."""
        states = mean if sample is None else sample
        assert states is not None
        ops.matmul(field, states, self.weights, field)
        ops.activate_in_turn(states, field, self.weights, draws=sample is not None)
        if mean is not None and mean is not states:
            ops.multiply_add(mean, states, 1.0)

    def harmony(self, ops: Backend, states: Array, bias: Array) -> Array:
        total = ops.zeros(len(states), 1)
        self.add_harmony(ops, total, states, bias, None)
        return total[:, 0]

    def log_normalizer(self, ops: Backend, field: Array) -> Array:
        raise TypeError("Coupled units cannot be summed out.")

    def ascend(
        self, ops: Backend, batch: Batch, bias: Array, rate: Array, rule: StepRule
    ) -> None:
        centred, signed = (ops.zeros(*batch.states.shape) for _ in range(2))
        minus_offset = ops.zeros(*batch.offset.shape)
        ops.multiply_add(minus_offset, batch.offset, -1.0)
        ops.multiply_add(centred, batch.states, 1.0, minus_offset)
        ops.multiply_add(signed, centred, batch.signs)
        # The bias absorbs the change in the field that the mean state causes.
        ops.matmul(bias, batch.offset, self.weights, bias)
        ops.ascend(self.weights, centred, signed, rate, rule)
        off_diagonal = ops.copy(1 - np.eye(len(self.weights), dtype=np.int8))
        ops.multiply_add(self.weights, self.weights, off_diagonal)
        ops.matmul(bias, minus_offset, self.weights, bias)

    def add_parameter_kernel(
        self, ops: Backend, out: Array, left: Array, right: Array, offset: Array
    ) -> None:
        left, right, inner = left - offset, right - offset, ops.zeros(*out.shape)
        ops.matmul(inner, left, right.T)
        ops.multiply_add(out, inner, inner / 2, out)
        ops.matmul(out, left**2, (right**2 / -2).T, out)  # No unit is joined to itself.

    def reconstruct(self, ops: Backend, field: Array, states: Array) -> None:
        ops.matmul(field, states, self.weights, field)
        ops.activate(field, mean=field)

    def is_ruined(
        self, rows: Array, rates: Array, reconstruction: Array, score: float | None
    ) -> bool:
        chances = np.where(rows > 0.5, reconstruction, 1 - reconstruction)
        score = np.log(chances + 1e-17).sum(axis=1).mean()
        return super().is_ruined(rows, rates, reconstruction, score)

    def add_harmony(
        self, ops: Backend, out: Array, states: Array, field: Array, clamp: Clamp | None
    ) -> None:
        within = ops.zeros(*states.shape)
        ops.matmul(within, states, self.weights)
        ops.multiply_add(within, within, 0.5, field)
        ops.add_row_products(out, states, within)

    def draw_tempered(
        self,
        ops: Backend,
        states: Array,
        field: Array,
        beta: Array,
        base: Array,
        clamp: Clamp | None,
    ) -> None:
        free = 1.0 if clamp is None else clamp.free
        ops.matmul(field, states, self.weights, field)
        ops.activate_in_turn(states, field, self.weights, beta, base, free, draws=True)
