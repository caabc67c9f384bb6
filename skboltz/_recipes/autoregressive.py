"""What the fit of an autoregressive model does."""

import math
from dataclasses import dataclass
from itertools import pairwise

from .._machines.autoregressive import Autoregressive
from .._training.options import Options
from .._training.stages import Job, Stage, TrainMasked
from .base import Recipe
from .likelihood import CONSTANT_SHARE, affordable_epochs
from .memory import check_memory

# Adam's rate, for a whole batch; a chunk has smaller ones, to get its updates.
_RATE, _BATCH, _CHUNK_BATCH = 0.006, 128, 32
# Each visit of a row has a new mask, so many epochs still teach something.
_N_EPOCHS, _MIN_UPDATES = 200, 400
# As a share of an RBM's ceiling: a row passes forward and back through all weights.
_WORK_FACTOR = 2.5
# Fewer held-out rows than a tenth of these cannot tell when to stop, and more than
# the second number tell it no better.
FEWEST_ROWS, _MOST_HELD_OUT = 50, 1024
# A plateau is so many updates, and at least so many epochs.
_PATIENT_UPDATES, _PATIENT_EPOCHS = 150, 3
_DECAY = 2.0  # Over the number of rows: the precision of a normal prior.


# Fills and outlier scores gain by more regularisation than draws do.
_SMOOTH_DECAY, _SMOOTH_DROPOUT = 10.0, 0.15
# The detector trains several models, so they are small.
DETECTOR_OPTIONS = {"n_components": (128, 128), "n_bins": 16}


@dataclass(frozen=True, kw_only=True)
class AutoregressiveRecipe(Recipe):
    def stages(self, n_rows: int, n_units: int, streaming: bool) -> list[Stage]:
        """Train until the likelihood of some held-out rows stops rising."""
        options = self.layers[0]
        size = _CHUNK_BATCH if streaming else min(_BATCH, n_rows)
        options = options.where_auto(
            batch_size=size,
            learning_rate=_RATE * (CONSTANT_SHARE if streaming else 1),
            l2_decay=_DECAY / max(n_rows, FEWEST_ROWS),
            early_stopping=n_rows >= FEWEST_ROWS and not streaming,
        )
        per_epoch = math.ceil(n_rows / options.batch_size)
        n_weights = sum(map(math.prod, pairwise([n_units, *self.sizes, n_units])))
        wanted = max(_N_EPOCHS, _MIN_UPDATES / per_epoch)
        options = options.where_auto(
            n_iter=affordable_epochs(wanted, n_rows, int(_WORK_FACTOR * n_weights)),
            n_iter_no_change=max(_PATIENT_UPDATES // per_epoch, _PATIENT_EPOCHS),
        ).having(
            schedule="linear"
            if "learning_rate" in options.auto and not streaming
            else "constant",
            validation_fraction=min(
                options.validation_fraction, _MOST_HELD_OUT / n_rows
            ),
        )
        options = options.having(n_iter=1) if streaming else options
        return [TrainMasked(options=options, sizes=self.sizes)]

    def stages_for(self, job: Job, before: Autoregressive | None) -> list[Stage]:
        n_rows = len(job.rows) + (before.n_rows if before and job.streaming else 0)
        return self.stages(n_rows, job.rows.n_features, job.streaming)

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        check_memory([n_features, *self.sizes, n_features], self.layers[0], n_models)


def autoregressive_options(estimator: object) -> Options:
    """Check the options, of which three more than usual may be "auto"."""
    names = "early_stopping", "n_iter_no_change", "l2_decay"
    auto = {name for name in names if str(getattr(estimator, name)) == "auto"}
    options = Options.of(estimator, **{name: getattr(Options, name) for name in auto})
    return options.having(auto=options.auto | auto, optimizer="adam")


def smooth_options(n_rows: int) -> dict[str, object]:
    """Get the options of the default model of the imputer and of the detector."""
    decay = _SMOOTH_DECAY / max(n_rows, FEWEST_ROWS)
    return {"l2_decay": decay, "dropout": _SMOOTH_DROPOUT}
