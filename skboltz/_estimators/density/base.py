"""What makes a transformer a density model: likelihoods and samples."""

from abc import abstractmethod
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from ..._backend import Array
from ..._checks import (
    check_auto_or_count,
    check_choice,
    check_count,
    check_finite,
)
from ..._data.codecs import UnitInterval
from ..._data.storage import Block, Labels, MatrixLike
from ..._evaluation.partition import LogPartition
from ..._machines.density import Density, EnergyBased, Way
from ..._machines.misfit import warn_of_misfit
from ..._machines.streams import Seed
from ..._recipes.base import Recipe
from ..common.given import check_given
from ..common.lazy import lazy_on_dask
from ..common.transformer import Transformer, model_of, read
from ..common.validation import check_hidden_table, check_sample_weight


class DensityModel(Transformer):
    """The base of every model of rows without labels."""

    _takes_shards = _reconstructs = True
    # With metadata routing, `Pipeline.score` fails unless its last step takes weights.
    __metadata_request__score: ClassVar = {"sample_weight": True}

    @abstractmethod
    def __skboltz_recipe__(self) -> Recipe: ...

    @abstractmethod
    def __skboltz_model__(self) -> Density: ...

    @available_if(lambda self: self._reconstructs)  # type: ignore[untyped-decorator]
    def inverse_transform(self, X: MatrixLike) -> Any:
        """Compute the mean input that goes with hidden features.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features_out)
            Features as `transform` returns them.

        Returns
        -------
        X_original : {ndarray, DataFrame} of shape (n_samples, n_features)
            In the input's units. It comes from the hidden units alone, and for mixed
            units is a table of the likeliest categories and of valid numbers.
        """
        model = cast(EnergyBased, model_of(self))
        if not self._n_features_out:
            raise ValueError("With n_components=0 there are no features to invert.")
        n_coded = self._passes_through() * len(model.codec.owners)
        X = check_hidden_table(X, self._n_features_out + n_coded)
        X = self._hidden_means(model, X)
        depth = range(len(model.hidden_sizes))[self._layers_out()][0] + 1
        return model.reconstruction(UnitInterval.identity(X.shape[1]).encode(X), depth)

    def log_partition(
        self,
        method: str = "auto",
        *,
        n_steps: int | str = "auto",
        X: MatrixLike | None = None,
        random_state: Seed = None,
    ) -> LogPartition:
        """Compute log Z; for a DBN, that of its top RBM.

        The result is kept until the parameters change. With ``verbose``, annealing
        shows its progress.

        Parameters
        ----------
        method : {"auto", "exact", "ais"}, default="auto"
            "exact" goes through all states of at most 25 units: an RBM's smaller
            layer, a DBM's odd or even layers, or all of an unrestricted machine.
            "ais" is annealed importance sampling from the data's base rates, checked
            by its reverse (RAISE). "auto" is "exact" if that takes a few seconds.
        n_steps : int or "auto", default="auto"
            The length of the annealing. "auto" grows from 1,000 to 64,000, until the
            two directions agree within 1 nat and the standard error is 0.1, or for a
            small model 0.01 if that is quick.
        X : {array-like, sparse matrix} of shape (n_samples, n_features), default=None
            Rows of which 32 start the reverse chains. By default training rows do;
            in a model from ``from_parameters``, its own samples.
        random_state : int, RandomState or Generator, default=None
            By default a seed that is fixed in `fit`.

        Returns
        -------
        log_partition : LogPartition
            A named tuple with ``estimate``, ``stderr`` and ``pessimistic``.

        Warns
        -----
        ConvergenceWarning
            If the standard error is over 0.3, or the two directions disagree.
        """
        model = model_of(self)
        n_steps = check_auto_or_count(n_steps, "n_steps")
        method = check_choice(method, "method", ["auto", "exact", "ais"])
        rows = None if X is None else read(self, X)[1]
        return model.log_partition(Way(method, n_steps, random_state), rows)

    @lazy_on_dask
    def log_likelihood(
        self, X: MatrixLike, *, log_partition: float | None = None
    ) -> Array:
        """Compute the normalised log p(x) of each row, or a lower bound on it.

        It is a variational bound wherever the hidden units cannot be summed out:
        with several hidden layers, or over 10 hidden units joined to each other.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score. For binary units, only binary rows get a true probability.
        log_partition : float, default=None
            A value of log Z to use, such as a pessimistic one. By default the
            estimate of ``log_partition()``.

        Returns
        -------
        log_likelihood : ndarray of shape (n_samples,)
            As precise as log Z, and the same on every call.

        Warns
        -----
        ConvergenceWarning
            If the model's column means are far from its training data's, or it is
            worse than independent columns.
        """
        if log_partition is not None:
            log_partition = check_finite(log_partition, "log_partition")
        model, rows = read(self, X)
        warn_of_misfit(model.misfit())
        return model.log_density(rows, log_partition)

    def score_samples(self, X: MatrixLike) -> Array:
        """Compute `log_likelihood`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        log_likelihood : ndarray of shape (n_samples,)
        """
        return self.log_likelihood(X)

    def score(
        self,
        X: MatrixLike,
        y: Labels | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Compute the mean of `score_samples`; higher is better.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights in the mean.

        Returns
        -------
        score : float
        """
        return mean_score(self.score_samples(X), sample_weight)

    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Any = None,
        n_steps: int = 1000,
        random_state: Seed = None,
    ) -> Any:
        """Draw rows. A Boltzmann machine runs parallel tempering, to reach all modes.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows; with several rows as ``given``, it may be left out.
        given : dict or array-like of shape (n_features,) or (n_samples, n_features), \
default=None
            Values to hold fixed, with NaN for those to draw (inpainting), or a dict
            of them by column. With mixed units the dict may also have a set of values,
            ``slice(low, high)`` with both ends included, or None for a missing value.
            A DBN draws these rows from its first RBM alone.
        n_steps : int, default=1000
            Gibbs steps before a ladder of chains gives its first row; a tenth as
            many lie between its later ones. `AutoregressiveRBM` needs none.
        random_state : int, RandomState or Generator, default=None
            By default the model's own stream is used, and advances.

        Returns
        -------
        X : {ndarray, DataFrame} of shape (n_samples, n_features)
            States of the visible units, in the input's units. Mixed units give the
            kind of table that they were fitted on.

        Warns
        -----
        ConvergenceWarning
            As `log_likelihood` does.
        """
        model = model_of(self)
        n_samples = check_count(n_samples, "n_samples")
        n_steps = check_count(n_steps, "n_steps")
        given, conditions = check_given(self, given, model.codec, n_samples)
        if given is not None:
            n_samples = max(n_samples, given.shape[0])
        rng = self._sampling_stream(random_state)
        X, misfit = model.sample(n_samples, rng, n_steps, given, conditions)
        warn_of_misfit(misfit)
        return model.codec.present(X, given)

    def _hidden_means(self, model: Density, features: Block) -> Block:
        """Undo what `_features` does to the first layer that it puts out."""
        if not self._passes_through():
            return features
        centre, factor = model.hidden_scaling[self._layers_out()][0]
        return (features[:, : centre.size] / factor + centre).clip(0, 1)


def mean_score(scores: Array, sample_weight: ArrayLike | None) -> float:
    """Average rows' scores, which may be lazy. One of no weight may be infinite."""
    if sample_weight is None:
        return float(np.mean(scores, dtype=np.float64))
    scores = np.asarray(scores, np.float64)
    weight = check_sample_weight(sample_weight, len(scores))
    assert weight is not None
    return float(np.average(scores[weight > 0], weights=weight[weight > 0]))
