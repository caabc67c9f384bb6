"""The imputer of missing values."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array, compiled_backend
from ..._data.codecs.unit_interval import to_input_units
from ..._data.rows import Rows, blocks
from ..._evaluation.conditionals import impute
from ..._messages import warn
from ..._training.defaults import SCANT_SHARE
from ..._training.loop.journal import Journal
from ..._training.starts import initial_state
from ..common.base import Estimator
from ..common.lazy import lazy_on_dask
from ..common.option_checks import check_flag
from ..common.validation import check_sample_weight, check_table, float_type
from .default_models import fitting_rbm_type
from .flaws import warn_of_flaw
from .restricted import RestrictedModel

_SCANT_DECAY = 5.0  # Over the number of rows.


class RBMImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Fills NaN from an RBM's conditional distribution, given the rest of the row.

    The RBM is trained on the incomplete rows themselves: each update draws a row's
    missing values from the model so far. Observed values never change.

    Parameters
    ----------
    estimator : BernoulliRBM or GaussianRBM, default=None
        The model, which is cloned. None is a `BernoulliRBM` if many values are 0 or
        at an end of their column's range, and otherwise a `GaussianRBM`.
    sample_posterior : bool, default=False
        Whether to fill with random draws, new in each call, for multiple imputation.
        By default the fill is the conditional mean. It is exact for up to 10 binary
        gaps in a row, and otherwise from chains with fixed random numbers, which are
        annealed where the row could lie in several modes.
    keep_empty_features : bool, default=False
        Whether columns with no observed value in training are kept, and filled with
        0. By default `transform` drops them, with a warning.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted RBM.
    device : str, default="cpu"
        As on `BernoulliRBM`. Any other than "cpu" overrides that of ``estimator``.
        Only training runs there.
    verbose : int or bool, default=0
        Whether to show the progress of training.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws and the RBM. With None, a seed that ``estimator`` has is kept.

    Attributes
    ----------
    estimator_ : BernoulliRBM or GaussianRBM
        The fitted model, over all input columns.
    n_observed_ : ndarray of shape (n_features,)
        How many values each column has had in training.
    n_iter_ : int
        The RBM's epochs.
    history_ : list of dict
        The RBM's history.
    random_state_ : RandomState
        The stream of the draws.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the input had any.

    Examples
    --------
    >>> from numpy import nan
    >>> from skboltz import RBMImputer
    >>> X = [[0, 0, 0], [1, 1, 1], [1, nan, 1], [nan, 0, 0]] * 50
    >>> RBMImputer(random_state=0).fit_transform(X)[2:4].round()
    array([[1., 1., 1.],
           [0., 0., 0.]])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        sample_posterior: bool = False,
        keep_empty_features: bool = False,
        warm_start: bool = False,
        device: str = "cpu",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sample_posterior = sample_posterior
        self.keep_empty_features = keep_empty_features
        self.warm_start = warm_start
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train the RBM on rows that may have NaN.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Each epoch draws rows in proportion to their weights.

        Returns
        -------
        self : object
        """
        return self._fit(X, y, sample_weight, streaming=False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on one chunk of the data, in one pass of minibatches.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            A chunk of any size. The first one settles the kind of RBM.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, on one scale for all chunks.

        Returns
        -------
        self : object
        """
        return self._fit(X, y, sample_weight, streaming=True)

    @lazy_on_dask
    def transform(self, X: Any) -> Any:
        """Fill the missing values. An empty row's means are the columns' means.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows in the units of the training data.

        Returns
        -------
        X_filled : {ndarray, CSR matrix} of shape (n_samples, n_features_out)
            A copy of X, as floats.
        """
        check_is_fitted(self)
        X, rbm = check_table(self, X, reset=False), self.estimator_
        rows, dtype = rbm._apply_scale(X, gaps=True), float_type(X)
        ops = compiled_backend()
        if rng := self._sampling_stream(None) if self._draws() else None:
            ops.seed(rng)
        state, empty = rbm._state(), self.n_observed_ == 0
        network, rates = state.network.fixed_on(ops), state.path_rates()[0]
        has_filled = False

        filled: Any = X.astype(dtype) if sparse.issparse(X) else np.array(X, dtype)
        for part in blocks(X.shape[0], 8 * sum(network.sizes)):
            block = rows.read(part)
            missing = np.isnan(block)
            if not (incomplete := missing.any(axis=1)).any():
                continue
            block, missing_here = block[incomplete], missing[incomplete]
            block[:, empty] = np.nan
            if rng is None:  # With nothing to go on, the data knows best.
                block[np.isnan(block).all(axis=1)] = state.offsets[0]
            values, has_filled = impute(ops, network, block, rates, rng), True
            values = to_input_units(values.astype(np.float64), rbm.input_range_)
            values[:, empty] = 0
            if sparse.issparse(X):
                stored = filled.data[X.indptr[part.start] : X.indptr[part.stop]]
                stored[np.isnan(stored)] = values[missing_here]
            else:
                filled[part][missing] = values[missing_here]

        if has_filled:
            warn_of_flaw(rbm._flaw(), "The imputer's estimator")
        if (kept := self._kept_columns()).all():
            return filled
        warn(
            "Skipping features without any observed values: "
            f"{super().get_feature_names_out()[~kept]}. Set keep_empty_features=True "
            "to keep them."
        )
        return filled[:, kept]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Get the names of the columns that `transform` keeps.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names for the input columns; they must match those seen in `fit`.

        Returns
        -------
        feature_names_out : ndarray of str objects
        """
        names: Array = super().get_feature_names_out(input_features)[
            self._kept_columns()
        ]
        return names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _draws(self) -> bool:
        return check_flag(self.sample_posterior, "sample_posterior")

    def _kept_columns(self) -> Array:
        keeps_all = check_flag(self.keep_empty_features, "keep_empty_features")
        kept: Array = (self.n_observed_ > 0) | keeps_all
        return kept

    def _fit(self, X: Any, y: Any, sample_weight: Any, *, streaming: bool) -> Self:
        resume = self._resumes(streaming)
        work = partial(
            self._train, X, sample_weight, resume=resume, streaming=streaming
        )
        fitted: Self = self._fit_safely(work, X, y, resume)
        return fitted

    def _train(
        self,
        X: Any,
        sample_weight: Any,
        journal: Journal,
        *,
        resume: bool,
        streaming: bool,
    ) -> None:
        X = check_table(self, X, reset=not resume)
        weight = check_sample_weight(sample_weight, X.shape[0])
        rbm = (
            self._resumed(self.estimator_, self.estimator)
            if resume
            else self._new_rbm(X)
        )
        rbm._check_memory(X.shape[1])
        table = Rows(X, X.shape[1], weight=weight)
        counts = table.observed_counts()
        self.n_observed_: Array = counts + (self.n_observed_ if resume else 0)
        self._draws(), self._kept_columns()  # Check the options before the work.
        if sparse.issparse(X) and counts.min() == len(table) and not resume:
            _warn_if_absent_looks_missing(X)
        rows = rbm._learn_scale(
            X,
            weight,
            resume=resume,
            streaming=streaming,
            gaps=True,
            chosen=self.estimator is None,
        )
        share = max(counts.mean(), 0.5 / X.shape[1]) / len(table)
        rows = replace(rows, observed_share=float(share))
        dtype = rbm._dtype if resume else float_type(X)
        is_scant = share < SCANT_SHARE
        if is_scant and self.estimator is None and not (resume or streaming):
            rbm.set_params(l2_decay=_SCANT_DECAY / len(table))
        # From large weights, a binary value would hardly move from its first guess,
        # and a few real ones could not correct them.
        start = partial(initial_state, large_weights=rows.is_real and not is_scant)
        rbm._train_as_part(
            rows, rbm.input_range_, dtype, journal, streaming=streaming, start=start
        )
        self.estimator_: RestrictedModel = rbm
        self.n_iter_, self.history_ = rbm.n_iter_, rbm.history_

    def _new_rbm(self, X: Any) -> Any:
        template = fitting_rbm_type(X)() if self.estimator is None else self.estimator
        if not isinstance(template, RestrictedModel):
            raise TypeError(
                "estimator must be skboltz's BernoulliRBM or GaussianRBM; got "
                f"{template!r}."
            )
        return self._inner(template, self._start_streams())


def _warn_if_absent_looks_missing(X: Any) -> None:
    """Ratings are often stored so. Flags are not: their absent entries mean 0."""
    if X.nnz < X.shape[0] * X.shape[1] / 2 and X.data.max(initial=0) > 1:
        warn(
            "X is sparse and holds no NaN. Its absent entries count as zeros that were "
            "observed, so they will not be filled. If they are gaps, as in a matrix of "
            "ratings, mark them: X = X.toarray().astype(float); X[X == 0] = np.nan."
        )
