"""What the fit of an autoregressive model does."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from .._data.codecs import Mixed
from .._machines.autoregressive import Autoregressive
from .._training.column_start import N_OUTPUTS
from .._training.stages import Job, Stage, TrainMasked
from .base import Recipe
from .likelihood import CONSTANT_SHARE, patience
from .memory import check_memory, count_weights

# An epoch has about so many batches, whose size is a power of 2 between these.
_N_BATCHES, _SMALLEST_BATCH, _LARGEST_BATCH = 20, 32, 256


class _Plan(NamedTuple):
    """What "auto" means from so many rows on."""

    n_rows: int
    n_inputs: int
    sizes: list[int]
    n_iter: int
    learning_rate: float
    # The precision of a normal prior on the weights.
    precision: float


# Too few rows cannot tell when to stop, so their fit is short, under a tight prior.
_TINY, _USUAL, _LARGE = (
    _Plan(0, 48, [32], 20, 0.02, 10.0),
    _Plan(150, 128, [48, 48], 40, 0.008, 2.0),
    _Plan(10_000, 160, [64, 64], 40, 0.008, 2.0),
)


@dataclass(frozen=True, kw_only=True)
class AutoregressiveRecipe(Recipe):
    """No ``sizes`` are "auto"."""

    # The share of a batch that trains the likelihood. The rest trains the conditionals.
    ordered_share: float = 0.75

    def stages(self, job: Job, before: Autoregressive | None) -> list[Stage]:
        """Train each column's network until its loss on held-out rows stops falling."""
        n_rows = len(job.rows) + (before.n_rows if before and job.streaming else 0)
        stage = self._stage(n_rows, job.streaming)
        count = len(cast(Mixed, job.codec).parts)
        sizes = [stage.n_inputs, *stage.sizes, N_OUTPUTS]
        n_weights = count * count_weights(sizes)
        check_memory([count * x for x in sizes], stage.options, n_weights=n_weights)
        return [stage]

    def _stage(self, n_rows: int, streaming: bool) -> TrainMasked:
        reached = [x for x in (_TINY, _USUAL, _LARGE) if x.n_rows <= n_rows]
        plan = _USUAL if streaming else reached[-1]
        size = 2 ** (n_rows // _N_BATCHES).bit_length() // 2 * (not streaming)
        options = self.layers[0].where_auto(
            batch_size=int(np.clip(size, _SMALLEST_BATCH, _LARGEST_BATCH)),
            learning_rate=plan.learning_rate * (CONSTANT_SHARE if streaming else 1),
            # No rule here counts the columns, so that the work grows only as they do.
            n_iter=min(plan.n_iter, max(10**6 // n_rows, 2)),
            l2_decay=plan.precision / max(n_rows, 50),
            early_stopping=plan is not _TINY and not streaming,
        )
        # Early stopping averages the weights, which does what a falling rate would.
        is_steady = streaming or options.early_stopping
        falls = "learning_rate" in options.auto and not is_steady
        options = options.where_auto(
            n_iter_no_change=patience(options, n_rows, n_updates=300, n_epochs=3),
        ).having(
            n_iter=1 if streaming else options.n_iter,
            schedule="linear" if falls else "constant",
            # More held-out rows tell no better when to stop.
            validation_fraction=min(options.validation_fraction, 1024 / n_rows),
        )
        return TrainMasked(
            options=options,
            sizes=self.sizes or plan.sizes,
            n_inputs=plan.n_inputs,
            n_waves=plan.n_inputs // 5,
            ordered_share=self.ordered_share,
        )

    def _fits(self, trained_sizes: list[int]) -> bool:
        return self.sizes in ([], trained_sizes)
