"""Unit types: how a layer responds to the field that its neighbours send it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import entr

from .._backend import Array, Backend, StepRule

_COMMON_ODDS = 3.0  # A rate of 0.05.
# Standardised data needs no conditional variance over 1; this leaves some room.
_LEAST_PRECISION = 0.25


class Clamp(NamedTuple):
    """Which units are ``free`` (1), and the ``values`` of the others (0 if free)."""

    free: Array
    values: Array

    @classmethod
    def from_gaps(cls, ops: Backend, rows: Array) -> "Clamp":
        """Leave the NaN of NumPy rows free."""
        return cls(ops.copy(np.isnan(rows)), ops.copy(np.nan_to_num(rows)))

    def hold(self, ops: Backend, states: Array) -> None:
        ops.multiply_add(states, states, self.free, self.values)


class Batch(NamedTuple):
    """A layer's part of a gradient: its states, each row's sign, and its centre."""

    states: Array
    signs: Array
    offset: Array


@dataclass(frozen=True)
class Units:
    """Binary units that are independent given their field; the base of other types.

    ``gain`` multiplies the whole field, which stands in for a missing neighbour
    while a DBM is pretrained.
    """

    gain: float = 1.0
    # Brings an error in a unit's mean to the scale of a probability.
    error_scale: ClassVar[float] = 1.0

    @property
    def parameters(self) -> list[Array]:
        """What the layer learns besides its bias."""
        return []

    def converted(self, convert: Callable[[Array], Array]) -> Self:
        """Pass each of `parameters` through a function."""
        return self

    def room_for_field(self, ops: Backend, states: Array) -> Array:
        """Find room for a field. The old states will do, if nothing reads them."""
        return states

    def activate(
        self,
        ops: Backend,
        field: Array,
        *,
        mean: Array | None = None,
        sample: Array | None = None,
    ) -> None:
        """Write the units' means, a draw, or both. This may overwrite ``field``."""
        ops.activate(field, self.gain, mean=mean, sample=sample)

    def observe(self, ops: Backend, states: Array) -> None:
        """Turn data, or means, into states: a grey value is a probability."""
        ops.draw(states, states)

    def log_normalizer(self, ops: Backend, field: Array) -> Array:
        """Sum the layer out, for each row of its field."""
        total = ops.zeros(len(field), 1)
        ops.sum_softplus(total, field)
        return total[:, 0]

    def harmony(self, ops: Backend, states: Array, bias: Array) -> Array:
        """Compute minus the energy within the layer; ``states`` may be sparse."""
        total = ops.zeros(states.shape[0], 1)
        ops.matmul(total, states, ops.copy(bias.T))
        return total[:, 0]

    def ascend(
        self, ops: Backend, batch: Batch, bias: Array, rate: Array, rule: StepRule
    ) -> None:
        """Step each of `parameters` along its gradient."""

    def constrain(self, ops: Backend) -> None:
        """Bring each of `parameters` back into its range."""

    def variance(self, means: Array) -> Array:
        """Get the units' variances given their neighbours, from their NumPy means."""
        each: Array = means * (1 - means)
        return each

    def draw_alike(self, means: Array, rng: np.random.Generator) -> None:
        """Turn NumPy means into draws, in place, with the same noise for each row."""
        np.less(rng.random(means.shape[1], np.float32), means, out=means)

    def independent_log_likelihood(self, states: Array, rates: Array) -> Array:
        """Score NumPy rows under independent units with these means; NaN adds 0."""
        each = states * log_odds(rates) + np.log1p(-rates)
        total: Array = np.nansum(each, axis=1)
        return total

    def add_independent(self, bias: Array, rates: Array, share: float) -> None:
        """Add a share of those units' parameters to this layer's, in place."""
        bias += share * log_odds(rates)

    # Tempering. At inverse temperature beta, a unit's field is `base + beta * field`.

    def base(self, rates: Array) -> Array:
        """Get fields at beta = 0 from mean states: all data's, then each cluster's.

        In the first row rare units start at their rates, which shortens the path. The
        others start at one half, so as not to lean to the commonest mode.
        """
        odds = log_odds(np.atleast_2d(rates))
        odds[0] *= np.clip(abs(odds[0]) - _COMMON_ODDS, 0, 1)
        return odds

    def base_partitions(self, base: Array) -> Array:
        """Get each unit's log-normaliser at beta = 0."""
        each: Array = np.logaddexp(0, base, dtype=np.float64)
        return each

    def add_harmony(
        self,
        ops: Backend,
        total: Array,
        states: Array,
        field: Array,
        clamp: Clamp | None,
    ) -> None:
        """Add the layer's part of what beta multiplies in the log-probability."""
        ops.add_row_products(total, states, field)

    def draw_tempered(
        self,
        ops: Backend,
        states: Array,
        field: Array,
        beta: Array,
        base: Array,
        clamp: Clamp | None,
    ) -> None:
        ops.multiply_add(states, field, beta, base)
        ops.activate(states, sample=states)
        if clamp is not None:
            clamp.hold(ops, states)


