"""The restricted Boltzmann machine for real values."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array
from .restricted import RestrictedModel


class GaussianRBM(RestrictedModel):
    """Restricted Boltzmann machine with Gaussian visible and binary hidden units.

    It takes raw columns and standardises them itself. For a standardised row z, the
    energy is ``sum(precision_ * z**2) / 2 - intercept_visible_ @ z - h @
    (intercept_hidden_ + components_ @ z)``. Likelihoods are densities in the input's
    units, and `score_samples` is `log_likelihood`.

    The first three options are the ones most often changed.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units, and so of features. More can hold more patterns.
    n_iter : int or "auto", default="auto"
        Passes over the rows. "auto" follows the size of the data.
    early_stopping : bool, default=False
        Whether to hold rows out, and stop when their likelihood no longer rises.
    learning_rate, batch_size, algorithm, n_gibbs_steps, n_temperatures, optimizer, \
momentum, schedule, l1_decay, l2_decay, sparsity_target, sparsity_cost, dropout, \
center, shuffle, validation_fraction, n_iter_no_change, balance, warm_start, device, \
verbose, random_state
        As on `BernoulliRBM`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The weights, for standardised columns.
    intercept_hidden_, intercept_visible_ : ndarray
        The biases, likewise.
    precision_ : ndarray of shape (n_features,)
        One over each standardised column's variance given the hidden units.
    variances_ : ndarray of shape (n_features,)
        Those variances in the input's units.
    input_range_ : ndarray of shape (2, n_features)
        The input values that stand for 0 and for 1: each column's mean, and that plus
        its standard deviation (or 1, if it is constant). `partial_fit` refines them.
    history_ : list of dict
        As on `BernoulliRBM`, in standardised units and without ``pseudo_likelihood``.
    h_samples_, learning_rate_, batch_size_, n_iter_, random_state_, n_features_in_, \
feature_names_in_, stages_, visible_
        As on `BernoulliRBM`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skboltz import GaussianRBM
    >>> X = load_wine().data
    >>> rbm = GaussianRBM(16, random_state=0).fit(X)
    >>> bool((rbm.variances_ < X.var(axis=0)).all())
    True
    """

    precision_: Array

    _visible = "gaussian"

    @classmethod
    def from_parameters(
        cls,
        components: ArrayLike,
        intercept_visible: ArrayLike,
        intercept_hidden: ArrayLike,
        *,
        visible_mean: ArrayLike | None = None,
        precision: ArrayLike | None = None,
    ) -> Self:
        """Build a fitted model that takes its input as it is, not standardised.

        Parameters
        ----------
        components : array-like of shape (n_components, n_features)
            The weights.
        intercept_visible : array-like of shape (n_features,)
            Biases of the visible units.
        intercept_hidden : array-like of shape (n_components,)
            Biases of the hidden units.
        visible_mean : array-like of shape (n_features,), default=None
            The training data's column means; by default those of the model's samples.
        precision : array-like of shape (n_features,), default=None
            One over each column's variance given the hidden units; by default 1.

        Returns
        -------
        rbm : GaussianRBM
            With ``random_state=0``, so that its estimates can be reproduced.
        """
        if precision is None:
            precision = np.ones(np.shape(components)[-1:])
        elif np.any(np.less_equal(precision, 0)):
            raise ValueError("precision must be positive.")
        biases = intercept_visible, intercept_hidden
        return cls._adopt(components, *biases, visible_mean, precision=precision)

    @property
    def variances_(self) -> Array:
        check_is_fitted(self)
        variances: Array = np.diff(self.input_range_, axis=0)[0] ** 2 / self.precision_
        return variances
