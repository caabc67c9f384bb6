"""EM over unlabelled rows, as far as cross-validation on the labelled ones bears out.

EM raises the likelihood of all rows. That helps where the classes are the data's
clusters, and elsewhere turns the densities into clusters that ignore the labels. Either
way they grow surer than the few labels warrant.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, logsumexp

from ..._backend import Array
from ..._data.folds import in_dealing_order
from ..._inference import run_lengths
from ..._training.loop.journal import Journal
from .calibration import FLOOR
from .mixture import Mixture

# EM ends when no larger share of the rows changes its class.
_SETTLED = 1e-3
# Fewer labelled rows can neither judge EM nor do without it. A gain is waited for so
# many rounds.
_N_FOLDS, _FEWEST_JUDGES, _PATIENCE = 3, 20, 2
# So many unlabelled rows show where EM leads.
_TRIED_PER_LABEL, _FEWEST_TRIED = 10, 1000
_HOTTEST, _COOLING_STEPS = 1e4, 4


@dataclass(frozen=True)
class EM:
    """Trains a ``mixture`` further, and writes the ``unknown`` rows' ``codes``."""

    mixture: Mixture
    codes: Array
    unknown: Array
    weight: Array

    def run(self, untrained: Mixture, n_rounds: int, journal: Journal) -> float:
        """Run the rounds that help, and return the temperature that suits the result.

        ``untrained`` is the mixture as it was before it saw these rows' labels.
        """
        temperature = 1.0
        is_labelled = np.isin(self.codes, np.flatnonzero(self.mixture.prior))
        judges = in_dealing_order(np.flatnonzero(is_labelled), self.codes)
        if len(judges) >= _FEWEST_JUDGES and not self.mixture.densities.streaming:
            n_rounds, temperature = self._judge(untrained, judges, n_rounds, journal)
        for number in range(1, n_rounds + 1):
            if not self.run_round(number, journal):
                break
        return temperature

    def calibration(self, temperature: float) -> tuple[Array, Array]:
        """Get each class's temperature and offset; log Z is as in `posterior`."""
        mixture, prior = self.mixture, self.mixture.prior
        mixture.normalize(run_lengths.DEFAULT.shortest_annealing)
        offsets = _prior_offsets(prior, temperature)
        if not mixture.is_exact:
            scores = mixture.rough_posterior(self.unknown) / temperature
            offsets = balancing_offsets(scores, prior, self.weight[self.unknown])
        return np.full(len(prior), temperature), offsets

    def run_round(self, number: int, journal: Journal) -> bool:
        """Draw a class for each unknown row and train on, unless they have settled.

        A row in one class costs less than a share of it in each (stochastic EM). It
        keeps its random number, so its class changes only with its posterior.
        """
        if journal.is_interrupted:
            return False
        scores = self.posterior(self.unknown)
        noise = np.random.default_rng(0).gumbel(size=scores.shape)
        drawn = np.argmax(scores + noise, axis=1)
        if np.mean(drawn != self.codes[self.unknown]) < _SETTLED:
            return False
        self.codes[self.unknown] = drawn
        self.mixture.fit(self.codes, journal.for_stage(f"EM round {number}"), True)
        return True

    def posterior(self, index: Array) -> Array:
        """Compute log p(y | x) for some rows.

        Errors in an annealed log Z would let one class swallow the others. So it gives
        way to the values at which each class gets its prior's share of the unknown
        rows. A chunk need not have those shares.
        """
        mixture, unknown = self.mixture, self.unknown
        if mixture.is_exact or mixture.densities.streaming:
            return mixture.rough_posterior(index)
        scores = mixture.posterior(unknown, 0.0)
        offsets = balancing_offsets(scores, mixture.prior, self.weight[unknown])
        scores = scores if index is unknown else mixture.posterior(index, 0.0)
        balanced: Array = log_softmax(scores + offsets, axis=1)
        return balanced

    def _judge(
        self, untrained: Mixture, judges: Array, most: int, journal: Journal
    ) -> tuple[int, float]:
        """Find the round that predicts held-out labels best, and its temperature.

        The measure is the log loss at each round's best temperature, or else a few
        overconfident errors would decide. A gain counts if it tops its standard error.
        """
        n_tried = max(_TRIED_PER_LABEL * len(judges), _FEWEST_TRIED)
        tried = np.sort(in_dealing_order(self.unknown, None)[:n_tried])
        folds = [np.sort(judges[first::_N_FOLDS]) for first in range(_N_FOLDS)]
        trials = []
        for number, held in enumerate(folds, start=1):
            em = EM(replace(untrained), self.codes.copy(), tried, self.weight)
            em.codes[held] = -1
            em.mixture.fit(em.codes, stage := journal.for_stage(f"fold {number}"))
            trials.append((em, held, stage))
        index = np.concatenate(folds)
        shares = self.weight[index] / self.weight[index].sum()

        def judge() -> tuple[float, Array]:
            found = np.vstack([em.posterior(held) for em, held, _ in trials])
            return _cooled_losses(found, self.codes[index], shares, untrained.prior)

        temperature, alone = judge()
        best, largest_gain = (0, temperature), 0.0
        for number in range(1, most + 1):
            if journal.is_interrupted or number > best[0] + _PATIENCE:
                break
            for em, _, stage in trials:
                em.run_round(number, stage)
            temperature, losses = judge()
            gain = shares @ (alone - losses)
            error = np.linalg.norm(shares * (alone - losses - gain))
            if gain > max(error, largest_gain):
                best, largest_gain = (number, temperature), gain
        return best


def balancing_offsets(log_posterior: Array, prior: Array, weight: Array) -> Array:
    """Find the offsets with which each class gets its prior's share of the rows."""
    used = prior > 0
    scores = np.maximum(log_posterior[:, used], FLOOR)
    wanted = prior[used] / prior.sum()

    def mismatch(offsets: Array, scores: Array) -> tuple[float, Array]:
        totals = logsumexp(scores + offsets, axis=1)
        shares = np.average(np.exp(scores + offsets - totals[:, None]), 0, weight)
        return np.average(totals, 0, weight) - wanted @ offsets, shares - wanted

    # The problem is convex, but all but flat far from its answer: so cool towards it.
    found = -scores.mean(axis=0)
    for heat in np.geomspace(max((scores + found).std(), 1), 1, _COOLING_STEPS):
        found = heat * minimize(mismatch, found / heat, (scores / heat,), jac=True).x
    offsets = np.zeros(len(prior))
    offsets[used] = found - found.mean()
    return offsets


def _prior_offsets(prior: Array, temperature: float) -> Array:
    """Get the offsets that leave the priors as they were before this temperature."""
    return (1 - 1 / temperature) * np.log(np.where(prior > 0, prior, 1))


def _cooled_losses(
    log_posterior: Array, codes: Array, shares: Array, prior: Array
) -> tuple[float, Array]:
    """Find the temperature of 1 or more with the least log loss, and each row's."""

    def losses(temperature: float) -> Array:
        scores = np.maximum(log_posterior, FLOOR) / temperature
        scores += _prior_offsets(prior, temperature)
        found: Array = -log_softmax(scores, axis=1)[np.arange(len(codes)), codes]
        return found

    bounds = 0, np.log(_HOTTEST)
    best = minimize_scalar(lambda x: shares @ losses(np.exp(x)), bounds=bounds).x
    return float(np.exp(best)), losses(np.exp(best))
