import numpy as np
import pandas as pd
import pytest
from enumeration import (
    all_states,
    assert_drawn_from,
    log_marginal,
    model_of,
    random_network,
)
from estimators import with_missing
from modal_data import clusters
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from skboltz import (
    AutoregressiveRBM,
    BernoulliRBM,
    DBNTransformer,
    GaussianRBM,
    RBMImputer,
)

KINDS = pytest.mark.parametrize("kind", [BernoulliRBM, GaussianRBM])


def quick(kind, **options):
    return RBMImputer(kind(8, n_iter=5), random_state=0, **options)


@pytest.mark.versions
def test_means_and_draws_follow_the_conditional():
    network = random_network([4, 3])
    imputer = quick(BernoulliRBM).fit(all_states(4))
    imputer.estimator_ = model_of(network)
    fits = (all_states(4)[:, ::2] == [1, 0]).all(axis=1)
    chance, row = np.exp(log_marginal(network))[fits], [1, np.nan, 0, np.nan]
    expected = chance @ all_states(4)[fits] / chance.sum()
    assert_allclose(imputer.transform([row])[0], expected, atol=0.03)
    imputer.set_params(sample_posterior=True)
    first, second = (imputer.transform([row] * 3000) for _ in range(2))
    assert_drawn_from(first[:, 1::2], chance)
    assert not np.array_equal(first, second)


def test_training_on_missing_values_does_not_bias_the_model():
    rng, truth = np.random.default_rng(0), random_network([5, 2], scale=2)
    chance = np.exp(log_marginal(truth))
    X = rng.choice(all_states(5), 5000, p=chance)
    X[rng.random(X.shape) < 0.4] = np.nan
    rbm = RBMImputer(BernoulliRBM(8, n_iter=50), random_state=0).fit(X).estimator_
    assert chance @ (np.log(chance) - rbm.log_likelihood(all_states(5))) < 0.02


@pytest.mark.parametrize(
    ("X", "kind"),
    [
        (load_wine().data, AutoregressiveRBM),
        (load_breast_cancer().data, AutoregressiveRBM),
        (load_digits().data / 16, BernoulliRBM),
        (load_digits().data > 7, BernoulliRBM),
    ],
    ids=["wine", "cancer", "grey", "binary"],
)
@pytest.mark.slow
def test_defaults_are_clearly_better_than_the_mean(X, kind):
    holed, scale = with_missing(X), np.maximum(X.std(axis=0), 0.2 * (X.max() == 1))
    imputer = RBMImputer(random_state=0)
    ours, mean = (
        np.mean(((each.fit(holed[::2]).transform(holed[1::2]) - X[1::2]) / scale) ** 2)
        for each in (imputer, SimpleImputer())
    )
    assert type(imputer.estimator_) is kind
    assert ours < 0.7 * mean


@KINDS
@pytest.mark.parametrize("sample_posterior", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.usefixtures("short_runs")
def test_observed_values_never_change(small, kind, sample_posterior, dtype):
    X = with_missing(small[0] / 1.1).astype(dtype)
    kept, seen = X.copy(), ~np.isnan(X)
    filled = quick(kind, sample_posterior=sample_posterior).fit_transform(X)
    assert filled.dtype == dtype
    assert np.isfinite(filled).all()
    assert_array_equal(filled[seen], X[seen])
    assert_array_equal(X, kept)


@KINDS
@pytest.mark.usefixtures("short_runs")
def test_containers_and_single_rows_give_the_same_fill(small, kind):
    X = with_missing(small[0])
    imputer = quick(kind)
    expected = imputer.fit_transform(X)
    assert_array_equal([imputer.transform([row])[0] for row in X[:5]], expected[:5])
    assert_array_equal(imputer.fit_transform(sparse.csc_array(X)).toarray(), expected)
    assert_array_equal(
        imputer.fit_transform(pd.DataFrame(X).astype("Float64")), expected
    )


@KINDS
@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.versions
def test_empty_rows_and_columns_go_as_in_scikit_learn(small, kind, keep):
    X = pd.DataFrame(with_missing(small[0])).add_prefix("pixel")
    X.index += 100
    X.iloc[0] = X["pixel20"] = np.nan
    ours, theirs = (
        each.set_output(transform="pandas").fit_transform(X)
        for each in (
            quick(kind, keep_empty_features=keep),
            SimpleImputer(keep_empty_features=keep),
        )
    )
    pd.testing.assert_frame_equal(ours[:1], theirs[:1], atol=1e-6)
    assert ours.index.equals(X.index)


def test_dropping_a_column_warns_until_a_chunk_fills_it():
    imputer = quick(GaussianRBM).partial_fit([[1.0, np.nan], [2.0, np.nan]])
    with pytest.warns(UserWarning, match="Skipping features.*x1"):
        assert imputer.transform([[3.0, 4.0]]).shape == (1, 1)
    imputer.partial_fit([[1.0, 500.0], [2.0, 700.0]])
    assert 500 < imputer.transform([[1.5, np.nan]])[0, 1] < 700


@pytest.mark.slow
def test_draws_spread_as_the_errors_do():
    X = StandardScaler().fit_transform(load_wine().data)
    holed, imputer = with_missing(X), RBMImputer(sample_posterior=True, random_state=0)
    imputer.fit(holed[::2])
    draws = np.array([imputer.transform(holed[1::2]) for _ in range(20)])
    errors = np.mean((draws.mean(axis=0) - X[1::2]) ** 2)
    # A model of 89 rows is too sure of itself on new ones, so the ratio is under 1.
    assert 0.5 < draws.var(axis=0).mean() / errors < 1.5


def test_what_it_cannot_train_is_refused(small):
    with pytest.raises(TypeError, match="GaussianRBM or MixedRBM"):
        RBMImputer(DBNTransformer()).fit(small[0])
    with pytest.raises(ValueError, match="missing values"):
        RBMImputer(BernoulliRBM(early_stopping=True)).fit(with_missing(small[0]))


def test_default_fills_are_the_conditional_means_of_a_model_with_modes():
    X = clusters(300, 10)[1]
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    imputer, states = RBMImputer(random_state=0).fit(X), all_states(10)
    fits = ((states == X[:, None]) | np.isnan(X[:, None])).all(axis=2)
    weight = fits * np.exp(imputer.estimator_.log_likelihood(states))
    expected = weight @ states / weight.sum(axis=1, keepdims=True)
    assert_allclose(imputer.transform(X), expected, atol=1e-3)


def test_fewer_observed_values_get_more_epochs():
    rng = np.random.default_rng(0)
    X, imputer = rng.random((2000, 6)).round(), RBMImputer(BernoulliRBM(2))
    whole = imputer.fit(X).n_iter_
    imputer.fit(np.where(rng.random(X.shape) < 0.25, X, np.nan))
    assert imputer.n_iter_ == pytest.approx(4 * whole, rel=0.1)


@pytest.mark.usefixtures("brief_defaults")
def test_sparse_ratings_are_told_from_sparse_flags():
    ratings = sparse.csr_array(np.eye(20, 5) * [1, 2, 3, 4, 5])
    imputer = RBMImputer(random_state=0)
    with pytest.warns(UserWarning, match="absent entries count as zeros"):
        imputer.fit(ratings)
    assert imputer.fit_transform(ratings > 0).nnz == 5
