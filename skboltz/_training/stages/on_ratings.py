"""Variational Bayes for `Ratings`: exact steps, with no rate and no penalty to choose.

The columns' weights have one normal prior, which is learned from them. Its mean is what
all columns share, such as a generous rater, and it shrinks unused hidden units to 0.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..._backend import Array
from ..._data.rows import blocks
from ..._inference.ratings import Ratings, observed_rows, summed
from ..._machines.base import Figures, Trained
from .base import Job, Stage

# As shares of the cells' variance. Vague first weights would end all hidden units.
_FIRST_NOISE, _FIRST_SPREAD, _LEAST_NOISE = 0.5, 0.01, 1e-4


@dataclass(frozen=True, kw_only=True)
class TrainedRatings(Trained):
    ratings: Ratings


@dataclass(frozen=True, kw_only=True)
class VariationalBayes(Stage):
    """Sweep over the rows. A chunk is added to what the model knows already."""

    size: int

    def shown(self) -> Figures:
        return {"stage": "training", "n_iter": self.options.n_iter}

    def run(self, before: TrainedRatings | None, job: Job) -> TrainedRatings:
        cells, weight = observed_rows(job.rows.table, job.rows.weight)
        model = (
            before.ratings if before else _started(cells, weight, self.size, job.rng)
        )
        model = replace(model, levels=np.union1d(model.levels, cells.data))
        first, n_iter = len(before.history) + 1 if before else 1, self.options.n_iter
        try:
            with job.journal.stage(n_iter, lambda: model) as hooks:
                for epoch in range(first, first + n_iter):
                    hooks.begin()
                    model = _swept(
                        model, cells, weight / model.mean_weight, job.streaming
                    )
                    if hooks.end({"epoch": epoch, "noise_variance": model.noise}, None):
                        break
        except KeyboardInterrupt:
            job.journal.note_interruption()
        return TrainedRatings(ratings=model, **job.fields())


def _started(
    observed: sparse.csr_array, weight: Array, n_hidden: int, rng: np.random.Generator
) -> Ratings:
    variance, n_columns = observed.data.var(), observed.shape[1]
    weights = rng.normal(0, np.sqrt(variance / n_hidden), (n_columns, n_hidden + 1))
    weights[:, -1] = observed.data.mean()
    spreads = variance * np.r_[[_FIRST_SPREAD / n_hidden] * n_hidden, 1]
    precisions = np.tile(np.diag(1 / spreads), (n_columns, 1, 1))
    noise, levels = float(_FIRST_NOISE * variance), np.unique(observed.data)
    return Ratings(precisions, weights / spreads, noise, levels, float(weight.mean()))


def _swept(
    model: Ratings, observed: sparse.csr_array, weight: Array, streaming: bool
) -> Ratings:
    means, products = model.weights
    # By column, over its observed rows: hidden units by cells, and by themselves.
    with_cells, with_hidden = np.zeros(means.shape), np.zeros(products.shape)
    for part in blocks(len(weight), products[0].size):
        hidden, squares = model.hidden(cells := observed[part])
        with_cells += cells.T @ (weight[part, None] * hidden)
        with_hidden += summed(cells.T, weight[part, None, None] * squares)

    precision, shift, noise = model.precisions, model.shifts, model.noise
    if not streaming:
        centre = means.mean(axis=0)
        precision = np.linalg.inv(products.mean(axis=0) - np.outer(centre, centre))
        shift = precision @ centre
    model = replace(
        model,
        precisions=precision + with_hidden / noise,
        shifts=shift + with_cells / noise,
    )
    if streaming or not observed.nnz:
        return model
    (means, products), counts = model.weights, np.diff(observed.indptr)
    errors = weight @ observed.power(2).sum(axis=1) - 2 * np.vdot(means, with_cells)
    noise = (errors + np.vdot(products, with_hidden)) / (weight @ counts)
    return replace(model, noise=max(float(noise), _LEAST_NOISE * model.levels.var()))
