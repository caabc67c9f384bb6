"""A Bayes classifier's densities as one mixture over a table: Bayes' rule, and EM."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count

import numpy as np
from scipy.special import expit, logsumexp
from sklearn.base import BaseEstimator
from sklearn.utils.parallel import Parallel, delayed

from ..._backend import Array
from ..._data.storage import storage_of
from ..._evaluation.annealing import doubt
from ..._evaluation.partition import LogPartition
from ..._inference import run_lengths
from ..._machines.misfit import warn_of_misfit
from ..._training.loop.journal import Journal
from ..common.transformer import model_of
from ..density.base import DensityModel
from .calibration import balancing_offsets, calibrated, fit_calibration, prior_offsets
from .densities import Densities

# EM leaves a row out of a class that has less of it, and ends when so few rows move.
_LEAST_SHARE, _SETTLED = 1e-3, 1e-3
_MAX_MOVED_SHARE = 0.005


@dataclass
class Mixture:
    """``models`` is replaced, never changed. A class with none yet has a prior of 0."""

    densities: Densities
    models: list[BaseEstimator]
    labels: Array
    prior: Array
    n_jobs: int | None = None

    @property
    def in_use(self) -> list[BaseEstimator]:
        return [self.models[code] for code in np.flatnonzero(self.prior)]

    def log_partitions(self, n_steps: int | None) -> Array:
        return np.array([each.estimate for each in self._normalizers(n_steps)])

    def normalize(self, n_steps: int | None) -> None:
        """Fill the models' caches, so that predicting need not."""
        tasks = (delayed(_normalized)(model, n_steps) for model in self.models)
        self.models = list(Parallel(self.n_jobs, prefer="threads")(tasks))

    def normalize_for_decisions(self, index: Array) -> int | None:
        """Anneal until the doubt in log Z hardly moves these rows' probabilities.

        Return the length that did so, or None if only the default one will do.
        """
        for n_steps in run_lengths.DEFAULT.annealing[:2]:
            self.normalize(n_steps)
            found = self._normalizers(n_steps)
            errors = np.array([each.stderr + doubt(each) / 2 for each in found])
            if not errors.any():
                break
            scores = self.posterior(index, self.log_partitions(n_steps))
            if _moved_share(scores[:, self.prior > 0], errors) < _MAX_MOVED_SHARE:
                return n_steps
        self.normalize(None)
        return None

    @cached_property
    def is_exact(self) -> bool:
        return (
            self.densities.log_partition(
                self.in_use[0], run_lengths.DEFAULT.shortest_annealing
            ).method
            == "exact"
        )

    def joint(self, index: Array | slice, log_z: Array | float) -> Array:
        """Compute log p(x, y) for some rows."""
        found = self.densities.log_numerators(self.in_use, index) - log_z
        joint, used = np.full((len(found), len(self.prior)), -np.inf), self.prior > 0
        joint[:, used] = found + np.log(self.prior[used])
        return joint

    def posterior(self, index: Array | slice, log_z: Array | float) -> Array:
        """Compute log p(y | x); a row that no class can produce gets the priors."""
        joint = self.joint(index, log_z)
        with np.errstate(divide="ignore"):
            joint[np.isneginf(joint).all(axis=1)] = np.log(self.prior)
        joint -= logsumexp(joint, axis=1, keepdims=True)
        return joint

    def train(
        self, members: Callable[[int], Array], journal: Journal, streaming: bool
    ) -> None:
        """Train each class that has ``members``: each row's share in it."""
        fitted: dict[int, BaseEstimator] = {}

        def fit_the_rest() -> dict[int, BaseEstimator]:
            tasks = (
                delayed(_fit_class)(
                    fitted,
                    code,
                    partial(self.densities.fit, model, shares, streaming=streaming),
                    journal.for_stage(f"class {self.labels[code]}"),
                )
                for code, model in enumerate(self.models)
                if code not in fitted and (shares := members(code)).any()
            )
            # The kernels release the GIL, and threads need no copies of X.
            is_at_hand = storage_of(self.densities.table).is_at_hand
            require = None if is_at_hand else "sharedmem"
            run = Parallel(self.n_jobs, prefer="threads", require=require)
            returned = dict(run(tasks))
            return fitted | returned

        if self.densities.can_stop_half_way:
            found = journal.run_to_completion(fit_the_rest)
        else:
            found = fit_the_rest()
        self.models = [found.get(*each) for each in enumerate(self.models)]

    def posterior_beside(
        self, unknown: Array, weight: Array | None, index: Array
    ) -> Array:
        """Compute log p(y | x) for some rows, while EM shares out the ``unknown``.

        Errors in an annealed log Z would let one class swallow the others. So it gives
        way to the values at which each class gets its prior's share of the unknown.
        """
        if self.is_exact:
            return self._rough_posterior(index)
        scores = self.posterior(unknown, 0.0)
        offsets = balancing_offsets(scores, self.prior, _at(weight, unknown))
        scores = scores if index is unknown else self.posterior(index, 0.0)
        return calibrated(np.ones(len(offsets)), offsets, scores)

    def em_rounds(
        self,
        codes: Array,
        unknown: Array,
        weight: Array | None,
        journal: Journal,
        streaming: bool = False,
    ) -> Iterator[int]:
        """Share the ``unknown`` rows out and train further, until they settle."""
        before = np.array(np.inf)
        for number in count(1):
            if journal.is_interrupted:
                return
            shares = np.exp(
                self._rough_posterior(unknown)
                if streaming  # A chunk need not have the classes' usual shares.
                else self.posterior_beside(unknown, weight, unknown)
            )
            if abs(shares - before).sum() / 2 < _SETTLED * len(shares):
                return
            before = shares
            shares = self.densities.usable(
                self.models[0], shares * (shares > _LEAST_SHARE)
            )
            members = partial(_members, codes, unknown, shares)
            self.train(members, journal.for_stage(f"EM round {number}"), streaming)
            yield number

    def calibration(
        self, held_out: Array, codes: Array, weight: Array | None
    ) -> tuple[Array, Array]:
        """Find the temperatures and offsets that suit some labelled rows."""
        plain = self._rough_posterior(held_out)
        return fit_calibration(
            plain, codes[held_out], _at(weight, held_out), self.prior
        )

    def cooled(
        self, temperature: float, unknown: Array, weight: Array | None
    ) -> tuple[Array, Array]:
        """Find those for one temperature; log Z is as in `posterior_beside`."""
        offsets = prior_offsets(self.prior, temperature)
        if not self.is_exact:
            scores = self._rough_posterior(unknown) / temperature
            offsets = balancing_offsets(scores, self.prior, _at(weight, unknown))
        return np.full(len(offsets), temperature), offsets

    def _normalizers(self, n_steps: int | None) -> list[LogPartition]:
        return [self.densities.log_partition(each, n_steps) for each in self.in_use]

    def _rough_posterior(self, index: Array) -> Array:
        self.normalize(run_lengths.DEFAULT.shortest_annealing)
        return self.posterior(
            index, self.log_partitions(run_lengths.DEFAULT.shortest_annealing)
        )


