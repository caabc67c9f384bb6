"""Reading what hidden units stand for."""

import numpy as np
from sklearn.base import BaseEstimator

from .._backend import Array
from .._checks import check_count
from .common.subject import find_subject


def top_features(
    estimator: BaseEstimator, n_features: int = 10, *, layer: int = 1
) -> dict[str, Array]:
    """List the inputs that most excite each hidden unit.

    Parameters
    ----------
    estimator : estimator
        A fitted model with hidden units. Of a Pipeline or a search, the last skboltz
        step is read, with names from the steps before it, such as a vectoriser.
    n_features : int, default=10
        How many inputs to list for each unit, at most.
    layer : int, default=1
        The hidden layer, counted from the input; -1 is the top one. A higher
        unit's weights are the sum of those below, each times its own weight.

    Returns
    -------
    table : dict of ndarray
        The columns ``unit``, ``rank``, ``feature`` and ``weight``, with each unit's
        greatest weight first. ``pandas.DataFrame`` takes it. Inputs with no names are
        "x0", "x1" and so on; a table's are named as in ``MixedRBM.visible_names_``.

    Examples
    --------
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.pipeline import make_pipeline
    >>> from skboltz import ReplicatedSoftmaxRBM, top_features
    >>> rbm = ReplicatedSoftmaxRBM(4, random_state=0)
    >>> model = make_pipeline(CountVectorizer(), rbm)
    >>> model = model.fit(["cat dog cat dog", "oak elm oak elm"] * 50)
    >>> words = top_features(model, 2)["feature"].reshape(4, 2)
    >>> sorted({" ".join(sorted(each)) for each in words})
    ['cat dog', 'elm oak']
    """
    subject, count = find_subject(estimator), check_count(n_features, "n_features")
    filters = subject.filters(layer)
    names = subject.unit_names(None)
    names = [f"x{i}" for i in range(filters.shape[1])] if names is None else names
    order = np.argsort(-filters, axis=1, kind="stable")[:, :count]
    units, ranks = np.indices(order.shape).reshape(2, -1)
    return {
        "unit": units,
        "rank": ranks,
        "feature": np.asarray(names, object)[order.ravel()],
        "weight": filters[units, order.ravel()],
    }
