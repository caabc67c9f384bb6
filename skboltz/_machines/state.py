"""What training carries from one call to the next."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from .._backend import Array
from .._data.rows import Rows
from .._inference.origins import RAREST_HIDDEN
from .._model.edits import check_unedited
from .._model.network import Network

Net = TypeVar("Net")

_RENAMED = {"leeway": "mean_uncertainty"}  # Since format 3.
_FEW_ROWS = 200
# A layer that varies less than this has learned little, and is not blown up further.
_LEAST_SPREAD = 0.5
# Where columns are independent, the best of models is a little behind.
_LEAST_SHORTFALL, _SHORTFALL_PER_COLUMN = 0.5, 0.02


@dataclass(frozen=True)
class Progress(Generic[Net]):
    """Any kind of network, and its training so far."""

    network: Net
    seed: int
    _: KW_ONLY
    # The optimiser's memory, by name.
    running_sums: dict[str, Array] = field(default_factory=dict)
    n_epochs: int = 0
    n_updates: int = 0
    # The rows of the last fit, or of all chunks.
    n_rows: int = 0
    total_weight: float = 0.0

    def having_counted(self, rows: Rows, *, add: bool) -> Self:
        """Take ``n_rows`` and ``total_weight`` from these rows, or ``add`` them."""
        return replace(
            self,
            n_rows=len(rows) + add * self.n_rows,
            total_weight=rows.total_weight + add * self.total_weight,
        )

    def saved(self) -> dict[str, Any]:
        """Get all but the network, as plain data that any format can save."""
        return {name: value for name, value in vars(self).items() if name != "network"}


@dataclass(frozen=True)
class State(Progress[Network]):
    """The progress of a Boltzmann machine."""

    # Each layer's mean state under the data, as a row.
    offsets: list[Array]
    # The persistent chains, as states of each layer; empty at first.
    chains: list[Array] = field(default_factory=list)
    # With parallel tempering: the betas, then each layer's states, rung after rung.
    ladders: list[Array] = field(default_factory=list)
    # States one Gibbs step away from some training rows, where reverse AIS starts.
    data_states: list[Array] = field(default_factory=list)
    # Each layer's mean state in some clusters of the rows, where tempering starts.
    clusters: list[Array] = field(default_factory=list)
    # The rows' mean of log p + log Z, less their log-likelihood as independent columns.
    lead: float | None = None
    # How far each column's true mean may lie from that of the values that were seen.
    mean_uncertainty: Array | float = 0.0
    # The sum of the variances of each hidden layer's means, over the rows.
    spreads: list[float] = field(default_factory=list)

    @classmethod
    def restored(cls, network: Network, saved: dict[str, Any]) -> "State":
        """Undo `saved`, of this release or of an earlier one."""
        return cls(network, **{_RENAMED.get(k, k): v for k, v in saved.items()})

    def having_seen(self, rows: Rows, *, add: bool) -> "State":
        """Take the visible offsets from these rows, or ``add`` them to those seen."""
        check_unedited(self.network, self.offsets)
        state = self.having_counted(rows, add=add)
        share = rows.total_weight / state.total_weight
        means = (1 - share) * self.offsets[0] + share * rows.column_means()
        state = replace(state, offsets=[means, *self.offsets[1:]])
        if not (add and 0 < self.n_rows < _FEW_ROWS):
            return state
        units, (visible, *hidden) = self.network.units[0], self.network.biases
        visible = units.revised_bias(visible, self.base_rates, state.base_rates)
        return replace(state, network=replace(self.network, biases=[visible, *hidden]))

    @property
    def base_rates(self) -> Array:
        return self.network.units[0].smoothed(self.offsets[0], self.n_rows)

    @property
    def column_variances(self) -> Array:
        """The data's variances, on the scale of the visible units."""
        return self.network.units[0].column_variances(self.base_rates)

    @property
    def visible_variance(self) -> float:
        return float(self.column_variances.sum())

    def hidden_scaling(self, variance: float) -> list[tuple[Array, float]]:
        """Get each hidden layer's centre, and the factor to this total variance."""
        spreads = self.spreads or [variance] * len(self.offsets[1:])
        factors = np.sqrt(variance / np.maximum(spreads, _LEAST_SPREAD))
        return list(zip(self.offsets[1:], factors.tolist(), strict=True))

    def shortfall(self, log_partition: float) -> float:
        """Count the nats a row by which independent columns are clearly better."""
        behind = 0.0 if self.lead is None else log_partition - self.lead
        is_clear = (
            behind > _LEAST_SHORTFALL + _SHORTFALL_PER_COLUMN * self.network.sizes[0]
        )
        return behind if is_clear else 0.0

    def path_rates(self, offsets: Sequence[Array] = ()) -> list[Array]:
        """Get each layer's mean states for the hot end of tempering; see `Origins`."""
        check_unedited(self.network, self.offsets)
        hidden = (offsets or self.offsets)[1:]
        limits = RAREST_HIDDEN, 1 - RAREST_HIDDEN
        rates = [self.base_rates, *(np.clip(each, *limits) for each in hidden)]
        if offsets or not self.clusters:
            return rates
        return list(map(np.vstack, zip(rates, self.clusters, strict=True)))


def total_variance(rates: Array) -> float:
    """Sum the variances of hidden units."""
    return float(np.sum(rates * (1 - rates)))
