import copy
import itertools
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from enumeration import all_states
from estimators import may_be_poor
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skboltz import (
    BernoulliRBM,
    DBMTransformer,
    DBNClassifier,
    DBNTransformer,
    GenerativeBayesClassifier,
    MixedRBM,
    RBMClassifier,
    RBMImputer,
    ReplicatedSoftmaxRBM,
    top_features,
)
from skboltz._estimators.common.transformer import holding, model_of
from skboltz._training.spurious_modes import without_spurious_modes
from skboltz.plotting import FilterDisplay

TOPICS = np.kron(np.eye(3), np.full(10, 0.08)) + 0.2 / 30
y = np.arange(300) % 3
X = sparse.csr_array(
    np.random.default_rng(0).multinomial(10 + np.arange(300) % 31, TOPICS[y])
)


@pytest.fixture(scope="module")
def tiny():
    counts = np.random.default_rng(0).multinomial(
        4, [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]] * 50
    )
    return ReplicatedSoftmaxRBM(3, log_counts=False, random_state=0).fit(counts)


def by_enumeration(rbm, length):
    """List the counts of every sequence of words, and their log-weights."""
    counts = np.eye(3)[list(itertools.product(range(3), repeat=length))].sum(axis=1)
    field = counts @ rbm.components_.T + rbm.intercept_hidden_ * length / rbm.length_
    return counts, counts @ rbm.intercept_visible_ + logsumexp(
        field @ all_states(3).T, 1
    )


@pytest.mark.parametrize("length", [1, 4, 7])
def test_each_length_is_normalised(tiny, length):
    counts, log_weights = by_enumeration(tiny, length)
    log_z, (distinct, codes) = (
        logsumexp(log_weights),
        np.unique(counts, False, True, axis=0),
    )
    chances = np.bincount(codes.ravel(), softmax(log_weights))
    assert tiny.log_partition(length=length).estimate == pytest.approx(log_z)
    assert_allclose(np.exp(tiny.log_likelihood(sparse.csr_array(distinct))), chances)
    assert_allclose(-tiny.free_energy(distinct) - log_z, np.log(chances))
    assert tiny.perplexity(counts) == pytest.approx(
        np.exp(np.mean(log_z - log_weights) / length)
    )

    annealed = tiny.log_partition("ais", length=length, n_steps=100, X=counts)
    assert annealed.estimate == pytest.approx(log_z, abs=0.03 * length + 0.1)
    assert annealed.pessimistic == pytest.approx(log_z, abs=0.1 * length + 0.1)

    drawn = tiny.sample(2000, length=length, n_steps=100, random_state=0)
    found = (drawn[:, None] == distinct).all(axis=2).sum(axis=0)
    assert chisquare(found, 2000 * chances).pvalue > 1e-4


def test_annealing_reaches_long_documents(tiny):
    exact, annealed = (
        tiny.log_partition(each, length=10**5) for each in ("exact", "ais")
    )
    assert annealed.estimate == pytest.approx(exact.estimate, abs=1)


def test_the_features_are_the_posterior_at_the_models_length(tiny):
    tiny.set_params(normalize=False)
    field = np.array([[2, 2, 0]]) @ tiny.components_.T + tiny.intercept_hidden_
    assert_allclose(
        tiny.transform([[2, 2, 0], [50, 50, 0]]), [*1 / (1 + np.exp(-field))] * 2
    )
    tiny.set_params(normalize=True)


@pytest.fixture(scope="module")
def rbm():
    return ReplicatedSoftmaxRBM(6, random_state=0).fit(X)


