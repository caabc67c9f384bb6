"""Small instances of every estimator, and one way to ask each for its output."""

import copy
import inspect

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags

from skboltz import (
    AutoregressiveRBM,
    BernoulliRBM,
    BoltzmannMachine,
    ConvolutionalDBN,
    ConvolutionalRBM,
    DBMClassifier,
    DBMTransformer,
    DBNAutoencoder,
    DBNClassifier,
    DBNRegressor,
    DBNTransformer,
    GaussianRBM,
    GenerativeBayesClassifier,
    MixedRBM,
    RBMClassifier,
    RBMImputer,
    RBMOutlierDetector,
    ReplicatedSoftmaxRBM,
)

BINARY_LAYERS = {"hidden_layer_sizes": (8, 4), "visible": "bernoulli", "n_iter": 5}
BINARY_TRANSFORMERS = [
    BernoulliRBM(8, n_iter=5, random_state=0),
    DBNTransformer(**BINARY_LAYERS, random_state=0),
    DBMTransformer(**BINARY_LAYERS, random_state=0),
    BoltzmannMachine(8, n_iter=5, random_state=0),
    DBNTransformer(**BINARY_LAYERS, fine_tune="up-down", random_state=0),
]
REAL_TRANSFORMERS = [
    GaussianRBM(8, n_iter=5, random_state=0),
    DBNTransformer((8, 4), visible="gaussian", n_iter=5, random_state=0),
    DBMTransformer((8, 4), visible="gaussian", n_iter=5, random_state=0),
]
TRANSFORMERS = BINARY_TRANSFORMERS + REAL_TRANSFORMERS
BINARY_DENSITIES, REAL_DENSITIES = (
    [
        *transformers,
        GenerativeBayesClassifier(rbm(4, n_iter=10), random_state=0),
        RBMImputer(rbm(4, n_iter=5), random_state=0),
    ]
    for transformers, rbm in [
        (BINARY_TRANSFORMERS, BernoulliRBM),
        (REAL_TRANSFORMERS, GaussianRBM),
    ]
)
DENSITIES = BINARY_DENSITIES + REAL_DENSITIES
SUPERVISED = [
    RBMClassifier(8, visible="bernoulli", n_iter=5, random_state=0),
    DBNClassifier(DBNTransformer(**BINARY_LAYERS), n_iter=5, random_state=0),
    DBMClassifier(DBMTransformer(**BINARY_LAYERS), n_iter=5, random_state=0),
    RBMClassifier(8, visible="gaussian", n_iter=5, random_state=0),
    DBNRegressor(GaussianRBM(8, n_iter=5), n_iter=5, random_state=0),
]
BINARY, REAL = BINARY_DENSITIES + SUPERVISED[:3], REAL_DENSITIES + SUPERVISED[3:]
MIXED = [
    MixedRBM(8, n_bins=4, n_iter=5, random_state=0),
    DBMTransformer((8, 4), visible="mixed", n_iter=5, random_state=0),
]
COUNTS = ReplicatedSoftmaxRBM(8, n_iter=5, random_state=0)
IMAGES = ConvolutionalRBM(8, pool_grid=1, n_iter=5, random_state=0)
DEEP_IMAGES = ConvolutionalDBN((8, 4), pool_grid=1, n_iter=5, random_state=0)
ORDERS = AutoregressiveRBM(
    (8, 6), n_bins=4, n_iter=5, early_stopping=False, random_state=0
)
AUTOENCODER = DBNAutoencoder(4, **BINARY_LAYERS, n_pretrain_iter=2, random_state=0)
ENSEMBLE = DBNClassifier(
    DBNTransformer((8, 4), visible="mixed", n_iter=2),
    n_networks=2,
    optimizer="sgd",  # Adam would blow up the backends' differences in rounding.
    n_iter=5,
    random_state=0,
)
# It has no partial_fit, and so joins few of the shared suites.
DETECTOR = RBMOutlierDetector(ORDERS, random_state=0)
TRANSFORMERS += [*MIXED, COUNTS]
DENSITIES += MIXED
ESTIMATORS = [*BINARY, *REAL, *MIXED, COUNTS, IMAGES, ORDERS, AUTOENCODER, DEEP_IMAGES]
ESTIMATORS += [ENSEMBLE]
# Large enough, at default training options, for accuracy to mean something.
CAPABLE = [
    BernoulliRBM(64, random_state=0),
    DBNTransformer((64, 32), random_state=0),
    DBMTransformer((64, 32), random_state=0),
    BoltzmannMachine(64, random_state=0),
    GenerativeBayesClassifier(BernoulliRBM(10), random_state=0),
    GaussianRBM(64, random_state=0),
    MixedRBM(64, n_bins=4, random_state=0),
    ConvolutionalRBM(32, random_state=0),
    DBNAutoencoder(32, visible="bernoulli", random_state=0),
    RBMImputer(BernoulliRBM(32), random_state=0),
    RBMClassifier(64, visible="bernoulli", random_state=0),
    DBNClassifier(BernoulliRBM(64), random_state=0),
]


