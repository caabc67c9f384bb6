"""Stopping each member of a stack at its best loss on rows that it never saw."""

from collections.abc import Callable, Sequence

import numpy as np

from ..._backend import Array, Backend
from ..._data.folds import in_dealing_order
from ..._data.rows import Rows
from ..._data.targets import Targets
from ..._model.perceptron import rows_of

# A smaller gain in the mean loss, which is in nats, is not worth waiting for.
_LEAST_GAIN = 5e-4


def folds(
    rows: Rows, targets: Targets, count: int, fraction: float
) -> tuple[list[Rows], list[Rows]]:
    """Get each member's rows to learn from, and to be judged on.

    Several members share out all rows, and a single one holds out a ``fraction``. Each
    gets its share of every class. A class's only row is never held out, since nothing
    could have been learned about it. The split is the same every time.
    """
    assert rows.weight is not None
    codes = rows.labels if targets.is_class else None
    index = in_dealing_order(np.flatnonzero(rows.weight), codes)
    if len(index) < max(count, 2):
        which = " in classes of several rows" * targets.is_class
        raise ValueError(
            f"early_stopping needs {max(count, 2)} rows or more{which}; got "
            f"n_samples={len(index)}."
        )
    if count > 1:
        held = [index[member::count] for member in range(count)]
    else:
        size = min(max(round(fraction * len(index)), 1), len(index) - 1)
        held = [index[((np.arange(size) + 0.5) * len(index) / size).astype(int)]]
    masks = [np.bincount(each, minlength=len(rows.weight)) > 0 for each in held]
    return [rows.only(~each) for each in masks], [rows.only(each) for each in masks]


class MemberStopping:
    """Keeps each member's best ``candidates``, which have the ``parameters``' shapes.

    A member has stopped once ``patience`` epochs have not lowered its loss. Its steps
    then no longer count, so what it keeps does not depend on the others.
    """

    def __init__(
        self,
        ops: Backend,
        parameters: Sequence[Array],
        candidates: Sequence[Array],
        losses: Callable[[], Array],
        patience: int,
    ) -> None:
        self._parameters, self._candidates = parameters, candidates
        self._losses, self._patience = losses, patience
        self._best, self._least = list(map(ops.copy, candidates)), losses()
        # The loss at each member's last gain, and the epochs since then.
        self._mark = self._least
        self._n_stale = np.zeros(len(self._least), int)

    def judge(self) -> tuple[float, float]:
        losses = self._losses()
        is_better = (losses < self._least) & (self._n_stale < self._patience)
        for member in np.flatnonzero(is_better).tolist():
            for best, values in zip(self._best, self._candidates, strict=True):
                own = rows_of(member, len(losses), values)
                best[own] = values[own]
        self._least = np.where(is_better, losses, self._least)
        gains = is_better & (losses < self._mark - _LEAST_GAIN)
        self._mark = np.where(gains, losses, self._mark)
        self._n_stale = np.where(gains, 0, self._n_stale + 1)
        return -float(losses.mean()), float(self._n_stale.min() < self._patience)

    def restore_best(self) -> None:
        for values, best in zip(self._parameters, self._best, strict=True):
            values[...] = best
