"""The estimators' methods as graphs, from rows in the input's units.

A row for which the estimator would raise an error gets NaN, since a graph cannot.
"""

from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator

from .._data.codecs.standard import Standard
from .._data.rows import Rows
from .._estimators.bayes.classifier import GenerativeBayesClassifier
from .._estimators.common.transformer import model_of
from .._estimators.density.base import DensityModel
from .._estimators.density.imputer import RBMImputer
from .._estimators.outliers import RBMOutlierDetector
from .._estimators.supervised.regressor import trend_of
from .._machines.autoregressive import Autoregressive
from .._machines.base import ALL_LAYERS, TOP_LAYER, Model
from .._machines.labelled import Labelled
from .._machines.replicated import FAINT, ROW_LENGTH
from .._machines.tuned import Tuned
from .._machines.unrolled import Unrolled
from ._chains import log_likelihood
from ._coding import are_refused, encode, in_linear_code
from ._graph import (
    Tensor,
    hstack,
    is_nan,
    logsumexp,
    softmax,
    sqrt,
    where,
)
from ._layers import forward, hidden_layers, label_scores, tuned_inputs
from ._likelihoods import log_numerator
from ._tables import by_part, passed_through, states_of


def first_model(estimator: BaseEstimator) -> Model:
    """Get a model that reads the input as the estimator does."""
    if isinstance(estimator, RBMImputer):
        if (estimator := estimator.estimator_) is None:
            raise NotImplementedError("it fills ratings by inverting a matrix a row")
    elif isinstance(estimator, RBMOutlierDetector):
        estimator = estimator.estimators_[0]
    elif isinstance(estimator, GenerativeBayesClassifier):
        estimator = estimator.estimators_[np.argmax(estimator.class_count_)]
        if not isinstance(estimator, DensityModel):
            raise NotImplementedError(
                f"its density is a {type(estimator).__name__}, and only skboltz's own "
                "convert"
            )
    model: Model = model_of(estimator)
    return model


def transform(estimator: BaseEstimator, X: Tensor) -> Tensor:
    model, n_features = model_of(estimator), len(estimator.get_feature_names_out())
    if not n_features:
        raise NotImplementedError("with n_components=0 it has no features")
    chosen = ALL_LAYERS if getattr(estimator, "output", "") == "all" else TOP_LAYER
    if isinstance(model, Tuned):
        layers = forward(model.state.network.member(0), *tuned_inputs(model, X))
        return where(are_refused(model.codec, X), np.nan, layers[-2])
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
    y = _mean_prediction(model, inside) * targets.spans + shift
    return where(are_refused(model.codec, X), np.nan, y)


def predict_proba(classifier: BaseEstimator, X: Tensor) -> Tensor:
    if isinstance(classifier, GenerativeBayesClassifier):
        return _by_bayes_rule(classifier, X)
    model = model_of(classifier)
    if isinstance(model, Labelled):
        proba = softmax(label_scores(model, encode(model.codec, X)))
    else:
        proba = _mean_prediction(model, X)
    return where(are_refused(model.codec, X), np.nan, proba)


def _mean_prediction(model: Tuned, X: Tensor) -> Tensor:
    stack, inputs = model.state.network, tuned_inputs(model, X)
    fields = [forward(stack.member(k), *inputs)[-1] for k in range(stack.n_members)]
    first, *others = map(softmax, fields) if model.is_class else fields
    return sum(others, first) / stack.n_members


def _by_bayes_rule(classifier: GenerativeBayesClassifier, X: Tensor) -> Tensor:
    prior = classifier.class_prior_ * (classifier.class_count_ > 0)
    used = np.flatnonzero(prior)
    models = [model_of(classifier.estimators_[code]) for code in used]
    codec, shifts = models[0].codec, np.log(prior[used])
    # For a table all classes share the coding, so its volumes cancel.
    numerator: Callable[..., Tensor] = log_numerator
    if isinstance(models[0], Autoregressive):
        numerator = log_likelihood
        cells = by_part(codec, X, hides_differences=True)
        coded = [states_of(codec, cells)] * len(models)
    elif codec.reads_tables:
        coded = [encode(codec, X, leaves_unknown=True)] * len(models)
    else:
        coded = [encode(model.codec, X) for model in models]
        shifts -= [model.codec.log_volumes(Rows(None, 0)) for model in models]
    scores = hstack(list(map(numerator, models, coded)))
    n_steps = classifier.__skboltz_annealing__()
    scores += shifts - [model.normalizer(n_steps).estimate for model in models]
    if hasattr(classifier, "offsets_"):
        scores = (scores - logsumexp(scores)) / classifier.temperatures_[used]
        scores += classifier.offsets_[used]
    proba = softmax(scores) @ np.equal.outer(used, range(len(prior)))
    return where(are_refused(codec, X), np.nan, proba)
