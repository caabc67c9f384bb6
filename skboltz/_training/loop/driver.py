"""The one epoch loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from ..._backend import Backend, backend_at_hand, backend_for
from ..._data.rows import Rows
from ..._machines.state import Progress
from ..._machines.streams import Stream
from ..learners.base import Learner
from ..options import Options
from .cluster import ClusterPasses
from .early_stopping import Stopping, hold_out
from .journal import Figures, Journal
from .passes import Passes

Start = TypeVar("Start", bound=Progress[Any])
Kind = TypeVar("Kind", bound=Learner)

# Past this, energies could overflow float32.
_LARGEST_WEIGHT = 1e10


class Driver(Generic[Start, Kind]):
    """Trains a learner for ``n_iter`` epochs, from ``start``, where the rows are.

    ``streaming`` says that the rows are one chunk of many.
    """

    def __init__(
        self,
        start: Start,
        make_learner: Callable[[Backend], Kind],
        rows: Rows,
        options: Options,
        journal: Journal,
        streaming: bool = False,
        ops: Backend | None = None,
    ) -> None:
        self._start, self._make_learner, self._options = start, make_learner, options
        self.rows, self._journal, self._streaming = rows, journal, streaming
        # A cluster's client only watches, and need not have the workers' device.
        choose = backend_at_hand if rows.storage.client else backend_for
        self.ops = ops or choose(np.float32, options.device)
        # The count of epochs picks the stream, so a saved model goes on as it would.
        self.rng = Stream.TRAINING.of(start.seed, start.n_epochs)
        self.ops.seed(self.rng)
        self.learner = make_learner(self.ops)
        self.stopping: Stopping | None = None
        self._n_epochs = 0

    def stop_early(self, judge_on: Callable[[Rows], Stopping]) -> None:
        """If the options say so, hold some of `rows` out, to judge each epoch by."""
        if self._options.early_stopping and not self._journal.is_interrupted:
            fraction = self._options.validation_fraction
            self.rows, held_out = hold_out(self.rows, fraction, self._streaming)
            self.stopping = judge_on(held_out)

    def run(self, measure: Callable[[], Figures], beside: Sequence[Rows] = ()) -> Start:
        """Return the new progress. Ctrl-C ends the training, and the journal notes it.

        ``measure`` gives each epoch's figures. ``beside`` is as in `Passes`.
        """
        journal, passes, share = self._journal, self._passes(beside), 1.0
        n_iter = 0 if journal.is_interrupted else self._options.n_iter
        try:
            with journal.stage(n_iter, lambda: self._result(passes)) as hooks:
                for epoch in range(n_iter):
                    hooks.begin()
                    rate = self.learner.optimizer.scheduled(np.array(epoch / n_iter))
                    count = self._start.n_epochs + epoch + 1
                    figures = {"epoch": count, "learning_rate": share * float(rate)}
                    passes.run(epoch, share, self.rng)
                    self._check_finite()
                    figures |= measure()
                    if self.stopping is not None:
                        figures["validation_score"], share = self.stopping.judge()
                    self._n_epochs += 1
                    if hooks.end(figures, None) or journal.is_interrupted or not share:
                        break
        except KeyboardInterrupt:
            journal.note_interruption()
            self._check_finite()
        if self.stopping is not None:
            self.stopping.restore_best()
        return self._result(passes)

    def _passes(self, beside: Sequence[Rows]) -> Passes | ClusterPasses:
        start = self._start
        # In a chunk, a row of this weight is drawn once.
        mean_weight = start.total_weight / start.n_rows if self._streaming else None
        work = self.rows, self._options, start.n_updates, mean_weight
        if self.rows.storage.client:
            return ClusterPasses(self.learner, self._make_learner, *work)
        return Passes(self.learner, *work, beside)

    def _result(self, passes: Passes | ClusterPasses) -> Start:
        learned: Start = self.learner.export(self._start)
        n_epochs = self._start.n_epochs + self._n_epochs
        return replace(learned, n_epochs=n_epochs, n_updates=passes.n_updates)

    def _check_finite(self) -> None:
        parameters, rate = self.learner.parameters, self._options.learning_rate
        extremes = [(float(each.min()), float(each.max())) for each in parameters]
        if not np.abs(extremes).max() < _LARGEST_WEIGHT:
            raise ValueError(
                "Training diverged: the weights are huge or not finite. Lower "
                f"learning_rate (now {rate:g}), or leave it at 'auto'."
            )
