"""How far unlabelled rows should move the densities, by cross-validation of EM.

EM raises the likelihood of all rows. That helps where the classes are the data's
clusters, and elsewhere turns the densities into clusters that ignore the labels. Either
way they grow surer than the few labels warrant.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from ..._backend import Array
from ..._data.folds import in_dealing_order
from ..._training.loop.journal import Journal
from .calibration import FLOOR, prior_offsets
from .mixture import Mixture

_N_FOLDS = 3
# Fewer labelled rows can neither judge EM nor do without it.
_FEWEST_JUDGES = 20
# So many unlabelled rows for each labelled one show where EM leads.
_TRIED_PER_LABEL = 40
# A gain is clear if it exceeds its standard error, and is waited for so many rounds.
_PATIENCE = 3
_HOTTEST = 1e4


class Verdict(NamedTuple):
    n_rounds: int
    # What the evidence of a row's values should then be divided by.
    temperature: float = 1.0


def cross_validated(
    start: Mixture,
    codes: Array,
    unknown: Array,
    weight: Array | None,
    most: int,
    journal: Journal,
) -> Verdict:
    """Find the last round after which held-out labels are clearly better predicted.

    ``start`` has not yet been trained on these rows. The measure is the log loss at
    each round's best temperature, or else a few overconfident errors would decide.
    """
    labelled = np.flatnonzero((codes >= 0) & (codes < len(start.prior)))
    index = in_dealing_order(labelled[start.prior[codes[labelled]] > 0], codes)
    if len(index) < _FEWEST_JUDGES:
        return Verdict(most)
    tried = np.sort(in_dealing_order(unknown, None)[: _TRIED_PER_LABEL * len(index)])
    folds = [np.sort(index[first::_N_FOLDS]) for first in range(_N_FOLDS)]
    trials = [
        _posteriors(start, codes, held, tried, weight, journal.for_stage(f"fold {k}"))
        for k, held in enumerate(folds, start=1)
    ]
    index = np.concatenate(folds)
    shares = np.ones(len(index)) if weight is None else weight[index]
    shares = shares / shares.sum()

    def judge() -> tuple[float, Array]:
        found = np.vstack(list(map(next, trials)))
        return _cooled_losses(found, codes[index], shares, start.prior)

    temperature, alone = judge()
    verdict = Verdict(0, temperature)
    for number in range(1, most + 1):
        if journal.is_interrupted or number > verdict.n_rounds + _PATIENCE:
            break
        temperature, losses = judge()
        gain = shares @ (alone - losses)
        error = np.linalg.norm(shares * (alone - losses - gain))
        if gain > error:
            verdict = Verdict(number, temperature)
        elif gain <= 0:
            break
    return verdict


def _posteriors(
    start: Mixture,
    codes: Array,
    held: Array,
    unknown: Array,
    weight: Array | None,
    journal: Journal,
) -> Iterator[Array]:
    """Yield log p(y | x) of the ``held`` rows before EM, and then after each round."""
    mixture, codes = replace(start), codes.copy()
    codes[held] = -1
    mixture.train(partial(np.equal, codes), journal, streaming=False)
    rounds = mixture.em_rounds(codes, unknown, weight, journal)
    while True:
        yield mixture.posterior_beside(unknown, weight, held)
        next(rounds, None)


def _cooled_losses(
    log_posterior: Array, codes: Array, shares: Array, prior: Array
) -> tuple[float, Array]:
    """Find the temperature of 1 or more with the least log loss, and each row's."""

    def losses(temperature: float) -> Array:
        scores = np.maximum(log_posterior, FLOOR) / temperature
        scores += prior_offsets(prior, temperature)
        found: Array = -log_softmax(scores, axis=1)[np.arange(len(codes)), codes]
        return found

    bounds = 0, np.log(_HOTTEST)
    best = minimize_scalar(lambda x: shares @ losses(np.exp(x)), bounds=bounds).x
    return float(np.exp(best)), losses(np.exp(best))
