"""What the fit of an autoregressive model does."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import numpy as np

from .._data.codecs import Mixed
from .._machines.autoregressive import Autoregressive
from .._training.column_start import N_OUTPUTS
from .._training.options import Options
from .._training.stages import Job, Stage, TrainMasked
from .base import Recipe
from .likelihood import CONSTANT_SHARE
from .memory import check_memory

# Adam's rate, for a whole batch; a chunk has small ones, to get its updates.
_RATE, _CHUNK_BATCH = 0.008, 32
# An epoch has about so many batches, whose size is a power of 2 between these.
_N_BATCHES, _SMALLEST_BATCH, _LARGEST_BATCH = 20, 16, 256
# No rule here counts the columns, so that the work grows only as they do.
_N_EPOCHS, _MOST_VISITS = 40, 10**6
# From so many rows on, a network has so many inputs, and units in each hidden layer.
_SHAPES = {0: (24, 16), 150: (64, 32), 500: (96, 48), 10_000: (128, 64)}
# A stream is taken to bring so many rows.
_STREAM_ROWS = 5000
# Fewer held-out rows than a tenth of these cannot tell when to stop, and more than
# the second number tell it no better.
_FEWEST_ROWS, _MOST_HELD_OUT = 50, 1024
# A plateau is so many updates, and at least so many epochs.
_PATIENT_UPDATES, _PATIENT_EPOCHS = 150, 3
_DECAY = 2.0  # Over the number of rows: the precision of a normal prior.

DETECTOR_OPTIONS = {"n_bins": 16}


@dataclass(frozen=True, kw_only=True)
class AutoregressiveRecipe(Recipe):
    """No ``sizes`` are "auto"."""

    # The share of a batch that trains the likelihood. The rest trains the conditionals.
    ordered_share: float = 0.5

    def stages(self, n_rows: int, streaming: bool) -> list[TrainMasked]:
        """Train each column's network until its loss on held-out rows stops falling."""
        size = 2 ** (n_rows // _N_BATCHES).bit_length() // 2
        size = int(np.clip(size, _SMALLEST_BATCH, _LARGEST_BATCH))
        options = self.layers[0].where_auto(
            batch_size=_CHUNK_BATCH if streaming else size,
            learning_rate=_RATE * (CONSTANT_SHARE if streaming else 1),
            n_iter=min(_N_EPOCHS, max(_MOST_VISITS // n_rows, 2)),
            l2_decay=_DECAY / max(n_rows, _FEWEST_ROWS),
            early_stopping=n_rows >= _FEWEST_ROWS and not streaming,
        )
        per_epoch = math.ceil(n_rows / options.batch_size)
        # Early stopping averages the weights, which does what a falling rate would.
        is_steady = streaming or options.early_stopping
        falls = "learning_rate" in options.auto and not is_steady
        options = options.where_auto(
            n_iter_no_change=max(_PATIENT_UPDATES // per_epoch, _PATIENT_EPOCHS),
        ).having(
            n_iter=1 if streaming else options.n_iter,
            schedule="linear" if falls else "constant",
            validation_fraction=min(
                options.validation_fraction, _MOST_HELD_OUT / n_rows
            ),
        )
        expected = _STREAM_ROWS if streaming else n_rows
        n_inputs, width = _SHAPES[max(each for each in _SHAPES if each <= expected)]
        stage = TrainMasked(
            options=options,
            sizes=self.sizes or [width, width],
            n_inputs=n_inputs,
            ordered_share=self.ordered_share,
        )
        return [stage]

    def stages_for(self, job: Job, before: Autoregressive | None) -> list[Stage]:
        n_rows = len(job.rows) + (before.n_rows if before and job.streaming else 0)
        (stage,) = self.stages(n_rows, job.streaming)
        count = len(cast(Mixed, job.codec).parts)
        sizes = [stage.n_inputs, *stage.sizes, N_OUTPUTS]
        n_weights = count * sum(map(math.prod, pairwise(sizes)))
        check_memory([count * x for x in sizes], stage.options, n_weights=n_weights)
        return [stage]

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        """Check one network; `stages_for` knows how many there are."""
        n_inputs = min(n_features, _SHAPES[max(_SHAPES)][0])
        check_memory([n_inputs, *self.sizes], self.layers[0], n_models)

    def _fits(self, trained_sizes: list[int]) -> bool:
        return self.sizes in ([], trained_sizes)


def autoregressive_options(estimator: object) -> Options:
    """Check the options, of which three more than usual may be "auto"."""
    names = "early_stopping", "n_iter_no_change", "l2_decay"
    auto = {name for name in names if str(getattr(estimator, name)) == "auto"}
    options = Options.of(estimator, **{name: getattr(Options, name) for name in auto})
    return options.having(auto=options.auto | auto, optimizer="adam")
