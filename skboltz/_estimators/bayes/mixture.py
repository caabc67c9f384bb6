"""A Bayes classifier's densities as one mixture over a table, and Bayes' rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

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
from .densities import Densities

_N_JUDGED_ROWS, _MAX_MOVED_SHARE = 4000, 0.005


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
        return np.array([_normalizer(each, n_steps).estimate for each in self.in_use])

    def normalize(self, n_steps: int | None) -> None:
        """Fill the models' caches, so that predicting need not."""
        tasks = (delayed(_normalized)(model, n_steps) for model in self.models)
        self.models = list(Parallel(self.n_jobs, prefer="threads")(tasks))

    def normalize_for_decisions(self, members: Array) -> int | None:
        """Anneal until the doubt in log Z hardly moves these rows' probabilities.

        Return the length that did so, or None if only the default one will do.
        """
        rows = np.random.default_rng(0).permutation(np.flatnonzero(members))
        index = np.sort(rows[:_N_JUDGED_ROWS])
        for n_steps in run_lengths.DEFAULT.annealing[:2]:
            self.normalize(n_steps)
            found = [_normalizer(each, n_steps) for each in self.in_use]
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
        n_steps = run_lengths.DEFAULT.shortest_annealing
        return _normalizer(self.in_use[0], n_steps).method == "exact"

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

    def rough_posterior(self, index: Array) -> Array:
        """Compute it with the shortest annealing, whose errors offsets can absorb."""
        self.normalize(n_steps := run_lengths.DEFAULT.shortest_annealing)
        return self.posterior(index, self.log_partitions(n_steps))

    def fit(self, codes: Array, journal: Journal, is_round: bool = False) -> None:
        """Train each class on the rows that have its code, if there are any."""
        fitted: dict[int, BaseEstimator] = {}
        if not (self.densities.streaming or any(map(is_trained, self.models))):
            stage = journal.for_stage("all classes")
            start = partial(self.densities.started, self.models, codes, stage)
            models = enumerate(journal.run_to_completion(start))
            fitted = {code: each for code, each in models if is_trained(each)}

        def fit_the_rest() -> dict[int, BaseEstimator]:
            tasks = (
                delayed(_fit_class)(
                    fitted,
                    code,
                    partial(self.densities.fit, model, members, is_round=is_round),
                    journal.for_stage(f"class {self.labels[code]}"),
                )
                for code, model in enumerate(self.models)
                if code not in fitted and (members := codes == code).any()
            )
            # The kernels release the GIL, and threads need no copies of X.
            is_at_hand = storage_of(self.densities.table).is_at_hand
            require = None if is_at_hand else "sharedmem"
            run = Parallel(self.n_jobs, prefer="threads", require=require)
            returned = dict(run(tasks))
            return fitted | returned

        if isinstance(self.models[0], DensityModel):  # It can stop half way.
            found = journal.run_to_completion(fit_the_rest)
        else:
            found = fit_the_rest()
        self.models = [found.get(*each) for each in enumerate(self.models)]


def is_trained(density: BaseEstimator) -> bool:
    """Say whether it is one of this package's models, and fitted."""
    return isinstance(density, DensityModel) and density.__sklearn_is_fitted__()


def warn_of_misfits(
    models: Sequence[BaseEstimator], labels: Array, used: Array
) -> None:
    """Warn once, whichever of the ``used`` classes have a wrong density."""
    misfits = {
        str(labels[code]): misfit
        for code in np.flatnonzero(used).tolist()
        if is_trained(models[code]) and (misfit := model_of(models[code]).misfit())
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


def _fit_class(
    fitted: dict[int, BaseEstimator],
    code: int,
    fit: Callable[[Journal], BaseEstimator],
    journal: Journal,
) -> tuple[int, BaseEstimator]:
    # Ctrl-C discards what joblib would return; a thread can leave its result here.
    fitted[code] = fit(journal)
    return code, fitted[code]


def _normalizer(density: BaseEstimator, n_steps: int | None) -> LogPartition:
    """Get what normalises `Densities.log_numerators`; see `Density.normalizer`."""
    if not is_trained(density):
        return LogPartition(0.0, 0.0, np.inf, "exact", 0.0, 0)
    found: LogPartition = model_of(density).normalizer(n_steps)
    return found


def _normalized(density: BaseEstimator, n_steps: int | None) -> BaseEstimator:
    if is_trained(density):
        model_of(density).normalizer(n_steps)
        model_of(density).misfit()
    return density
