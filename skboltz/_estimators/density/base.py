"""What makes a transformer a density model: likelihoods and samples."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array, Backend
from ..._data.codecs.standard import log_volume
from ..._data.codecs.unit_interval import to_input_units
from ..._data.rows import Rows
from ..._evaluation import bounds
from ..._evaluation.partition import LogPartition
from ..._training.state import State
from ..common.base import BlockFunction
from ..common.lazy import lazy_on_dask
from ..common.option_checks import check_count, check_finite
from ..common.transformer import Transformer
from ..common.validation import check_given
from .flaws import find_flaw_of_draws, warn_of_flaw

_N_JUDGED_DRAWS = 1000


class DensityModel(Transformer):
    """The base of every model of rows without labels."""

    @lazy_on_dask
    def log_likelihood(self, X: Any, *, log_partition: float | None = None) -> Array:
        """Compute the normalised log p(x) of each row, or a lower bound on it.

        It is a variational bound wherever the hidden units cannot be summed out:
        with several hidden layers, or over 10 hidden units joined to each other.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score. For binary units, only binary rows get a true probability.
        log_partition : float, default=None
            A value of log Z to use, such as a pessimistic one; for a DBN, that of its
            top RBM. By default the estimate of ``log_partition()``.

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
        rows = self._read(X)
        warn_of_flaw(self._flaw())
        return self._log_density(rows, log_partition)

    def score_samples(self, X: Any) -> Array:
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

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the mean of `score_samples`; higher is better.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.
        y : None
            Ignored.

        Returns
        -------
        score : float
        """
        return float(self.score_samples(X).mean(dtype=np.float64))

    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Any = None,
        n_steps: int = 1000,
        random_state: Any = None,
    ) -> Array:
        """Draw rows by parallel tempering, which moves between the model's modes.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows; with several rows as ``given``, it may be left out.
        given : array-like of shape (n_features,) or (n_samples, n_features), \
default=None
            Values to hold fixed, with NaN for those to draw (inpainting). A DBN
            draws these from its first RBM alone.
        n_steps : int, default=1000
            Gibbs steps before a ladder of chains gives its first row; a tenth as
            many lie between its later ones.
        random_state : int, RandomState or Generator, default=None
            By default the model's own stream is used, and advances.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            States of the visible units, in the input's units.

        Warns
        -----
        ConvergenceWarning
            As `log_likelihood` does.
        """
        check_is_fitted(self)
        n_samples = check_count(n_samples, "n_samples")
        n_steps = check_count(n_steps, "n_steps")
        if given is not None:
            given = check_given(self, given, n_samples)
            n_samples = max(n_samples, len(given))
        X = self._sample(n_samples, self._sampling_stream(random_state), n_steps, given)
        flaw = self._flaw(conditional=given is not None)
        if flaw is None and given is None:
            some = X[:_N_JUDGED_DRAWS] - self.input_range_[0]
            spans = np.diff(self.input_range_, axis=0)
            flaw = find_flaw_of_draws(self._bottom_state(), some / spans)
        warn_of_flaw(flaw)
        return X

    def _sample(
        self,
        n_samples: int,
        rng: np.random.Generator,
        n_steps: int = 1000,
        given: Array | None = None,
    ) -> Array:
        mapped = None
        if given is not None:
            mapped = self._apply_scale(given, gaps=True).read(slice(None))
        ops = self._backend()
        ops.seed(rng)
        X: Array = np.empty((n_samples, self.n_features_in_), self._dtype)
        self._draw(ops, X, n_steps, mapped)
        X = to_input_units(X, self.input_range_)
        if given is not None:
            np.copyto(X, given, where=~np.isnan(given))
        return X

    @abstractmethod
    def _bottom_state(self) -> State:
        """Get the training state of the network that has the visible units."""

    @abstractmethod
    def _flaw(self, conditional: bool = False) -> str | None:
        """Describe what is wrong with the density, or with the one behind ``given``."""

    @abstractmethod
    def _numerator(self, ops: Backend) -> BlockFunction:
        """Build the function from mapped rows to ``log p(x) + log Z``, or a bound."""

    @abstractmethod
    def _normalizer(self, rough: bool = False) -> LogPartition:
        """Find the log Z that goes with `_numerator`; a ``rough`` one is quick."""

    @abstractmethod
    def _draw(
        self, ops: Backend, out: Array, n_steps: int, given: Array | None
    ) -> None:
        """Fill ``out`` with visible states."""

    def _log_numerators(self, rows: Rows) -> Array:
        return self._evaluate(rows, self._numerator, extra_width=bounds.WIDTH)

    def _log_density(self, rows: Rows, log_partition: float | None = None) -> Array:
        if log_partition is None:
            log_partition = self._normalizer().estimate
        density = self._log_numerators(rows)
        density -= log_partition + self._log_volume()
        return density

    def _log_volume(self) -> float:
        return log_volume(self.input_range_) if self._is_real else 0.0
