"""Whether a network's own statistics are those of its training data.

Pseudo-likelihood and reconstruction error look only next to the data, so they cannot
see modes that have the wrong weight. Annealed chains with their weights can.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from .._backend import Array
from .._inference.gibbs import resample, sample_above
from .._inference.origins import warped
from .._model.network import Network
from .annealing import Path

# Weight that falls on very few chains is itself a sign, so it excuses no more noise.
_LEAST_SAMPLE_SIZE = 16
_LIKELY, _SURE = 2, 3.5  # Standard errors.
# Chains stay at the model for this share of their steps, to average its quick moves.
_STAY = 0.5
# What the rows of a sampler are worth, as independent draws.
_ROWS_PER_DRAW, _MAX_DRAWS = 3, 200


class Diagnosis(NamedTuple):
    """Errors are those of a column's mean, on the scale of a probability."""

    column: int
    error: float
    # The largest error, once each is lessened by what noise usually, or ever, adds.
    likely_error: float
    sure_error: float
    log_partition: float


def diagnose(
    path: Path,
    means: Array,
    uncertainty: Array | float,
    tolerance: float,
    runs: Sequence[tuple[int, int]],
    descent: Sequence[Network] = (),
) -> Diagnosis:
    """Make ``runs`` of so many chains and steps, until one meets ``tolerance``.

    An error counts beyond the ``uncertainty`` of the ``means``.
    Under a DBN's top RBM, ``descent`` has the directed layers, upper units first.
    """
    scale = (descent[-1].units[1] if descent else path.network.units[0]).error_scale
    for n_chains, n_steps in runs:
        own, noise, log_partition = _measure(path, n_chains, n_steps, descent)
        errors = abs(own - means[0]) * scale - uncertainty
        found = _judge(errors, scale * noise, log_partition)
        if found.error < tolerance:
            break
    return found


def diagnose_mixture(
    paths: Sequence[Path],
    shares: Array,
    means: Array,
    uncertainty: Array | float,
    run: tuple[int, int],
) -> Diagnosis:
    """Judge networks that make up these shares of the data, and share the chains."""
    (n_chains, n_steps), scale = run, paths[0].network.units[0].error_scale
    counts = np.rint(shares * n_chains).clip(_LEAST_SAMPLE_SIZE).astype(int).tolist()
    runs = [_measure(*pair, n_steps) for pair in zip(paths, counts, strict=True)]
    own, noises, _ = map(np.array, zip(*runs, strict=True))
    errors = abs(shares @ own - means[0]) * scale - uncertainty
    noise = np.sqrt(np.tensordot(shares**2, noises**2, 1))
    return _judge(errors, scale * noise, np.nan)


def diagnose_draws(
    drawn: Array, means: Array, uncertainty: Array | float, scale: float
) -> Diagnosis:
    """Judge a sampler's rows, which can reach a mode that short annealing does not."""
    size = min(len(drawn) / _ROWS_PER_DRAW, _MAX_DRAWS)
    errors = abs(drawn.mean(axis=0) - means[0]) * scale - uncertainty
    return _judge(errors, np.full((2, 1), 0.5 / np.sqrt(size)), np.nan)


def _measure(
    path: Path, n_chains: int, n_steps: int, descent: Sequence[Network] = ()
) -> tuple[Array, Array, float]:
    """Estimate column means, their usual and largest standard errors, and log Z."""
    betas = warped(np.linspace(0, 1, n_steps + 1), path.rates)
    log_weights, _, states = path.anneal(betas, n_chains)
    averages = _averages(path, states, round(_STAY * n_steps), descent)
    weights = softmax(log_weights)
    size = max(1 / np.square(weights).sum(), _LEAST_SAMPLE_SIZE)
    means = np.einsum("i,ij", weights, averages)
    usual = averages.std(axis=0) / np.sqrt(size)
    # One heavy chain in a rare place makes for more noise than that.
    by_weight = np.sqrt(np.einsum("i,ij", weights**2, np.square(averages - means)))
    noise = np.array([usual, np.maximum(usual, by_weight)])
    return means, noise, float(logsumexp(log_weights, b=1 / n_chains))


def _judge(errors: Array, noise: Array, log_partition: float) -> Diagnosis:
    return Diagnosis(
        int(errors.argmax()),
        float(errors.max()),
        float((errors - _LIKELY * noise[0]).max()),
        float((errors - _SURE * noise[1]).max()),
        log_partition,
    )


def _averages(
    path: Path, states: Sequence[Array], n_steps: int, descent: Sequence[Network] = ()
) -> Array:
    """Take Gibbs steps, and average each chain's visible states."""
    ops = path.ops
    width = descent[-1].sizes[1] if descent else path.network.sizes[0]
    total = ops.zeros(len(states[0]), width)

    def step(_: Array) -> None:
        resample(ops, path.network, states, 0)
        resample(ops, path.network, states, 1)
        visible = states[0]
        for layer in descent:
            visible = sample_above(ops, layer, visible)
        ops.multiply_add(total, visible, 1 / n_steps, total)

    ops.scanner(step)(np.zeros((n_steps, 1), np.uint8))
    return ops.fetch(total)
