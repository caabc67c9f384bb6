"""The estimators' methods as graphs, from rows in the input's units.

A row for which the estimator would raise an error gets NaN, since a graph cannot.
"""

import numpy as np
from sklearn.base import BaseEstimator

from .._data.codecs.standard import Standard
from .._data.rows import Rows
from .._estimators.bayes.classifier import GenerativeBayesClassifier
from .._estimators.common.transformer import model_of
from .._estimators.density.base import DensityModel
from .._estimators.density.imputer import RBMImputer
from .._estimators.supervised.regressor import trend_of
from .._evaluation.conditionals import MAX_LISTED_BITS
from .._machines.base import ALL_LAYERS, TOP_LAYER
from .._machines.labelled import Labelled
from .._machines.replicated import FAINT, ROW_LENGTH
from .._machines.tuned import Tuned
from .._machines.unrolled import Unrolled
from ._coding import are_refused, encode, in_linear_code, passed_through
from ._graph import (
    Tensor,
    hstack,
    is_nan,
    logsumexp,
    row_by_row,
    softmax,
    sqrt,
    where,
)
from ._layers import forward, hidden_layers, label_scores
from ._likelihoods import all_states, log_numerator


def transform(estimator: BaseEstimator, X: Tensor) -> Tensor:
    if isinstance(estimator, RBMImputer):
        return _imputed(estimator, X)
    model, n_features = model_of(estimator), len(estimator.get_feature_names_out())
    if not n_features:
        raise NotImplementedError("with n_components=0 it has no features")
    chosen = ALL_LAYERS if getattr(estimator, "output", "") == "all" else TOP_LAYER
    visible = encode(model.codec, X, is_smooth=True)
    if isinstance(model, Unrolled):
        visible = in_linear_code(model.linear, X, visible)
    parts = hidden_layers(model, visible)[chosen]
    if hasattr(estimator, "passthrough") and n_features > sum(
        model.hidden_sizes[chosen]
    ):
        pairs = zip(parts, model.hidden_scaling[chosen], strict=True)
        parts = [(means - centre) * factor for means, (centre, factor) in pairs]
        is_table = model.codec.reads_tables
        parts.append(passed_through(model.codec, X, visible) if is_table else visible)
    features = hstack(parts)
    if getattr(estimator, "normalize", False):
        centre, spread = model.centre_and_spread
        features -= centre
        lengths = sqrt((features * features).sum())
        features *= ROW_LENGTH / lengths.at_least(FAINT * spread)
    return where(are_refused(model.codec, X), np.nan, features)


def predict(regressor: BaseEstimator, X: Tensor) -> Tensor:
    model, targets = model_of(regressor), Standard(regressor.target_range_)
    inside, shift = X, targets.input_range[0]
    if (trend := trend_of(regressor)) and trend.slopes.any():
        inside = where(is_nan(X), X, X.clip(*trend.bounds))
        shift = where(is_nan(X), 0.0, X - inside) @ trend.slopes + shift
    y = _outputs(model, inside) * targets.spans + shift
    return where(are_refused(model.codec, X), np.nan, y)


def predict_proba(classifier: BaseEstimator, X: Tensor) -> Tensor:
    if isinstance(classifier, GenerativeBayesClassifier):
        return _by_bayes_rule(classifier, X)
    model = model_of(classifier)
    return where(are_refused(model.codec, X), np.nan, softmax(_outputs(model, X)))


def _outputs(model: Labelled | Tuned, X: Tensor) -> Tensor:
    if isinstance(model, Labelled):
        return label_scores(model, encode(model.codec, X))
    return forward(model, encode(model.codec, X, is_smooth=True))[-1]


def _by_bayes_rule(classifier: GenerativeBayesClassifier, X: Tensor) -> Tensor:
    if not isinstance(first := classifier.estimators_[0], DensityModel):
        raise NotImplementedError(
            f"its density is a {type(first).__name__}, and only skboltz's own convert"
        )
    prior = classifier.class_prior_ * (classifier.class_count_ > 0)
    used = np.flatnonzero(prior)
    models = [model_of(classifier.estimators_[code]) for code in used]
    codec, shifts = models[0].codec, np.log(prior[used])
    if codec.reads_tables:  # All classes share the coding, so its volumes cancel.
        coded = [encode(codec, X, leaves_unknown=True)] * len(models)
    else:
        coded = [encode(model.codec, X) for model in models]
        shifts -= [model.codec.log_volumes(Rows(None, 0)) for model in models]
    scores = hstack(list(map(log_numerator, models, coded)))
    n_steps = classifier.__skboltz_annealing__()
    scores += shifts - [model.normalizer(n_steps).estimate for model in models]
    if hasattr(classifier, "offsets_"):
        scores = (scores - logsumexp(scores)) / classifier.temperatures_[used]
        scores += classifier.offsets_[used]
    proba = softmax(scores) @ np.equal.outer(used, range(len(prior)))
    return where(are_refused(codec, X), np.nan, proba)


def _imputed(imputer: RBMImputer, X: Tensor) -> Tensor:
    """As in `fill_gaps`, for an RBM whose rows can all be listed."""
    rbm, is_empty = model_of(imputer.estimator_), imputer.n_observed_ == 0
    codec, n_features = rbm.codec, len(is_empty)
    if imputer.sample_posterior:
        raise NotImplementedError("with sample_posterior=True it draws at random")
    if codec.reads_tables or codec.units.bits(n_features) > MAX_LISTED_BITS:
        raise NotImplementedError(
            "it fills gaps from chains of random draws, unless its estimator is a "
            f"BernoulliRBM of at most {MAX_LISTED_BITS} columns"
        )

    def mean_of_fills(row: Tensor) -> Tensor:
        # Each fill of the row's gaps comes up equally often.
        whole = where(is_nan(row), all_states(n_features), row)
        return (softmax(log_numerator(rbm, whole).reshape(1, -1)) @ whole).reshape(-1)

    given = where(is_empty, np.nan, X)
    means = row_by_row(mean_of_fills, where(is_nan(given), np.nan, encode(codec, X)))
    means = where((~is_nan(given)).any(), means, rbm.state.offsets[0])
    values = where(is_empty, 0.0, means * codec.spans + codec.input_range[0])
    filled = where(is_nan(X), values, X)
    kept = np.flatnonzero(~is_empty | imputer.keep_empty_features)
    return where(are_refused(codec, X, gaps=True), np.nan, filled.take(kept))
