"""The job of training on labels, and the stage of an RBM that has a label."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._backend import Array
from ..._data.rows import Rows
from ..._data.targets import Targets
from ..._machines.labelled import Labelled, class_shares
from ..._machines.state import State
from ..._machines.streams import draw_seed
from ..learners.hybrid import HybridUpdate
from ..row_statistics import with_label_statistics
from ..starts import initial_labelled_state
from ..supervised import train_on_labels
from .base import Job, Stage


@dataclass(frozen=True)
class LabelledJob(Job):
    """Its rows have labels, and their weights for those: 0 for a row that has none."""

    targets: Targets
    # The same table with the rows' own weights, if those with no label may count too.
    all_rows: Rows | None = None


@dataclass(frozen=True, kw_only=True)
class TrainWithLabel(Stage):
    """Train an RBM over the features and a label; see `HybridUpdate`."""

    size: int
    discriminative: bool
    generative: float

    def run(self, before: Labelled | None, job: LabelledJob) -> Labelled:
        known, n_classes = job.rows, job.targets.table.shape[1]
        assert known.labels is not None
        counts: Array = np.bincount(known.labels, known.weight, n_classes + 1)[:-1]
        counts = counts + (before.counts if before and job.streaming else 0)
        rows = job.all_rows or known
        if before is None:
            # One chunk says little about the classes, and biases move slowly.
            shares = class_shares(np.ones(n_classes) if job.streaming else counts)
            state = initial_labelled_state(rows, self.size, shares, draw_seed(job.rng))
        else:
            state = before.state.having_seen(rows, add=job.streaming)

        def model(state: State) -> Labelled:
            return Labelled(state=state, counts=counts, **job.fields(self.options))

        learner = partial(
            HybridUpdate,
            state=state,
            options=self.options,
            discriminative=self.discriminative and bool(known),
            generative=self.generative,
            has_unlabelled=bool(job.all_rows),
        )
        state = train_on_labels(
            replace(state, lead=None),
            learner,
            known,
            job.targets,
            self.options,
            job.journal.for_stage(None, model),
            streaming=job.streaming,
            unlabelled=job.all_rows and rows.only(known.labels == n_classes),
        )
        return model(
            job.journal.run_to_completion(partial(with_label_statistics, state, rows))
        )
