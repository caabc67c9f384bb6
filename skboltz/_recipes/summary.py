"""All that a recipe knows of the data."""

from dataclasses import dataclass, replace
from typing import Self

from .._data.ordering import is_continuous
from .._machines.density import EnergyBased
from .._machines.state import State, total_variance
from .._model.units import BinaryUnits, Units
from .._training.stages import Job
from .._training.starts import INITIAL_VARIANCE

# Constant rows have no variance, and nothing that could be memorised.
_LEAST_VARIANCE = 1e-3


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The rows that one layer learns from; with ``streaming``, all chunks so far."""

    n_rows: int
    n_units: int
    # The sum of the visible units' variances.
    variance: float
    units: Units = BinaryUnits()  # noqa: RUF009
    streaming: bool = False
    observed_share: float = 1.0
    # Whether the input has values between its units' states, as pixels do.
    is_continuous: bool = False

    @classmethod
    def of(cls, job: Job, before: EnergyBased | None = None) -> Self:
        rows = job.rows
        if before is None:
            n_rows = len(rows)
            rates = rows.units.smoothed(rows.column_means()[None], n_rows)
        else:
            seen = before.bottom.having_seen(rows, add=job.streaming)
            n_rows, rates = seen.n_rows, seen.base_rates
        variance = float(rows.units.column_variances(rates).sum())
        return cls(
            n_rows=n_rows,
            n_units=rows.n_features,
            variance=max(variance, _LEAST_VARIANCE),
            units=rows.units,
            streaming=job.streaming,
            observed_share=rows.observed_share,
            is_continuous=is_continuous(rows),
        )

    def above(self, size: int, rbm: State | None = None) -> Self:
        """Foresee a hidden layer's means, as they start or as its ``rbm`` has them."""
        variance = total_variance(rbm.offsets[1]) if rbm else size * INITIAL_VARIANCE
        variance = max(variance, _LEAST_VARIANCE)
        return replace(self, n_units=size, variance=variance, units=BinaryUnits())
