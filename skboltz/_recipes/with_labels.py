"""What the fits that learn from labels do."""

from dataclasses import dataclass

from .._machines.labelled import Labelled
from .._machines.tuned import Tuned
from .._training.options import Options
from .._training.stages import FineTune, LabelledJob, Stage, TrainWithLabel
from .base import Recipe
from .likelihood import (
    BATCHES_PER_EPOCH,
    CONSTANT_SHARE,
    MAX_EPOCHS,
    MAX_TINY_EPOCHS,
    MIN_BATCH,
    affordable_epochs,
)
from .memory import check_memory

# Adam's rate does not depend on the data's scale.
_RATES = {"adam": 0.003, "sgd": 0.3}
# The loss has settled after so many updates and so many epochs.
_N_UPDATES, _MIN_EPOCHS, _MAX_BATCH = 3000, 30, 128
_SCARCE_LABELS = 0.1  # As a share of the rows of pretraining.


@dataclass(frozen=True, kw_only=True)
class LabelledRBMRecipe(Recipe):
    n_classes: int
    # As in `HybridUpdate`.
    discriminative: bool
    generative: float

    def stages_for(self, job: LabelledJob, before: Labelled | None) -> list[Stage]:
        (size,), rows = self.sizes, job.all_rows or job.rows
        if not len(rows):
            if before is None:
                raise ValueError("The first chunk needs a labelled row of some weight.")
            return []
        n_weights = size * (rows.n_features + self.n_classes)
        options = resolve_supervised(
            self.layers[0], len(rows), n_weights, job.streaming
        )
        return [
            TrainWithLabel(
                options=options,
                size=size,
                discriminative=self.discriminative,
                generative=self.generative,
            )
        ]

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        check_memory([n_features, *self.sizes, self.n_classes], self.layers[0])


def fine_tuning(options: Options, job: LabelledJob, model: Tuned) -> list[Stage]:
    """List what follows the stages of the pretrained model.

    Scarce labels are soon fitted. Plain gradients then fade, and leave the pretrained
    weights alone, whereas Adam's steps keep their length.
    """
    n_rows = max(len(job.rows), 1)
    is_gentle = job.targets.is_class and "learning_rate" in options.auto
    is_gentle &= n_rows < _SCARCE_LABELS * model.pretrained.bottom.n_rows
    n_weights = sum(each.size for each in model.state.network.parameters)
    optimizer = "sgd" if is_gentle and not job.streaming else "adam"
    options = resolve_supervised(options, n_rows, n_weights, job.streaming, optimizer)
    return [FineTune(options=options)]


def resolve_supervised(
    options: Options,
    n_rows: int,
    n_weights: int,
    streaming: bool,
    optimizer: str = "adam",
) -> Options:
    """Choose each "auto" for training on labels."""
    size = min(max(n_rows // BATCHES_PER_EPOCH, MIN_BATCH), _MAX_BATCH)
    options = options.where_auto(
        optimizer=optimizer,
        schedule="linear" if "learning_rate" in options.auto else "constant",
        batch_size=MIN_BATCH if streaming else size,
    )
    rate = _RATES[options.optimizer]
    rate *= 1 if options.optimizer == "adam" else 1 - options.momentum
    if streaming:
        return options.where_auto(learning_rate=rate).having(
            n_iter=1, schedule="constant"
        )
    wanted = max(_N_UPDATES * options.batch_size / n_rows, _MIN_EPOCHS)
    wanted = MAX_EPOCHS if options.early_stopping else min(wanted, MAX_TINY_EPOCHS)
    return options.where_auto(
        learning_rate=rate * (CONSTANT_SHARE if options.schedule == "constant" else 1),
        n_iter=affordable_epochs(wanted, n_rows, n_weights),
    )
