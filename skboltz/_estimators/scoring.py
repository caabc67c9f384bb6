"""A scorer for model selection by likelihood."""

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._data.storage import Labels, MatrixLike
from .bayes.densities import check_density
from .density.base import mean_score
from .supervised.base import Classifier


def log_likelihood_scorer(
    estimator: BaseEstimator,
    X: MatrixLike,
    y: Labels | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the mean log-likelihood of rows; pass this function as ``scoring``.

    It lets a search compare RBMs, whose own ``score`` is a pseudo-likelihood, with
    each other and with deep models.

    Parameters
    ----------
    estimator : estimator
        A fitted density model, or a Pipeline that ends in one. The density is then
        that of the transformed rows, so keep the earlier steps the same.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Rows to score.
    y : None
        Ignored.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights in the mean.

    Returns
    -------
    score : float
        In nats a row; for deep models a lower bound.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skboltz import BernoulliRBM, log_likelihood_scorer
    >>> rbm, grid = BernoulliRBM(n_iter=10), {"n_components": [2, 12]}
    >>> search = GridSearchCV(rbm, grid, scoring=log_likelihood_scorer)
    >>> search.fit(load_digits().data > 7).best_params_
    {'n_components': 12}
    """
    while isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    if hasattr(estimator, "log_likelihood"):
        scores = estimator.log_likelihood(X)
    elif isinstance(estimator, Classifier) and hasattr(estimator, "score_samples"):
        scores = estimator.score_samples(X)
    else:
        scores = check_density(estimator).score_samples(X)
    return mean_score(scores, sample_weight)
