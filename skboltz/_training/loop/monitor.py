"""Figures for each epoch, and a last look for a model that has collapsed."""

from collections.abc import Sequence

import numpy as np

from ..._backend import Array, Backend
from ..._data.ordering import read_sample
from ..._data.rows import Rows
from ..._inference.gibbs import states_near
from ..._inference.mean_field import settle
from ..._model.network import Network, pseudo_likelihood
from ..options import Options
from .collapse import warn_of_collapse
from .journal import Figures

# The sample grows with the data, so that it costs a small share of an epoch.
_MIN_ROWS, _MAX_ROWS, _ROWS_PER_SAMPLED = 64, 256, 200
# Pseudo-likelihood costs several updates a row, so a large model of small data scores
# only a part of the sample.
_MIN_SCORED, _ROWS_PER_SCORED, _FREE_WORK = 4, 128, 2**19

# A unit whose mean moves by less than this across the sample is constant.
_STILL = 1e-4
_MIN_LIVE_SHARE = 0.1


class Monitor:
    """Watches a network that is being trained in place, on a fixed sample of rows."""

    def __init__(
        self,
        ops: Backend,
        rows: Rows,
        network: Network,
        offsets: Sequence[Array],
        n_mean_field: int,
        rng: np.random.Generator,
    ) -> None:
        size = min(max(len(rows) // _ROWS_PER_SAMPLED, _MIN_ROWS), _MAX_ROWS, len(rows))
        self._ops, self._network, self._rates = ops, network, ops.fetch(offsets[0])
        sample = read_sample(rows, size, rng, ops.dtype)
        self._visible = np.where(np.isnan(sample), self._rates, sample)
        visible = ops.load(self._visible)
        reconstruction, *hidden = network.new_states(ops, len(sample))
        n_free = _FREE_WORK // network.n_parameters
        self._n_scored = max(len(rows) // _ROWS_PER_SCORED, n_free, _MIN_SCORED)
        self._means = visible, reconstruction, *hidden

        def infer(_: Array) -> None:
            settle(ops, network, [visible, *hidden], offsets, n_mean_field)
            network.field(ops, reconstruction, 0, [visible, *hidden])
            network.units[0].reconstruct(ops, reconstruction, visible)

        self._infer = ops.scanner(infer)

    def measure(self) -> Figures:
        self._refresh()
        error = np.square(self._reconstruction - self._visible, dtype=np.float64)
        figures = {"reconstruction_error": float(error.mean())}
        if self._hidden:
            figures["hidden_activity"] = float(np.hstack(self._hidden).mean())
        stride = -(-len(error) // self._n_scored)
        if (score := self._pseudo_likelihood(stride)) is not None:
            figures["pseudo_likelihood"] = score
        return figures

    def data_states(self, n_rows: int) -> list[Array]:
        """Draw states of all layers close to some of the rows."""
        self._refresh()
        stride = max(1, len(self._visible) // n_rows)
        means = [each[::stride][:n_rows] for each in (self._visible, *self._hidden)]
        return list(map(self._ops.fetch, states_near(self._ops, self._network, means)))

    def warn_if_collapsed(self, options: Options) -> None:
        self._refresh()
        if self._visible.var(axis=0).max() < _STILL:
            return  # Constant data rightly has constant features.
        units = self._network.units[0].converted(self._ops.fetch)
        score = self._pseudo_likelihood()
        if units.is_ruined(self._visible, self._rates, self._reconstruction, score):
            warn_of_collapse("the model is far worse than independent columns", options)
        elif self._hidden:
            means = min(self._hidden, key=_live_share)
            if (share := _live_share(means)) < _MIN_LIVE_SHARE:
                symptom = f"{1 - share:.0%} of a layer's hidden units are constant"
                is_saturated = np.median(means * (1 - means)) < _STILL
                warn_of_collapse(symptom, options, is_idle=not is_saturated)

    def _pseudo_likelihood(self, stride: int = 1) -> float | None:
        if not self._network.is_restricted or self._network.has_gains:
            return None
        scores = pseudo_likelihood(self._ops, self._network, self._means[0][::stride])
        return None if scores is None else float(scores.mean())

    def _refresh(self) -> None:
        self._infer(np.zeros((1, 1)))
        self._reconstruction, *self._hidden = map(self._ops.fetch, self._means[1:])


def _live_share(means: Array) -> float:
    return float(np.mean(np.ptp(means, axis=0) > _STILL))
