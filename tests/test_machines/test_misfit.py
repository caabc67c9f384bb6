"""A wrong density is named once in each call that relies on it, and in no other."""

import pickle

import numpy as np
import pytest
from estimators import with_missing
from modal_data import clusters
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from skboltz import (
    BernoulliRBM,
    DBMTransformer,
    DBNTransformer,
    GaussianRBM,
    GenerativeBayesClassifier,
    RBMClassifier,
    RBMImputer,
)
from skboltz._machines import misfit
from skboltz._machines.undirected import Undirected

X = clusters(600, 20)[1]
FROZEN_CHAINS = {
    "learning_rate": 0.6,
    "n_iter": 25,
    "balance": False,
    "random_state": 1,
}


def warning_of(call, *arguments, **options):
    with pytest.warns(ConvergenceWarning, match="is a poor density") as caught:
        call(*arguments, **options)
    (only,) = caught
    assert only.filename == __file__
    return str(only.message)


@pytest.mark.parametrize(
    "model",
    [
        BernoulliRBM(12, **FROZEN_CHAINS),
        DBNTransformer((12, 8), **FROZEN_CHAINS),
        DBMTransformer((12, 8), **FROZEN_CHAINS | {"learning_rate": 0.4}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_features_are_quiet_and_the_density_is_not(model):
    model.inverse_transform(model.fit_transform(X))
    for each in model, pickle.loads(pickle.dumps(model)):
        assert "learning_rate" in warning_of(each.log_likelihood, X)
        warning_of(each.sample, 5, n_steps=10)
    warning_of(model.sample, given=with_missing(X[:5]), n_steps=10)


def test_samples_that_are_far_off_are_a_sign_of_their_own(monkeypatch):
    rbm = BernoulliRBM(12, **FROZEN_CHAINS).fit(X)
    monkeypatch.setattr(Undirected, "misfit", lambda *_: None)
    assert "mean of column" in warning_of(rbm.sample, 300, n_steps=50)


def test_pseudo_likelihood_needs_no_density():
    assert BernoulliRBM(12, **FROZEN_CHAINS).fit(X).score(X) < 0


def test_further_training_is_judged_anew():
    rbm = BernoulliRBM(12, **FROZEN_CHAINS).fit(X)
    warning_of(rbm.log_likelihood, X)
    rbm.set_params(
        learning_rate="auto", n_iter="auto", balance=True, warm_start=True
    ).fit(X)
    assert rbm.log_likelihood(X).mean() > -5


def test_gaussian_units_that_are_worse_than_independent_columns():
    table = load_breast_cancer().data
    rbm = GaussianRBM(16, learning_rate=1, n_iter=5, balance=False, random_state=0).fit(
        table
    )
    assert "worse than independent columns" in warning_of(rbm.score, table)


def test_a_loose_bound_alone_is_no_misfit():
    flips = np.random.default_rng(0).random((1000, 10)) < 0.5
    dbn = DBNTransformer((64, 16), n_iter=2, random_state=0).fit(flips)
    assert dbn.log_likelihood(flips).mean() < 10 * np.log(0.5) - 0.75


def test_the_imputer_warns_only_if_it_fills():
    imputer = RBMImputer(BernoulliRBM(12, **FROZEN_CHAINS)).fit(X)
    imputer.transform(X)
    assert "imputer's estimator" in warning_of(imputer.transform, with_missing(X))


def test_the_bayes_classifier_warns_once_for_all_classes():
    model = GenerativeBayesClassifier(BernoulliRBM(12, **FROZEN_CHAINS))
    y = np.array(["even", "odd"] * 300)
    assert "even, like that of odd," in warning_of(model.fit, X, y)
    for method in model.predict, model.predict_proba, model.score_samples:
        warning_of(method, X)
    warning_of(model.sample, 4)


def test_an_rbm_classifier_warns_where_it_is_a_density():
    y = X[:, X.std(axis=0).argmax()]
    model = RBMClassifier(12, objective="discriminative", random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert "objective='generative'" in warning_of(model.sample, 4, n_steps=10)
    assert "objective='generative'" in warning_of(model.score_samples, X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_digest_follows_edits_in_place(dtype):
    weights = np.random.default_rng(0).normal(size=(300, 40)).astype(dtype)
    name = misfit.digest([weights])
    assert misfit.digest([np.asfortranarray(weights, np.float64)]) == name
    weights[7, 3] += 1e-3
    assert misfit.digest([weights]) != name
