"""Real units, for standardised measurements."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._backend import Array, Backend, Out, StepRule
from .base import Batch, Clamp, Units

# Standardised data needs no conditional variance over 1; this leaves some room.
_LEAST_PRECISION = 0.25
# A sound model errs by about its own variance, and a ruined one by this many times it.
_RUINED_VARIANCES = 20


@dataclass(frozen=True, kw_only=True)
class GaussianUnits(Units):
    """Each has the energy ``precision * x**2 / 2``."""

    precision: Array

    parameter_names = ("precision",)
    fills_by_mean_field = True

    def activate(
        self, ops: Backend, field: Array, *, mean: Out = None, sample: Out = None
    ) -> None:
        ops.activate_gaussian(field, self.precision, mean=mean, sample=sample)

    def log_partitions(self, field: Array) -> Array:
        precision = self.precision.astype(np.float64)
        each: Array = (field**2 / precision + np.log(2 * np.pi / precision)) / 2
        return each

    def field_for(self, means: Array) -> Array:
        return self.precision * means

    def smoothed(self, means: Array, n_rows: int) -> Array:
        return means

    def variance(self, means: Array) -> Array:
        return np.broadcast_to(1 / self.precision, means.shape)

    def entropy(self, means: Array) -> Array:
        total: Array = np.log(2 * np.pi * np.e * self.variance(means)).sum(axis=1) / 2
        return total

    def draw_alike(self, means: Array, rng: np.random.Generator) -> None:
        noise = rng.standard_normal(means.shape[1], np.float32)
        means += noise / np.sqrt(self.precision)

    def harmony(self, ops: Backend, states: Array, bias: Array) -> Array:
        total: Array = np.vecdot(states, bias - self.precision * states / 2)
        return total

    def independent_log_likelihood(self, states: Array, rates: Array) -> Array:
        each = -(np.square(states - rates) + np.log(2 * np.pi)) / 2
        total: Array = np.nansum(each, axis=1)
        return total

    def started(
        self, rates: Array, weights: Array, variance_above: float
    ) -> tuple[Self, Array]:
        # With what the hidden units add, each visible one then has a variance of 1.
        precision = 1 + variance_above * np.square(weights).sum(axis=1)[None]
        units = replace(self, precision=precision)
        return units, units.field_for(rates)

    def revised_bias(self, bias: Array, old_rates: Array, new_rates: Array) -> Array:
        return bias  # The codec has moved instead.

    def column_variances(self, rates: Array) -> Array:
        return np.ones_like(rates)

    def is_ruined(
        self, rows: Array, rates: Array, reconstruction: Array, score: float | None
    ) -> bool:
        errors = np.mean(self.precision * (rows - reconstruction) ** 2, axis=1)
        is_too_sure = bool(np.median(errors) > _RUINED_VARIANCES)
        return is_too_sure or super().is_ruined(rows, rates, reconstruction, score)

    def ascend(
        self, ops: Backend, batch: Batch, bias: Array, rate: Array, rule: StepRule
    ) -> None:
        squares = ops.zeros(*batch.states.shape)
        ops.multiply_add(squares, batch.states, batch.states)
        ops.multiply_add(squares, squares, -0.5)
        undecayed = rule._replace(l1_decay=0.0, l2_decay=0.0)
        ops.ascend(self.precision, batch.signs, squares, rate, undecayed)
        self.constrain(ops)

    def add_parameter_kernel(
        self, ops: Backend, out: Array, left: Array, right: Array, offset: Array
    ) -> None:
        ops.matmul(out, left**2 / 2, (right**2 / 2).T, out)

    def constrain(self, ops: Backend) -> None:
        ops.maximum(self.precision, _LEAST_PRECISION)

    def add_independent(self, bias: Array, rates: Array, share: float) -> None:
        bias += share * rates
        self.precision[...] += share

    # Tempering sums these units out, so that at beta = 0 they need no distribution.

    def base(self, rates: Array) -> Array:
        return np.zeros_like(rates)

    def add_harmony(
        self, ops: Backend, out: Array, states: Array, field: Array, clamp: Clamp | None
    ) -> None:
        half_means = ops.zeros(*states.shape)
        ops.activate_gaussian(field, self.precision, mean=half_means)
        ops.multiply_add(half_means, half_means, 0.5)
        if clamp is not None:
            clamp.hold(ops, half_means)
        ops.add_row_products(out, half_means, field)

    def draw_tempered(
        self,
        ops: Backend,
        states: Array,
        field: Array,
        beta: Array,
        base: Array,
        clamp: Clamp | None,
    ) -> None:
        ops.activate_gaussian(field, self.precision, beta, sample=states)
        if clamp is not None:
            clamp.hold(ops, states)
