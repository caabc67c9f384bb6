"""What the fits that learn from labels do.

`FineTuningRecipe` is that of the deep classifiers and the regressor, and
`LabelledRBMRecipe` that of `RBMClassifier`.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._data.codecs import Codec
from .._data.folds import in_dealing_order
from .._data.ordering import is_continuous
from .._machines.density import EnergyBased
from .._machines.labelled import Labelled
from .._machines.tuned import Tuned
from .._training.options import Options
from .._training.stages import FineTune, LabelledJob, Stage, TrainWithLabel
from .base import START_ANEW, Recipe
from .likelihood import (
    BATCHES_PER_EPOCH,
    CONSTANT_SHARE,
    MAX_EPOCHS,
    MAX_TINY_EPOCHS,
    MIN_BATCH,
    affordable_epochs,
    patience,
    scheduled,
)
from .memory import check_memory, count_weights

# The loss has settled after so many updates and so many epochs.
_N_UPDATES, _MIN_EPOCHS, MAX_BATCH = 3000, 30, 128
# Adam's rate does not depend on the data's scale.
_RATES = {"adam": 0.003, "sgd": 0.3}
_SCARCE_LABELS = 0.1  # As a share of the rows of pretraining.

# Early stopping judges a running average of the weights, which takes out the noise of
# long steps. So its rate never falls, and Adam's is higher.
_AVERAGED_RATE, _AVERAGED_TABLE_RATE, _AVERAGED_BATCHES = 0.004, 0.008, 8
# Fewer rows cannot tell when to stop.
_FEWEST_JUDGES = 10
# On more rows one network does about as well as several. The large networks of other
# input than tables are also bounded in their rows times weights.
_N_NETWORKS, _MOST_SHARED_ROWS, _MOST_SHARED_WORK = 5, 20_000, 5e8
# So many pixels repeat each other, and a network should not lean on a few of them.
_MANY_PIXELS, _PIXEL_DROPOUT = 64, 0.2


@dataclass(frozen=True, kw_only=True)
class FineTuningRecipe:
    """A default `DBNClassifier` takes these steps, and a later call only the last.

    1. A `DBNTransformer` with the options of `default_pretraining` learns from all
       rows, as in steps 1 and 2 of `deep`. A frozen estimator is taken as it is.
    2. `FineTune` unrolls it into ``n_networks`` perceptrons, each under a new output
       layer. For a table they also get rectified units, gates and a linear shortcut.
    3. It tunes them by backpropagation, with Adam and dropout. Each holds out other
       rows, stops when these gain no more, and keeps its best running average of the
       weights. `stages` says when there is no stop, or only one network.
    """

    options: Options
    n_networks: int | Literal["auto"]

    @staticmethod
    def default_pretraining(kind: type[Codec], is_class: bool) -> dict[str, object]:
        """Get the default estimator's options. Nothing is drawn from it."""
        if not kind.reads_tables:
            return {"balance": False}
        # A regressor takes several times the epochs, and gains little by more units.
        sizes = (128, 128) if is_class else (64, 64)
        # Labels hang on what single columns say, which longer pretraining blurs.
        return {"balance": False, "hidden_layer_sizes": sizes, "n_iter": 3}

    def stages(self, job: LabelledJob, before: Tuned | EnergyBased) -> list[Stage]:
        """List what follows the pretraining.

        Scarce labels are soon fitted. Plain gradients then fade, and leave the
        pretrained weights alone, whereas Adam's steps keep their length. So they need
        no stop, for which the labels could not be spared. A table's network gains too
        little from pretraining for that to pay.
        """
        options, count = self.options, self._kept_count(before)
        pretrained = before.pretrained if isinstance(before, Tuned) else before
        n_rows, is_table = max(len(job.rows), 1), job.codec.reads_tables
        n_weights = sum(each.size for each in pretrained.unrolled().parameters)
        n_weights += pretrained.hidden_sizes[-1] * job.targets.table.shape[1]

        is_gentle = job.targets.is_class and "learning_rate" in options.auto
        is_gentle &= n_rows < _SCARCE_LABELS * pretrained.bottom.n_rows
        optimizer = "sgd" if is_gentle and not (job.streaming or is_table) else "adam"
        if optimizer == "adam" or "optimizer" not in options.auto:
            options = _with_stopping(options, job, count or 1)
        if count is None:
            is_small = n_rows <= _MOST_SHARED_ROWS and _n_judges(job) >= _N_NETWORKS
            is_small &= is_table or n_rows * n_weights <= _MOST_SHARED_WORK
            count = _N_NETWORKS if options.early_stopping and is_small else 1
        options = _resolved(options, job, n_rows, count * n_weights, optimizer)
        return [FineTune(options=options, n_networks=count)]

    def check_memory(self, sizes: list[int]) -> None:
        """Refuse what fine-tuning cannot hold, before pretraining takes its time."""
        count = 1 if self.n_networks == "auto" else self.n_networks
        check_memory(sizes, self.options, n_weights=count * count_weights(sizes))

    def _kept_count(self, before: Tuned | EnergyBased) -> int | None:
        """Count the networks, if the user or an earlier call has settled that."""
        if not isinstance(before, Tuned):
            return None if self.n_networks == "auto" else self.n_networks
        if self.n_networks not in ("auto", count := before.state.network.n_members):
            raise ValueError(
                f"n_networks is now {self.n_networks}, but the model was trained with "
                f"{count}. {START_ANEW}"
            )
        return count