def test_it_learns_the_topics(rbm):
    assert 18 < rbm.perplexity(X) < 22
    features = rbm.transform(X)
    assert LogisticRegression().fit(features[:30], y[:30]).score(features, y) > 0.97
    back = rbm.inverse_transform(features)
    assert_allclose(back.sum(axis=1), rbm.length_)
    assert np.mean(back.argmax(axis=1) // 10 == y) > 0.97


def test_empty_and_huge_documents():
    odd = sparse.vstack([X, sparse.csr_array((1, 30)), 5000 * X[:1]], format="csr")
    rbm = ReplicatedSoftmaxRBM(6, random_state=0).fit(odd)
    scores, features = rbm.log_likelihood(odd), rbm.transform(odd)
    assert scores[-2] == pytest.approx(0, abs=1e-9)
    assert np.isfinite(scores).all()
    assert rbm.perplexity(odd) == pytest.approx(rbm.perplexity(X), rel=0.02)
    assert_allclose(features[-1], features[0], atol=0.5)
    with pytest.raises(ValueError, match="Every document of X is empty"):
        rbm.perplexity(odd[[-2]])


def test_tf_idf_works_and_negative_values_are_refused():
    model = make_pipeline(
        TfidfTransformer(), ReplicatedSoftmaxRBM(6), LogisticRegression()
    )
    assert model.fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.97
    with pytest.raises(ValueError, match="CountVectorizer"):
        ReplicatedSoftmaxRBM().fit(-X)


def test_a_given_log_z_and_a_changed_option(rbm):
    log_z = [rbm.log_partition(length=int(n)).pessimistic for n in X[:3].sum(axis=1)]
    assert_allclose(
        rbm.log_likelihood(X[:3], log_partition=log_z), rbm.log_likelihood(X[:3])
    )
    with pytest.raises(ValueError, match="3 values, but X has 2"):
        rbm.log_likelihood(X[:2], log_partition=log_z)
    with pytest.raises(ValueError, match="log_counts has changed"):
        ReplicatedSoftmaxRBM(2, n_iter=1).fit(X).set_params(
            log_counts=False
        ).partial_fit(X)
    tuned = DBNClassifier(ReplicatedSoftmaxRBM(2, n_iter=1), n_iter=1, warm_start=True)
    tuned.fit(X, y := np.arange(X.shape[0]) % 2).set_params(estimator__log_counts=False)
    with pytest.raises(ValueError, match="log_counts has changed"):
        tuned.fit(X, y)


@may_be_poor
@pytest.mark.usefixtures("brief_defaults")
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(DBNTransformer((8, 4), visible="counts"), LogisticRegression()),
        make_pipeline(DBMTransformer((8, 4), visible="counts"), LogisticRegression()),
        make_pipeline(RBMClassifier(8, visible="counts", n_iter=10)),
        make_pipeline(DBNClassifier(ReplicatedSoftmaxRBM(8), n_iter=10)),
    ],
)
def test_other_models_take_counts(model):
    assert model.fit(X, y).score(X, y) > 0.95
    if hasattr(first := model[0], "sample"):
        drawn = first.sample(3, n_steps=5)
        assert np.ptp((drawn[0] if len(drawn) == 2 else drawn).sum(axis=1)) == 0
        with pytest.raises(ValueError, match="log Z for each length"):
            first.score_samples(X)


@pytest.mark.parametrize(
    ("outer", "reason"),
    [(GenerativeBayesClassifier, "each length"), (RBMImputer, "missing")],
)
def test_what_cannot_use_it_says_why(outer, reason):
    with pytest.raises(ValueError, match=reason):
        outer(ReplicatedSoftmaxRBM(2)).fit(X, y)


def test_units_are_read_through_a_vectoriser():
    words = np.array([f"${topic}^{index}" for topic in "abc" for index in range(10)])
    texts = [" ".join(words.repeat(row)) for row in X.toarray()]
    vectorizer = CountVectorizer(analyzer=str.split)
    model = make_pipeline(vectorizer, ReplicatedSoftmaxRBM(6, random_state=0)).fit(
        texts
    )
    table = pd.DataFrame(top_features(model, 4))
    assert list(table) == ["unit", "rank", "feature", "weight"]
    assert table.feature.str[1].groupby(table.unit).nunique().median() == 1
    assert_allclose(table.weight[::4], model[1].components_.max(axis=1))

    display = FilterDisplay.from_estimator(model, n_filters=2)
    display.figure_.canvas.draw()
    texts = [each.get_text() for each in display.ax_.texts]
    assert texts[:4] == list(table.feature[:4])
    assert len(display.bars_) == 20
    assert not display.im_.get_visible()
    assert FilterDisplay.from_estimator(model, kind="map").im_.get_visible()
    pyplot.close("all")


def test_top_features_of_other_models_and_layers(small):
    rbm = BernoulliRBM(3, n_iter=1).fit(small[0])
    found = top_features(rbm, 100)
    assert list(found["feature"][::64]) == [f"x{i}" for i in rbm.components_.argmax(1)]
    dbn = DBNTransformer((5, 2), n_iter=1).fit(small[0])
    sketch = dbn.rbms_[1].components_ @ dbn.rbms_[0].components_
    for layer in 2, -1:
        assert_allclose(top_features(dbn, 1, layer=layer)["weight"], sketch.max(axis=1))
    with pytest.raises(ValueError, match="counted from 1"):
        top_features(dbn, layer=0)
    table = pd.DataFrame({"pet": ["cat", "dog"] * 9, "kg": [4, 20] * 9})
    names = top_features(MixedRBM(1, n_iter=1).fit(table))["feature"]
    assert_array_equal(sorted(names), ["kg", "kg_at_least_20", "pet_cat", "pet_dog"])


def test_a_state_that_repeats_one_word_is_worn_down(rbm):
    spoiled = copy.deepcopy(rbm)
    spoiled.components_[:, 0] += 3
    spoiled.intercept_visible_[0] -= 10
    state = without_spurious_modes(model_of(spoiled).state, rbm.length_)
    mended = holding(rbm, replace(model_of(rbm), state=state, cache={}))
    with warnings.catch_warnings(action="ignore"):
        worse, better, best = (
            each.perplexity(10 * X) for each in (spoiled, mended, rbm)
        )
    assert worse > 3 * best > 1.5 * better
