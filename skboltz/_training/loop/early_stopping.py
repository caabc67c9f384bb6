"""Early stopping: holding rows out, and keeping the model that scores best on them."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ..._data.rows import MAX_KEPT_ENTRIES, Rows
from ..learners.base import Learner

# A plateau may be only the noise of large steps, so the first ones lower the rate.
_SHARES_OF_THE_RATE = 1, 1 / 3, 1 / 9, 1 / 27, 0


def refuse_chunks(streaming: bool) -> None:
    if streaming:
        raise ValueError("partial_fit cannot stop early. Set early_stopping=False.")


def hold_out(rows: Rows, fraction: float, streaming: bool) -> tuple[Rows, Rows]:
    """Split the same way every time, so that no layer or warm start sees those rows."""
    refuse_chunks(streaming)
    if len(rows) < 2:
        raise ValueError("early_stopping needs 2 rows or more; got n_samples=1.")
    n_held_out = min(max(round(fraction * len(rows)), 1), len(rows) - 1)
    most = max(MAX_KEPT_ENTRIES // rows.width, 1)
    n_held_out = rows.storage.affordable(n_held_out, most)
    kept, held_out = rows.split(n_held_out, np.random.default_rng(0))
    return kept, held_out.fetched()


class Stopping(Protocol):
    def judge(self) -> tuple[float, float]:
        """Return the epoch's score, and the share of the rate to go on with, or 0."""

    def restore_best(self) -> None: ...


class EarlyStopping:
    """Follows the score of a learner, and keeps its best values."""

    def __init__(
        self, learner: Learner, score: Callable[[], float], patience: int
    ) -> None:
        self._learner, self._score, self._patience = learner, score, patience
        self._n_plateaus, self._n_stale, self._best_score = 0, 0, 0.0
        self._keep(score())

    def judge(self) -> tuple[float, float]:
        score = self._score()
        self._n_stale += 1
        if score > self._best_score:
            self._keep(score)
        elif self._n_stale == self._patience:
            self._n_plateaus, self._n_stale = self._n_plateaus + 1, 0
            self.restore_best()
            self._best_score = self._score()  # The best of many noisy scores was lucky.
        return score, _SHARES_OF_THE_RATE[self._n_plateaus]

    def restore_best(self) -> None:
        for values, best in zip(self._learner.learned, self._best, strict=True):
            values[...] = best

    def _keep(self, score: float) -> None:
        self._best_score, self._n_stale = score, 0
        self._best = list(map(self._learner.ops.copy, self._learner.learned))
