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
from .._estimators.outliers import RBMOutlierDetector
from .._estimators.supervised.regressor import trend_of
from .._inference.label_posterior import LabelPosterior
from .._machines.base import ALL_LAYERS, TOP_LAYER, Model
from .._machines.convolutional import Sliding
from .._machines.replicated import FAINT, ROW_LENGTH
from .._machines.tuned import Tuned
from .._machines.unrolled import Unrolled
from ._coding import encode, in_linear_code, unless_refused
from ._likelihoods import log_numerator
from ._loops import row_by_row
from ._recording import Recorder, log_softmax, softmax
from ._tensors import Value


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


def transform(estimator: BaseEstimator, X: Value) -> Value:
    model, n_features = model_of(estimator), len(estimator.get_feature_names_out())
    if not n_features:
        raise NotImplementedError("with n_components=0 it has no features")
    if isinstance(model, Sliding):
        encoders, images = model.encoders(Recorder(), 1), encode(model.codec, X)
        features = row_by_row(lambda x: np.hstack([f(x) for f in encoders]), images)
        return unless_refused(model.codec, X, features)
    chosen = ALL_LAYERS if getattr(estimator, "output", "") == "all" else TOP_LAYER
    infer, n_units = model.hidden_means(Recorder()), len(model.codec.owners)
    if n_features > sum(model.hidden_sizes[chosen]):
        coded = encode(model.codec, X, is_smooth=True, passes_through=True)
        layers, scaling = infer(coded[:, :n_units]), model.hidden_scaling
        pairs = zip(layers[chosen], scaling[chosen], strict=True)
        parts = [(means - centre) * factor for means, (centre, factor) in pairs]
        features = np.hstack([*parts, coded[:, n_units:]])
    else:
        features = np.hstack(infer(_coded(model, X))[chosen])
    if getattr(estimator, "normalize", False):
        centre, spread = model.centre_and_spread
        features -= centre
        lengths = np.sqrt(np.vecdot(features, features))[:, None]
        features *= ROW_LENGTH / np.maximum(lengths, FAINT * spread)
    return unless_refused(model.codec, X, features)


def predict(regressor: BaseEstimator, X: Value) -> Value:
    model, targets = model_of(regressor), Standard(regressor.target_range_)
    inside, rest = X, 0
    if (trend := trend_of(regressor)) and trend.slopes.any():
        inside = np.where(np.isnan(X), X, X.clip(*trend.bounds))
        rest = np.nan_to_num(X - inside) @ trend.slopes
    y = targets.decode(_mean_prediction(model, inside)) + rest
    return unless_refused(model.codec, X, y)


def predict_proba(classifier: BaseEstimator, X: Value) -> Value:
    if isinstance(classifier, GenerativeBayesClassifier):
        proba = _by_bayes_rule(classifier, X)
    elif isinstance(model := model_of(classifier), Tuned):
        proba = _mean_prediction(model, X)
    else:
        ops, network = Recorder(), model.network
        field = network.field_above(ops, encode(model.codec, X))
        proba = softmax(LabelPosterior(ops, network, field).scores)
    return unless_refused(first_model(classifier).codec, X, proba)


def _coded(model: Model, X: Value) -> Value:
    """Code rows as `hidden_means` reads them."""
    is_rectified = isinstance(model, Tuned) and model.state.network.is_rectified
    coded = encode(model.codec, X, is_smooth=True, passes_through=is_rectified)
    if isinstance(model, Unrolled):
        return in_linear_code(model.linear, X, coded)
    return coded


def _mean_prediction(model: Tuned, X: Value) -> Value:
    fields = model.fields(Recorder())(_coded(model, X))
    fields = fields.reshape(1, model.state.network.n_members, -1)
    return (softmax(fields) if model.is_class else fields).mean(axis=1)


def _by_bayes_rule(classifier: GenerativeBayesClassifier, X: Value) -> Value:
    prior = classifier.class_prior_ * (classifier.class_count_ > 0)
    used, n_steps = np.flatnonzero(prior), classifier.__skboltz_annealing__()
    models = [model_of(classifier.estimators_[code]) for code in used]
    scores = np.column_stack([log_numerator(model, X) for model in models])
    shifts = np.log(prior[used]) - [x.normalizer(n_steps).estimate for x in models]
    # For a table all classes share the coding, so its volumes cancel.
    if not models[0].codec.reads_tables:
        shifts -= [model.codec.log_volumes(Rows(None, 0)) for model in models]
    scores += shifts
    if hasattr(classifier, "offsets_"):
        scores = log_softmax(scores) / classifier.temperatures_[used]
        scores += classifier.offsets_[used]
    return softmax(scores) @ np.equal.outer(used, range(len(prior)))