@dataclass(frozen=True, kw_only=True)
class LabelledRBMRecipe(Recipe):
    # As in `HybridUpdate`.
    discriminative: bool
    generative: float

    def stages(self, job: LabelledJob, before: Labelled | None) -> list[Stage]:
        (size,), rows = self.sizes, job.all_rows or job.rows
        if not len(rows):
            if before is None:
                raise ValueError("The first chunk needs a labelled row of some weight.")
            return []
        sizes = [rows.n_features, size, job.targets.table.shape[1]]
        check_memory(sizes, options := self.layers[0])
        if self.discriminative:  # A density is not cut short by its labels.
            options = _with_stopping(options, job, 1)
        stage = TrainWithLabel(
            options=_resolved(options, job, len(rows), count_weights(sizes)),
            size=size,
            discriminative=self.discriminative,
            generative=self.generative,
        )
        return [stage]


def supervised_options(estimator: object) -> Options:
    return Options.of(estimator, "early_stopping", "n_iter_no_change", "input_dropout")


def _with_stopping(options: Options, job: LabelledJob, n_folds: int) -> Options:
    """Let held-out rows end a whole fit whose length the user has left open."""
    stops = "n_iter" in options.auto and not job.streaming
    stops = stops and _n_judges(job) >= max(_FEWEST_JUDGES, n_folds)
    return options.where_auto(early_stopping=stops)


def _n_judges(job: LabelledJob) -> int:
    """Count the rows that could be held out."""
    assert job.rows.weight is not None
    codes = job.rows.labels if job.targets.is_class else None
    return len(in_dealing_order(np.flatnonzero(job.rows.weight), codes))


def _resolved(
    options: Options,
    job: LabelledJob,
    n_rows: int,
    n_weights: int,
    optimizer: str = "adam",
) -> Options:
    """Choose each other "auto" for training on labels."""
    stops = options.early_stopping
    size = n_rows // (_AVERAGED_BATCHES if stops else BATCHES_PER_EPOCH)
    options = scheduled(options, job.streaming, is_averaged=stops).where_auto(
        optimizer=optimizer,
        batch_size=MIN_BATCH if job.streaming else min(max(size, MIN_BATCH), MAX_BATCH),
    )
    rate = _RATES[options.optimizer]
    rate *= 1 if options.optimizer == "adam" else 1 - options.momentum
    if job.streaming:
        return options.where_auto(learning_rate=rate)
    if not stops:
        return until_settled(options, rate, n_rows, n_weights)
    if options.optimizer == "adam":
        rate = _AVERAGED_TABLE_RATE if job.codec.reads_tables else _AVERAGED_RATE
    return options.where_auto(
        learning_rate=rate,
        n_iter=affordable_epochs(MAX_EPOCHS, n_rows, n_weights),
        n_iter_no_change=patience(options, n_rows, n_updates=100, n_epochs=5),
        input_dropout=_PIXEL_DROPOUT * _classifies_pixels(job),
    )


def until_settled(
    options: Options, rate: float, n_rows: int, n_weights: int
) -> Options:
    """Choose the rate and the epochs of backpropagation that runs to its end."""
    wanted = max(_N_UPDATES * options.batch_size / n_rows, _MIN_EPOCHS)
    return options.where_auto(
        learning_rate=rate * (CONSTANT_SHARE if options.schedule == "constant" else 1),
        n_iter=affordable_epochs(min(wanted, MAX_TINY_EPOCHS), n_rows, n_weights),
    )


def _classifies_pixels(job: LabelledJob) -> bool:
    is_wide = job.rows.n_features >= _MANY_PIXELS and not job.codec.reads_tables
    return job.targets.is_class and is_wide and is_continuous(job.rows)
