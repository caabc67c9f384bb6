"""A temperature and an offset for each class, which mend a posterior."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..._backend import Array

# Priors, in units of one row's log loss. They keep few or easy rows from running off:
# on the common log-temperature, on each class's difference from it, and on offsets.
_COMMON_PULL, _CLASS_PULL, _OFFSET_PULL = 0.1, 10.0, 1.0
# A log-posterior below this is as good as impossible.
FLOOR = -1e6


def calibrated(temperatures: Array, offsets: Array, log_posterior: Array) -> Array:
    mended: Array = log_softmax(log_posterior / temperatures + offsets, axis=1)
    return mended


def hold_out_by_class(codes: Array, n_classes: int, fraction: float) -> Array:
    """Pick a share of each class's rows, the same every time, and leave it one."""
    rng, picks = np.random.default_rng(0), []
    for code in range(n_classes):
        rows = rng.permutation(np.flatnonzero(codes == code))
        picks.append(rows[1:][: max(round(fraction * len(rows)), 1)])
    if not len(held_out := np.sort(np.concatenate(picks))):
        raise ValueError(
            "calibrate needs a class of 2 labelled rows or more; got n_samples=1."
        )
    return held_out


def fit_calibration(
    log_posterior: Array, codes: Array, weight: Array, prior: Array
) -> tuple[Array, Array]:
    """Lower the log loss of held-out rows, with each class weighted to its prior."""
    n_classes = len(prior)
    weight = weight * prior[codes] / np.bincount(codes, weight)[codes]
    weight *= len(codes) / max(weight.sum(), np.finfo(float).tiny)
    scores = np.maximum(log_posterior, FLOOR)
    # Starting where the scores are mild keeps the gradient from vanishing.
    start = np.zeros(2 * n_classes + 1)
    start[0] = np.log1p(np.median(-scores[scores > FLOOR]))
    found = minimize(loss, start, (scores, codes, weight), "L-BFGS-B", jac=True).x
    return np.exp(found[0] + found[1 : n_classes + 1]), found[n_classes + 1 :]


def loss(
    values: Array, scores: Array, codes: Array, weight: Array
) -> tuple[float, Array]:
    """Get the penalised log loss and its gradient; values are in the priors' order."""
    n_classes, rows = scores.shape[1], np.arange(len(codes))
    pulls = np.repeat(
        [_COMMON_PULL, _CLASS_PULL, _OFFSET_PULL], [1, n_classes, n_classes]
    )
    own, offsets = np.split(values[1:], 2)
    cooled = scores * np.exp(-values[0] - own)
    log_proba = log_softmax(cooled + offsets, axis=1)
    errors = np.exp(log_proba)
    errors[rows, codes] -= 1
    by_own = -weight @ (errors * cooled)
    gradient = np.concatenate([[by_own.sum()], by_own, weight @ errors])
    total = pulls @ values**2 / 2 - weight @ log_proba[rows, codes]
    return float(total), gradient + pulls * values
