"""The stage that unrolls a stack of RBMs, and tunes it to reconstruct its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from ..._backend import Array
from ..._backend.arrays import sigmoid
from ..._data.linear_code import LinearCode
from ..._data.ordering import sample_rows
from ..._data.rows import Rows, blocks
from ..._machines.belief import Belief
from ..._machines.state import Progress
from ..._machines.streams import draw_seed
from ..._machines.unrolled import Unrolled, mean_error, squared_errors
from ..._messages import warn
from ..._model.perceptron import Autoencoder, Perceptron
from ..._model.units import Units
from ..learners.backpropagation import Reconstruction
from ..loop.driver import Driver
from ..loop.early_stopping import hold_out
from ..options import Options
from .base import Job, Stage

# The start is measured on one block of rows, and on at least so many.
_FEWEST_ROWS = 256
# A spread under this is rounding error.
_FAINT = 1e-5
# A ruined model's error is so many times the variance, which has a floor a column.
_RUINED, _LEAST_VARIANCE = 1.3, 0.01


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

    @property
    def name(self) -> str:
        return "fine-tuning"

    def run(self, before: Belief | Unrolled, job: LinearJob) -> Unrolled:
        rows, options, streaming = job.rows, self.options, job.streaming
        start = (
            before.state if isinstance(before, Unrolled) else self._start(before, job)
        )
        start = replace(
            start,
            n_rows=len(rows) + streaming * start.n_rows,
            total_weight=rows.total_weight + streaming * start.total_weight,
        )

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
        driver.stop_early(lambda held_out: lambda: -error(held_out))
        watched = driver.rows.few()
        at_first = error(watched)
        tuned = driver.run(lambda: {"reconstruction_error": error(watched)})
        if journal.history and not streaming:
            errors_so_far = [each["reconstruction_error"] for each in journal.history]
            _warn_if_ruined(min(errors_so_far), at_first, watched, options)
        return model(tuned)

    def _start(self, stack: Belief, job: Job) -> Progress[Autoencoder]:
        rows, options, seed = job.rows, self.options, draw_seed(job.rng)
        if options.early_stopping:  # Or the start would have an unfair lead on them.
            rows = hold_out(rows, options.validation_fraction, job.streaming)[0]
        width = max(rows.width, *stack.hidden_sizes)
        count = max(next(blocks(len(rows), width)).stop, _FEWEST_ROWS)
        rng = np.random.default_rng(seed)
        sample = rows.read(sample_rows(rows, rng, count))
        rates = rows.units.smoothed(sample.mean(axis=0, keepdims=True), len(sample))
        if job.streaming and (n_lacking := _FEWEST_ROWS - len(sample)) > 0:
            # Later chunks will vary in ways that a few rows do not.
            spreads = np.sqrt(rows.units.variance(rates))
            made_up = rng.normal(rates, spreads, (n_lacking, rows.n_features))
            sample = np.vstack([sample, made_up], dtype=np.float32)
        weights = stack.upward_weights
        return Progress(
            _unrolled(weights, sample, rows.units, rates, self.n_codes), seed
        )


def _warn_if_ruined(
    error: float, at_first: float, rows: Rows, options: Options
) -> None:
    blocks = rows.weighted_blocks(np.float32)
    blind = max(float(each.var(axis=0).sum()) for each, _ in blocks)
    if error > _RUINED * max(blind, at_first, _LEAST_VARIANCE * rows.n_features):
        warn(
            "Training collapsed: every epoch reconstructed the rows worse than their "
            f"mean does. Try a lower learning_rate (now {options.learning_rate:g}).",
            ConvergenceWarning,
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
    codes /= (spread := _spread(codes.ravel()))

    up, up_biases, top_field = _standardized(weights, sample)
    from_code = np.linalg.lstsq(codes, top_field, rcond=_FAINT)[0]
    # A code that PCA leaves idle must reach the decoder, to get a gradient.
    is_idle = codes.std(axis=0) < _FAINT
    from_code[is_idle] = rng.normal(0, n_codes**-0.5, from_code[is_idle].shape)
    transposes = [each.T for each in weights[:0:-1]]
    down, down_biases, _ = _standardized([from_code, *transposes], codes)

    # A mean moves by at most this much for a step of its field.
    slope = max(float(units.variance(rates).max()), _FAINT)
    encoder = Perceptron(
        [*up, np.zeros((top_field.shape[1], n_codes))],
        [*up_biases, -means @ axes.T / spread],
        shortcut=[axes.T / spread],
        is_rectified=True,
    )
    decoder = Perceptron(
        [*down, np.zeros(weights[0].T.shape)],
        [*down_biases, units.field_for(rates)],
        shortcut=[axes * spread / slope],
        is_rectified=True,
    )
    return Autoencoder(encoder, decoder)


def _standardized(
    weights: Sequence[Array], values: Array
) -> tuple[list[Array], list[Array], Array]:
    """Scale and bias rectified layers so that each field has mean 0 and variance 1.

    Also return the last layer's field.
    """
    scaled, biases = [], []
    for each in weights:
        field = values @ each
        scaled.append(each / (spreads := _spread(field)))
        biases.append(-field.mean(axis=0, keepdims=True) / spreads)
        field = field / spreads + biases[-1]
        values = field * sigmoid(field)
    return scaled, biases, field


def _spread(values: Array) -> Array:
    spreads = values.std(axis=0)
    return np.where(spreads > _FAINT, spreads, 1)
