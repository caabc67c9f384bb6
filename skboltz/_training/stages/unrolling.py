"""The stage that unrolls a stack of RBMs, and tunes it to reconstruct its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.utils.extmath import randomized_svd

from ..._backend import Array
from ..._data.linear_code import LinearCode
from ..._data.ordering import read_sample
from ..._data.rows import FEW_ROWS, Rows, blocks
from ..._machines.belief import Belief
from ..._machines.state import Progress
from ..._machines.streams import draw_seed
from ..._machines.unrolled import Unrolled, mean_error, squared_errors
from ..._model.perceptron import Autoencoder, Perceptron
from ..._model.units import Units
from ..learners.backpropagation import Reconstruction
from ..loop.collapse import is_ruined, warn_of_collapse
from ..loop.driver import Driver
from ..loop.early_stopping import EarlyStopping, hold_out
from ..rectifying import FAINT, spread_of, standardized
from .base import Job, Stage

# An error under this much a column is never a collapse.
_LEAST_VARIANCE = 0.01


@dataclass(frozen=True)
class LinearJob(Job):
    """Its rows are in a linear code."""

    linear: LinearCode


@dataclass(frozen=True, kw_only=True)
class Unroll(Stage):
    """Tune an autoencoder by backpropagation; a stack of RBMs is unrolled first."""

    n_codes: int
    # The standard deviation of what is added to the codes, whose own starts at 1.
    noise: float
    name: str = "fine-tuning"

    def run(self, before: Belief | Unrolled, job: LinearJob) -> Unrolled:
        rows, options, streaming = job.rows, self.options, job.streaming
        start = (
            before.state if isinstance(before, Unrolled) else self._start(before, job)
        )
        start = start.having_counted(rows, add=streaming)

        def model(state: Progress[Autoencoder]) -> Unrolled:
            return Unrolled(state=state, linear=job.linear, **job.fields(options))

        learner = partial(
            Reconstruction,
            state=start,
            units=rows.units,
            options=options,
            noise=self.noise,
        )
        journal = job.journal.for_stage(None, model)
        driver = Driver(start, learner, rows, options, journal, streaming)
        errors = squared_errors(driver.ops, driver.learner.network, rows.units)
        error = partial(mean_error, driver.ops.on_numpy(errors))

        def stopping(held_out: Rows) -> EarlyStopping:
            patience = options.n_iter_no_change
            return EarlyStopping(driver.learner, lambda: -error(held_out), patience)

        driver.stop_early(stopping)
        watched = driver.rows.few()
        at_first = error(watched)
        tuned = driver.run(lambda: {"reconstruction_error": error(watched)})
        if journal.history and not streaming:
            least = min(each["reconstruction_error"] for each in journal.history)
            variance = max(read_sample(watched).var(axis=0).sum(), at_first)
            if is_ruined(least, max(variance, _LEAST_VARIANCE * rows.n_features)):
                symptom = "every epoch rebuilt the rows worse than their mean does"
                warn_of_collapse(symptom, options)
        return model(tuned)

    def _start(self, stack: Belief, job: Job) -> Progress[Autoencoder]:
        rows, options, seed = job.rows, self.options, draw_seed(job.rng)
        if options.early_stopping:  # Or the start would have an unfair lead on them.
            rows = hold_out(rows, options.validation_fraction, job.streaming)[0]
        width = max(rows.width, *stack.hidden_sizes)
        count = max(next(blocks(len(rows), width)).stop, FEW_ROWS)
        rng = np.random.default_rng(seed)
        sample = read_sample(rows, count, rng)
        rates = rows.units.smoothed(sample.mean(axis=0, keepdims=True), len(sample))
        if job.streaming and (n_lacking := FEW_ROWS - len(sample)) > 0:
            # Later chunks will vary in ways that a few rows do not.
            spreads = np.sqrt(rows.units.variance(rates))
            made_up = rng.normal(rates, spreads, (n_lacking, rows.n_features))
            sample = np.vstack([sample, made_up], dtype=np.float32)
        weights = stack.upward_weights
        return Progress(
            _unrolled(weights, sample, rows.units, rates, self.n_codes), seed
        )


def _unrolled(
    weights: Sequence[Array], sample: Array, units: Units, rates: Array, n_codes: int
) -> Autoencoder:
    """Start as PCA, in the shortcuts, beside deep paths whose last weights are 0.

    The encoder has the RBMs' weights and the decoder their transposes. Between them,
    the code predicts the top layer's field by least squares.
    """
    means, rng = sample.mean(axis=0, keepdims=True), np.random.default_rng(0)
    rank = min(n_codes, *sample.shape)
    axes = np.zeros((n_codes, sample.shape[1]), np.float32)
    axes[:rank] = randomized_svd(centred := sample - means, rank, random_state=0)[2]
    codes = centred @ axes.T
    codes /= (spread := spread_of(codes.ravel()))

    up, top_field = standardized(weights, sample)
    from_code = np.linalg.lstsq(codes, top_field, rcond=FAINT)[0]
    # A code that PCA leaves idle must reach the decoder, to get a gradient.
    is_idle = codes.std(axis=0) < FAINT
    from_code[is_idle] = rng.normal(0, n_codes**-0.5, from_code[is_idle].shape)
    transposes = [each.T for each in weights[:0:-1]]
    down, _ = standardized([from_code, *transposes], codes)

    # A mean moves by at most this much for a step of its field.
    slope = max(float(units.variance(rates).max()), FAINT)
    encoder = Perceptron(
        [*up.weights, np.zeros((top_field.shape[1], n_codes))],
        [*up.biases, -means @ axes.T / spread],
        shortcut=[axes.T / spread],
        is_rectified=True,
    )
    decoder = Perceptron(
        [*down.weights, np.zeros(weights[0].T.shape)],
        [*down.biases, units.field_for(rates)],
        shortcut=[axes * spread / slope],
        is_rectified=True,
    )
    return Autoencoder(encoder, decoder)