# For models that a test sets by hand, or trains badly on purpose.
may_be_poor = pytest.mark.filterwarnings("ignore:.* is a poor density")


def kind_of(model):
    inner = getattr(model, "estimator", model)
    return getattr(inner, "visible", None) or getattr(inner, "_visible", "bernoulli")


def is_real(model):
    return kind_of(model) == "gaussian"


def is_mixed(model):
    return kind_of(model) == "mixed"


def counts_words(model):
    return kind_of(model) == "counts"


def takes_missing(model):
    """Say whether a new fit takes NaN, if only by choosing mixed units."""
    return get_tags(model).input_tags.allow_nan


def is_imputer(model):
    return isinstance(model, RBMImputer)


def draws_nothing(model):
    return isinstance(model, ConvolutionalRBM | ConvolutionalDBN | DBNAutoencoder)


def name_of(model):
    is_tuned = getattr(model, "fine_tune", None) is not None
    kind = "-real" * is_real(model) + "-mixed" * (
        getattr(getattr(model, "estimator", model), "visible", "") == "mixed"
    )
    return type(model).__name__ + kind + "-tuned" * is_tuned


def each_of(estimators):
    """Make a fixture that hands a test a fresh copy of each estimator in turn.

    The quick tests get the first of each class, and the slow ones its variants.
    """
    classes = list(map(type, estimators))
    params = [
        pytest.param(each, marks=pytest.mark.slow)
        if type(each) in classes[:i]
        else each
        for i, each in enumerate(estimators)
    ]

    @pytest.fixture(params=params, ids=name_of)
    def fixture(request, short_runs):
        return clone(request.param)

    return fixture


def set_training(model, **options):
    """Set each option on the model and on its inner estimator, where they have it."""
    known = model.get_params()
    if isinstance(model, DBNAutoencoder) and options.get("optimizer") == "adam":
        # It always tunes with Adam, and by no algorithm of chains.
        options = {name: options[name] for name in options.keys() & known}
    for name, value in options.items():
        names = [each for each in (name, f"estimator__{name}") if each in known]
        if not names:
            pytest.skip(f"It has no {name}.")
        model.set_params(**dict.fromkeys(names, value))
    return model


def can_temper(model):
    return not isinstance(model, RBMClassifier)


def size_option(model):
    inner = getattr(model, "estimator", model)
    return "n_components" if hasattr(inner, "n_components") else "hidden_layer_sizes"


def size_for(model, size):
    return (size, 4) if isinstance(model, ConvolutionalDBN) else size


def feed(model, X, y, **options):
    if is_classifier(model):
        options["classes"] = range(10)
    return model.partial_fit(X, y, **options)


def dense(X):
    return X.toarray() if hasattr(X, "toarray") else np.asarray(X)


def with_missing(X):
    X = X.toarray() if hasattr(X, "toarray") else X.copy()
    missing = np.random.default_rng(99).random(X.shape) < 0.15
    return X.mask(missing) if hasattr(X, "mask") else np.where(missing, np.nan, X)


def drawn(model, n_samples=4, **options):
    """Sample rows; an imputer fills empty ones."""
    if is_imputer(model):
        empty = np.full((n_samples, model.n_features_in_), np.nan)
        return copy.copy(model).set_params(sample_posterior=True).transform(empty)
    if isinstance(model, DBNAutoencoder):
        return model.inverse_transform(np.zeros((n_samples, model.n_components)))
    if draws_nothing(model):
        return np.zeros((n_samples, model.n_features_in_))
    if not hasattr(model, "sample"):
        model = model.estimator_
    if "n_steps" in inspect.signature(model.sample).parameters:
        options.setdefault("n_steps", 20)
    rows = model.sample(n_samples, **options)
    return rows[0] if is_classifier(model) else rows


def output(model, X):
    if is_imputer(model):
        return model.transform(with_missing(X))
    names = "predict_joint_log_proba", "predict_log_proba", "predict", "transform"
    return next(getattr(model, name) for name in names if hasattr(model, name))(X)


def methods(model):
    """List the methods that take rows of the input."""
    names = ["transform", "score_samples", "free_energy", "log_likelihood", "gibbs"]
    names += [
        "reconstruction_error",
        "predict",
        "predict_proba",
        "predict_log_proba",
        "predict_joint_log_proba",
    ]
    return [getattr(model, name) for name in names if hasattr(model, name)]


def accuracy(model, X, y, n_train=1291):
    """Score a model, or logistic regression on its features, on the last rows."""
    if is_classifier(model):
        return model.score(X[n_train:], y[n_train:])
    features = output(model, X)
    classifier = LogisticRegression(max_iter=1000).fit(features[:n_train], y[:n_train])
    return classifier.score(features[n_train:], y[n_train:])
