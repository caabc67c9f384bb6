"""What every kind of units must say, and what follows from that."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..._backend import Array, Backend, Out, StepRule

# An untrained model is about as good as the column means; a ruined one is far worse.
RUINED_ERROR = 1.3


class Clamp(NamedTuple):
    """Which units are ``free`` (1), and the ``values`` of the others (0 if free)."""

    free: Array
    values: Array

    @classmethod
    def from_missing(cls, ops: Backend, rows: Array) -> "Clamp":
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
class Units(ABC):
    """A layer in which p(state) goes with ``exp(state @ field)``.

    A kind that adds an energy of its own also overrides `harmony` and the methods of
    tempering. Methods that take ``ops`` work on its arrays, and the others on NumPy's.
    """

    gain: float = 1.0

    # The fields that it learns besides its bias.
    parameter_names: ClassVar[tuple[str, ...]] = ()
    # Whether the layer can be drawn, or summed out, in one step given its field.
    factorizes: ClassVar[bool] = True
    can_be_hidden: ClassVar[bool] = False
    # Whether their states are all 0 or 1.
    are_flags: ClassVar[bool] = False
    # Whether mean-field finds a missing value's mean from any start, given one mode.
    fills_by_mean_field: ClassVar[bool] = False
    # For units of variance 1: what brings an error in a mean to the scale of a
    # probability, and how much farther apart than the rows their first features lie.
    error_scale: ClassVar[float] = 0.5
    stretch: ClassVar[float] = 0.5
    # The cost of a draw, in multiply-adds.
    work_per_unit: ClassVar[int] = 30

    @abstractmethod
    def activate(
        self, ops: Backend, field: Array, *, mean: Out = None, sample: Out = None
    ) -> None:
        """Write the units' means, a draw, or both. This may overwrite ``field``."""

    @abstractmethod
    def log_partitions(self, field: Array) -> Array:
        """Get each unit's part of the log-normaliser."""

    @abstractmethod
    def field_for(self, means: Array) -> Array:
        """Find the field at which the units have these means."""

    @abstractmethod
    def smoothed(self, means: Array, n_rows: int) -> Array:
        """Turn the column means of some rows into rates, which have a finite field."""

    @abstractmethod
    def variance(self, means: Array) -> Array:
        """Get each unit's variance given its neighbours."""

    @abstractmethod
    def entropy(self, means: Array) -> Array:
        """Get the layer's entropy given its neighbours, for each row."""

    def draw_alike(self, means: Array, rng: np.random.Generator) -> None:
        """Turn means into draws, in place, with the same noise for each row."""
        raise TypeError(f"{type(self).__name__} cannot fill missing values.")

    def activate_alike(
        self, ops: Backend, field: Array, mean: Array, rng: np.random.Generator
    ) -> None:
        """Write the means, and turn the field into draws as `draw_alike` does."""
        self.activate(ops, field, mean=mean)
        field[...] = mean
        self.draw_alike(field, rng)

    # States.

    def bits(self, n_units: int) -> float:
        """Get log2 of the number of states; it is infinite if they cannot be listed."""
        return math.inf if n_units else 0

    def states(self, n_units: int, codes: Array) -> Array:
        """Look up states by their places in the list of all."""
        raise TypeError(f"The states of {type(self).__name__} cannot be listed.")

    def observe(self, ops: Backend, states: Array) -> None:  # noqa: B027
        """Turn data into states, in place."""

    def are_continuous(self, rows: Array) -> bool:
        """Say whether rows lie between the states, and so have no probability."""
        return False

    def room_for_field(self, ops: Backend, states: Array) -> Array:
        """Find room for a field. The old states will do, if nothing reads them."""
        return states

    # Probabilities.

    def harmony(self, ops: Backend, states: Array, bias: Array) -> Array:
        """Compute minus the energy within the layer; ``states`` may be sparse."""
        total = ops.zeros(states.shape[0], 1)
        ops.matmul(total, states, ops.copy(bias.T))
        return total[:, 0]

    def log_normalizer(self, ops: Backend, field: Array) -> Array:
        """Sum the layer out, for each row of its field."""
        total: Array = self.log_partitions(field).sum(axis=1)
        return total

    def independent_log_likelihood(self, states: Array, rates: Array) -> Array:
        """Score rows under independent units with these means; NaN adds 0."""
        field = self.field_for(rates)
        each = states * field - self.log_partitions(field)
        total: Array = each.sum(axis=1, where=~np.isnan(each))
        return total

    def pseudo_likelihood(
        self, ops: Backend, states: Array, above: Array, weights: Array, bias: Array
    ) -> Array | None:
        """Sum ``log p(unit | the others)`` under binary units of the field ``above``.

        It is None for a kind that has no quick way to do that.
        """
        return None

    # Training.

    @property
    def parameters(self) -> list[Array]:
        return [getattr(self, name) for name in self.parameter_names]

    def converted(self, convert: Callable[[Array], Array]) -> Self:
        """Pass each of `parameters` through a function."""
        new = {name: convert(getattr(self, name)) for name in self.parameter_names}
        return replace(self, **new) if new else self  # type: ignore[arg-type]

    def selected(self, index: Array) -> Self:
        """Pick or repeat units; those that depend on each other go together."""
        return self.converted(lambda each: each[:, index])

    def started(
        self, rates: Array, weights: Array, variance_above: float
    ) -> tuple[Self, Array]:
        """Get the units, and their mean field, with which an RBM starts."""
        return self, self.field_for(rates)

    def regauged(
        self, weights: Array, above: Array, rates: Array
    ) -> tuple[Array, Array]:
        """Choose among the weights and hidden biases that give one distribution."""
        return weights, above

    def revised_bias(self, bias: Array, old_rates: Array, new_rates: Array) -> Array:
        """Correct a bias that began at the rates of too few rows."""
        revised: Array = bias + self.field_for(new_rates) - self.field_for(old_rates)
        return revised

    def column_variances(self, rates: Array) -> Array:
        """Get the variances of the data's columns."""
        return self.variance(rates)

    def ascend(  # noqa: B027
        self, ops: Backend, batch: Batch, bias: Array, rate: Array, rule: StepRule
    ) -> None:
        """Step each of `parameters` along its gradient."""

    def add_parameter_kernel(  # noqa: B027
        self, ops: Backend, out: Array, left: Array, right: Array, offset: Array
    ) -> None:
        """Add what `ascend` on each ``right`` state adds to each ``left`` harmony."""

    def constrain(self, ops: Backend) -> None:  # noqa: B027
        """Bring each of `parameters` back into its range."""

    def add_independent(self, bias: Array, rates: Array, share: float) -> None:
        """Add a share of the parameters of independent units to these, in place."""
        bias += share * self.field_for(rates)

    def reconstruct(self, ops: Backend, field: Array, states: Array) -> None:
        """Turn a field into each unit's mean, given the states of the others."""
        self.activate(ops, field, mean=field)

    def is_ruined(
        self, rows: Array, rates: Array, reconstruction: Array, score: float | None
    ) -> bool:
        """Tell a model far worse than the ``rates``; ``score`` is pseudo-likelihood."""
        blind = max(np.mean((rows - rates) ** 2), self.column_variances(rates).mean())
        return bool(np.mean((rows - reconstruction) ** 2) > RUINED_ERROR * blind)

    # Tempering. At inverse temperature beta, a unit's field is `base + beta * field`.

    def base(self, rates: Array) -> Array:
        """Get fields at beta = 0 from rows of means: all data's, then the clusters'."""
        return self.field_for(rates)

    def add_harmony(
        self, ops: Backend, out: Array, states: Array, field: Array, clamp: Clamp | None
    ) -> None:
        """Add the layer's part of what beta multiplies in the log-probability."""
        ops.add_row_products(out, states, field)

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
        self.activate(ops, states, sample=states)
        if clamp is not None:
            clamp.hold(ops, states)
