import numpy as np
import pandas as pd
import pytest
from estimators import (
    AUTOENCODER,
    BINARY_DENSITIES,
    BINARY_TRANSFORMERS,
    COUNTS,
    DEEP_IMAGES,
    IMAGES,
    MIXED,
    ORDERS,
    REAL_DENSITIES,
    REAL_TRANSFORMERS,
    SUPERVISED,
    may_be_poor,
    name_of,
    output,
    set_training,
)
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import skboltz
from skboltz import (
    BernoulliRBM,
    DBMClassifier,
    DBMTransformer,
    DBNClassifier,
    DBNRegressor,
    DBNTransformer,
    GaussianRBM,
    GenerativeBayesClassifier,
    MixedRBM,
    RBMClassifier,
    RBMImputer,
    RBMOutlierDetector,
)

# The checks feed data of any range.
pytestmark = [
    pytest.mark.filterwarnings("ignore:X has values in"),
    pytest.mark.usefixtures("short_runs"),
    pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix"),
    pytest.mark.versions,
]


def briefly(model):
    return set_training(clone(model), n_iter=1)


def expected_failures(estimator):
    reason = "minibatches differ when rows are repeated"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason
        for kind in ("dense", "sparse")
    }


@pytest.fixture(autouse=True)
def _leave_expected_failures_out(request):
    """Neither their failing nor their passing would count, and they are slow."""
    if mark := request.node.get_closest_marker("xfail"):
        pytest.xfail(mark.kwargs["reason"])


def all_checks(*estimators):
    return estimator_checks.parametrize_with_checks(
        estimators, expected_failed_checks=expected_failures
    )


@all_checks(
    *map(
        briefly, [*BINARY_TRANSFORMERS[:4], REAL_TRANSFORMERS[0], BINARY_DENSITIES[-1]]
    ),
    *map(briefly, [MIXED[0], COUNTS, IMAGES, DEEP_IMAGES, AUTOENCODER, ORDERS]),
    RBMOutlierDetector(briefly(ORDERS)),
    GenerativeBayesClassifier(GaussianRBM(4, n_iter=1)),
    RBMClassifier(8, n_iter=10, learning_rate=0.05),
    DBNClassifier(BernoulliRBM(8, n_iter=1), n_iter=10, learning_rate=0.05),
    DBMClassifier(DBMTransformer((8, 8), n_iter=1), n_iter=10, learning_rate=0.05),
    DBNRegressor(GaussianRBM(16, n_iter=1), n_iter=10, learning_rate=0.05),
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@all_checks(
    *map(briefly, [BINARY_TRANSFORMERS[4], *REAL_TRANSFORMERS[1:], REAL_DENSITIES[-1]]),
    briefly(MIXED[1]),
    RBMImputer(briefly(MIXED[0])),
    GenerativeBayesClassifier(MixedRBM(4, n_iter=2)),
    GenerativeBayesClassifier(BernoulliRBM(8, n_iter=15)),
)
def test_estimator_checks_with_other_options(estimator, check):
    check(estimator)


@may_be_poor
@pytest.mark.usefixtures("brief_defaults")
@pytest.mark.parametrize(
    "check",
    [estimator_checks.check_fit2d_1sample, estimator_checks.check_fit2d_1feature],
)
@pytest.mark.parametrize(
    "name", [name for name in skboltz.__all__ if hasattr(getattr(skboltz, name), "fit")]
)
def test_the_defaults_on_degenerate_input(name, check):
    check(name, getattr(skboltz, name)())


def test_column_names_are_checked(model):
    estimator_checks.check_dataframe_column_names_consistency("model", briefly(model))


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
@pytest.mark.parametrize(
    "model",
    [
        *BINARY_TRANSFORMERS[:4],
        REAL_TRANSFORMERS[0],
        BINARY_DENSITIES[-1],
        *SUPERVISED[:3],
        MIXED[0],
        COUNTS,
        IMAGES,
        DEEP_IMAGES,
        AUTOENCODER,
        ORDERS,
    ],
    ids=name_of,
)
def test_feature_names_and_set_output(model, check):
    check(type(model).__name__, briefly(model))


def test_unfitted_models_say_so(model):
    with pytest.raises(NotFittedError):
        output(model, np.zeros((1, 1)))
    for name in {"sample", "log_partition"} & set(dir(model)):
        with pytest.raises(NotFittedError):
            getattr(model, name)()


def test_grid_search_without_labels_prefers_a_trained_model(small):
    search = GridSearchCV(BernoulliRBM(8, random_state=0), {"n_iter": [0, 50]}, cv=2)
    assert search.fit(small[0]).best_params_ == {"n_iter": 50}


@pytest.mark.parametrize("deep", [DBNTransformer, DBMTransformer])
def test_grid_search_reaches_each_layer(small, deep):
    pipeline = make_pipeline(deep((6, 4), random_state=0), LogisticRegression())
    name = deep.__name__.lower()
    search = GridSearchCV(pipeline, {f"{name}__n_iter": [(3, 2)]}, cv=2).fit(*small)
    fitted = search.best_estimator_[0]
    epochs = pd.DataFrame(fitted.history_).groupby("stage").epoch.max()
    assert_array_equal(epochs[["layer 1", "layer 2"]], [3, 2])
    assert clone(fitted).hidden_layer_sizes == (6, 4)


@pytest.mark.parametrize("make", [int, np.random.RandomState, np.random.default_rng])
@pytest.mark.slow
def test_any_kind_of_seed_decides_the_model(model, small, make):
    first, same, other = (
        output(clone(model).set_params(random_state=make(seed)).fit(*small), small[0])
        for seed in (1, 1, 2)
    )
    assert_array_equal(first, same)
    assert not np.allclose(first, other)
