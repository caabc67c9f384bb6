"""`score` and `log_likelihood_scorer` with weights."""

import dask.array as da
import numpy as np
import pytest
from estimators import is_imputer, may_be_poor
from sklearn import config_context
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

from skboltz import BernoulliRBM, DBNAutoencoder, GaussianRBM, log_likelihood_scorer

pytestmark = may_be_poor


@pytest.mark.usefixtures("short_runs")
def test_a_weight_counts_as_repeated_rows(density, small):
    X, y, weight = small[0][:30, 18:24].round(), small[1][:30] % 2, np.arange(30) % 3
    if is_imputer(density):
        density = density.fit(X).estimator_
    density.fit(X, y)
    found = log_likelihood_scorer(density, X, sample_weight=weight)
    assert found == pytest.approx(log_likelihood_scorer(density, X.repeat(weight, 0)))
    if not hasattr(density, "classes_"):
        expected = np.average(density.score_samples(X), weights=weight)
        assert density.score(X, sample_weight=weight) == pytest.approx(expected)


def test_weights_are_checked_and_may_be_lazy(small):
    X, weight = small[0], np.arange(120) % 3
    rbm = GaussianRBM(2, n_iter=1).fit(X)
    lazy = rbm.score(da.from_array(X, 50), sample_weight=da.from_array(weight, 70))
    assert lazy == pytest.approx(rbm.score(X, sample_weight=weight))
    with pytest.raises(ValueError, match="sample_weight has shape"):
        rbm.score(X, sample_weight=weight[1:])
    with pytest.raises(ValueError, match="must not be negative"):
        rbm.score(X, sample_weight=-weight)


def test_an_impossible_row_of_no_weight_does_not_count():
    class Bounded(GaussianMixture):
        def score_samples(self, X):
            return np.array([-1.0, -np.inf])

    assert log_likelihood_scorer(Bounded(), [[0], [9]], sample_weight=[1, 0]) == -1


@pytest.mark.versions
@pytest.mark.parametrize("scoring", [None, log_likelihood_scorer])
def test_a_weighted_search_scores_with_its_weights(small, scoring):
    X, weight = small[0][:, 18:24], np.arange(120) % 3
    rbm = GaussianRBM(2, random_state=0)
    search = GridSearchCV(rbm, {"n_iter": [1]}, cv=KFold(2), scoring=scoring)
    found = search.fit(X, sample_weight=weight).cv_results_["split0_test_score"]
    rbm.set_params(n_iter=1).fit(X[60:], sample_weight=weight[60:])
    assert found == pytest.approx([rbm.score(X[:60], sample_weight=weight[:60])])


@pytest.mark.versions
def test_routed_weights_reach_score_unless_declined(small):
    X, weight, scores = small[0], np.arange(120) % 3, []
    with config_context(enable_metadata_routing=True):
        rbm = BernoulliRBM(2, random_state=0).set_fit_request(sample_weight=True)
        search = GridSearchCV(rbm, {"n_iter": [1]}, cv=2, error_score="raise")
        scores.append(search.fit(X, sample_weight=weight).best_score_)
        rbm.set_score_request(sample_weight=False)
        scores.append(search.fit(X, sample_weight=weight).best_score_)
    assert np.isfinite(scores).all()
    assert scores[0] != scores[1]


@pytest.mark.versions
@pytest.mark.parametrize("kind", [BernoulliRBM, DBNAutoencoder])
def test_a_pipeline_scores_with_routing_on(kind, small):
    X, weight = small[0], np.arange(120) % 3
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(Binarizer(), kind(n_iter=1)).fit(X)
        for given in {}, {"sample_weight": weight}:
            assert pipeline.score(X, **given) == pipeline[-1].score(np.sign(X), **given)