def warn_of_misfits(
    models: Sequence[BaseEstimator], labels: Array, used: Array
) -> None:
    """Warn once, whichever of the ``used`` classes have a wrong density."""
    misfits = {
        str(labels[code]): misfit
        for code in np.flatnonzero(used).tolist()
        if isinstance(models[code], DensityModel)
        and (misfit := model_of(models[code]).misfit())
    }
    if misfits:
        first, *others = misfits
        rest = f", like that of {', '.join(others)}," if others else ""
        warn_of_misfit(misfits[first], f"The estimator of class {first}{rest}")


def _moved_share(log_posterior: Array, errors: Array) -> float:
    """Sum the mean probability that each class would gain or lose by its error."""
    before = np.exp(log_posterior)
    odds = log_posterior - np.log1p(-before.clip(0, 1 - 1e-16))
    return float(np.sum(expit(odds + errors) - expit(odds - errors)) / 2 / len(before))


def _at(weight: Array | None, index: Array) -> Array | None:
    return None if weight is None else weight[index]


def _members(codes: Array, unknown: Array, shares: Array, code: int) -> Array:
    members: Array = (codes == code).astype(float)
    members[unknown] = shares[:, code]
    return members


def _fit_class(
    fitted: dict[int, BaseEstimator],
    code: int,
    fit: Callable[[Journal], BaseEstimator],
    journal: Journal,
) -> tuple[int, BaseEstimator]:
    # Ctrl-C discards what joblib would return; a thread can leave its result here.
    fitted[code] = fit(journal)
    return code, fitted[code]


def _normalized(density: BaseEstimator, n_steps: int | None) -> BaseEstimator:
    if isinstance(density, DensityModel) and density.__sklearn_is_fitted__():
        model_of(density).normalizer(n_steps)
        model_of(density).misfit()
    return density