@dataclass(frozen=True, kw_only=True)
class CoupledUnits(Units):
    """Binary units joined by symmetric ``weights``, so they update one at a time."""

    weights: Array

    @property
    def parameters(self) -> list[Array]:
        return [self.weights]

    def converted(self, convert: Callable[[Array], Array]) -> Self:
        return type(self)(weights=convert(self.weights))

    def room_for_field(self, ops: Backend, states: Array) -> Array:
        return ops.zeros(*states.shape)

    def activate(
        self,
        ops: Backend,
        field: Array,
        *,
        mean: Array | None = None,
        sample: Array | None = None,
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

    def add_harmony(
        self,
        ops: Backend,
        total: Array,
        states: Array,
        field: Array,
        clamp: Clamp | None,
    ) -> None:
        within = ops.zeros(*states.shape)
        ops.matmul(within, states, self.weights)
        ops.multiply_add(within, within, 0.5, field)
        ops.add_row_products(total, states, within)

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


@dataclass(frozen=True, kw_only=True)
class GaussianUnits(Units):
    """Real units with the energy ``precision * x**2 / 2``; always visible."""

    precision: Array
    error_scale = 0.5  # A fair coin's standard deviation.

    @property
    def parameters(self) -> list[Array]:
        return [self.precision]

    def converted(self, convert: Callable[[Array], Array]) -> Self:
        return type(self)(precision=convert(self.precision))

    def activate(
        self,
        ops: Backend,
        field: Array,
        *,
        mean: Array | None = None,
        sample: Array | None = None,
    ) -> None:
        ops.activate_gaussian(field, self.precision, mean=mean, sample=sample)

    def observe(self, ops: Backend, states: Array) -> None:
        """Leave real values as they are."""

    def log_normalizer(self, ops: Backend, field: Array) -> Array:
        total: Array = (field**2 / self.precision).sum(axis=1) / 2
        return total + float(self.base_partitions(field[:1]).sum())

    def harmony(self, ops: Backend, states: Array, bias: Array) -> Array:
        total: Array = np.vecdot(states, bias - self.precision * states / 2)
        return total

    def ascend(
        self, ops: Backend, batch: Batch, bias: Array, rate: Array, rule: StepRule
    ) -> None:
        squares = ops.zeros(*batch.states.shape)
        ops.multiply_add(squares, batch.states, batch.states)
        ops.multiply_add(squares, squares, -0.5)
        undecayed = rule._replace(l1_decay=0.0, l2_decay=0.0)
        ops.ascend(self.precision, batch.signs, squares, rate, undecayed)
        self.constrain(ops)

    def constrain(self, ops: Backend) -> None:
        ops.maximum(self.precision, _LEAST_PRECISION)

    def variance(self, means: Array) -> Array:
        return np.broadcast_to(1 / self.precision, means.shape)

    def draw_alike(self, means: Array, rng: np.random.Generator) -> None:
        noise = rng.standard_normal(means.shape[1], np.float32)
        means += noise / np.sqrt(self.precision)

    def independent_log_likelihood(self, states: Array, rates: Array) -> Array:
        each = -(np.square(states - rates) + np.log(2 * np.pi)) / 2
        total: Array = np.nansum(each, axis=1)
        return total

    def add_independent(self, bias: Array, rates: Array, share: float) -> None:
        bias += share * rates
        self.precision[...] += share

    # Tempering sums these units out, so that at beta = 0 they need no distribution.

    def base(self, rates: Array) -> Array:
        return np.zeros_like(np.atleast_2d(rates))

    def base_partitions(self, base: Array) -> Array:
        each = np.log(2 * np.pi / self.precision.astype(np.float64)) / 2
        return np.broadcast_to(each, base.shape)

    def add_harmony(
        self,
        ops: Backend,
        total: Array,
        states: Array,
        field: Array,
        clamp: Clamp | None,
    ) -> None:
        half_means = ops.zeros(*states.shape)
        ops.activate_gaussian(field, self.precision, mean=half_means)
        ops.multiply_add(half_means, half_means, 0.5)
        if clamp is not None:
            clamp.hold(ops, half_means)
        ops.add_row_products(total, half_means, field)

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


@dataclass(frozen=True)
class LabelUnits(Units):
    """Binary units of which exactly one is on. They are never tempered."""

    def activate(
        self,
        ops: Backend,
        field: Array,
        *,
        mean: Array | None = None,
        sample: Array | None = None,
    ) -> None:
        ops.activate_one_of(field, mean=mean, sample=sample)


def visible_units(precision: Array | None = None) -> Units:
    """Get Gaussian units if they have a precision, and otherwise binary ones."""
    return (
        Units()
        if precision is None
        else GaussianUnits(precision=np.atleast_2d(precision))
    )


def log_odds(probability: Array) -> Array:
    odds: Array = np.log(probability) - np.log1p(-probability)
    return odds


def entropy(means: Array) -> Array:
    """Sum the entropies of independent binary units, for each row."""
    total: Array = (entr(means) + entr(1 - means)).sum(axis=1)
    return total


def all_states(n_units: int, part: slice = slice(None)) -> Array:
    """List the states of some binary units, or a stretch of that list."""
    codes = np.arange(*part.indices(2**n_units))
    states: Array = codes[:, None] >> np.arange(n_units) & 1
    return states
