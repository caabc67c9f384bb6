"""Every estimator that can choose takes a table, and gives one back."""

import numpy as np
import pandas as pd
import pytest
from estimators import may_be_poor, methods, name_of
from made_up_tables import assert_valid, customers
from matplotlib import pyplot
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skboltz import (
    DBMClassifier,
    DBMTransformer,
    DBNClassifier,
    DBNRegressor,
    DBNTransformer,
    GenerativeBayesClassifier,
    MixedRBM,
    RBMClassifier,
    RBMImputer,
)
from skboltz.plotting import (
    ActivityDisplay,
    FilterDisplay,
    ReconstructionDisplay,
    SampleDisplay,
)

X, y = customers()
TRANSFORMERS = [
    MixedRBM(16),
    DBNTransformer((16, 8)),
    DBNTransformer((16, 8), fine_tune="up-down", early_stopping=True, n_iter=2),
    DBMTransformer((16, 8), early_stopping=True, n_iter=2),
]
PREDICTORS = [
    GenerativeBayesClassifier(),
    RBMClassifier(16, n_iter=20),
    DBNClassifier(n_iter=5),
    DBMClassifier(n_iter=5),
    DBNRegressor(n_iter=5),
]


@may_be_poor
@pytest.mark.usefixtures("brief_defaults")
@pytest.mark.parametrize("model", TRANSFORMERS + PREDICTORS, ids=name_of)
def test_a_table_goes_in_and_comes_back(model):
    model = clone(model).set_params(random_state=0).fit(X, y)
    later = X[:4].assign(job=["pilot", None, "clerk", "nurse"], age=[None, 30, 40, 50])
    for method in methods(model):
        if method.__name__ != "gibbs":
            assert np.isfinite(method(later)).all()
    if hasattr(model, "predict"):
        assert model.score(*customers(seed=1)) > (0.95 if is_classifier(model) else 0.7)
    if hasattr(model, "sample"):
        drawn = model.sample(
            30, **{"n_steps": 5} if hasattr(model, "transform") else {}
        )
        assert_valid(drawn[0] if is_classifier(model) else drawn, X)
    if hasattr(model, "inverse_transform"):
        features = model.set_output(transform="pandas").transform(X)
        assert ((features.job_retired > 0) == (X.job == "retired")).all()
        assert_valid(model.inverse_transform(features), X)
    if not getattr(model, "early_stopping", False):
        model.partial_fit(X, y)


def test_the_output_can_leave_the_input_out():
    rbm = MixedRBM(5, n_iter=1, passthrough=False).fit(X)
    assert rbm.transform(X).shape == (600, 5)
    assert_valid(rbm.gibbs(X), X)
    dbn = DBNTransformer((5, 3), n_iter=1, output="last").fit(X)
    first, second = dbn.rbms_
    np.testing.assert_allclose(dbn.transform(X), second.transform(first.transform(X)))


@pytest.mark.slow
def test_hidden_units_find_what_columns_say_together():
    rng = np.random.default_rng(0)
    side, offset = rng.choice([-1, 1], (2, 1500))
    table = pd.DataFrame({"a": rng.normal(side, 0.3), "b": rng.normal(offset, 0.3)})
    model = make_pipeline(MixedRBM(random_state=0), LogisticRegression())
    labels = side == offset
    model.fit(table[:1000], labels[:1000])
    # Seeds give 0.93 to 0.98, and the columns alone 0.5.
    assert model.score(table[1000:], labels[1000:]) > 0.9


@pytest.mark.slow
def test_default_draws_keep_spikes_and_relations():
    drawn = MixedRBM(32, random_state=0).fit(X).sample(1000)
    assert_valid(drawn, X)
    assert np.mean(drawn.gain == 0) == pytest.approx(np.mean(X.gain == 0), abs=0.04)
    assert np.mean((drawn.age > 52) == (drawn.job == "retired")) > 0.85
    assert not drawn.score.isin(X.score).any()


@pytest.mark.slow
def test_the_default_imputer_uses_the_other_columns():
    holed = X.convert_dtypes()
    holed.loc[:99, "age"], holed.loc[100:199, "job"] = None, None
    filled = RBMImputer(random_state=0).fit_transform(holed)
    assert (filled.age - X.age)[:100].std() < 0.4 * X.age.std()
    assert (np.bool_(filled.job == "retired") == y)[100:200].mean() > 0.95


@may_be_poor
@pytest.mark.usefixtures("brief_defaults")
def test_drawn_numbers_beside_one_hot_columns_are_not_only_extremes():
    rng = np.random.default_rng(0)
    table = np.c_[rng.normal(40, 10, 500), np.eye(4)[rng.integers(4, size=500)]]
    table[:100, 0] = np.nan
    filled = RBMImputer(sample_posterior=True, random_state=0).fit_transform(table)
    assert len(set(filled[:100, 0])) == 100
    assert filled[:100, 0].std() == pytest.approx(10, abs=3)


@may_be_poor
@pytest.mark.usefixtures("brief_defaults")
def test_plain_numbers_keep_their_container():
    numbers = X[["age", "score", "member"]]
    pd.testing.assert_frame_equal(RBMImputer().fit_transform(numbers), numbers)
    bayes = GenerativeBayesClassifier().fit(numbers, y)
    assert bayes.sample(2)[0].dtypes.equals(numbers.dtypes)
    first, second = (each.bin_edges_[1] for each in bayes.estimators_)
    np.testing.assert_array_equal(first, second)


@may_be_poor
@pytest.mark.usefixtures("brief_defaults")
def test_an_empty_column_is_dropped_from_a_table():
    with pytest.warns(UserWarning, match="without any observed values.*empty"):
        filled = RBMImputer().fit_transform(X.assign(empty=None))
    assert list(filled) == list(X)


@may_be_poor
@pytest.mark.usefixtures("short_runs")
def test_the_displays_draw_a_table():
    rbm = MixedRBM(4, n_iter=1).fit(X)
    assert "job_nurse" in FilterDisplay.from_estimator(rbm).feature_names
    ActivityDisplay.from_estimator(rbm, X)
    for display in (
        SampleDisplay.from_estimator(rbm, n_samples=30),
        ReconstructionDisplay.from_estimator(rbm, X),
    ):
        shades = display.im_.get_array()
        assert shades.shape[1] == X.shape[1]
        assert set(shades[:, 0]) <= {0, 0.5, 1}
    pyplot.close("all")


@may_be_poor
@pytest.mark.usefixtures("brief_defaults")
def test_a_column_that_is_empty_in_the_first_chunk_is_never_left_unfilled():
    numbers = X[["age", "member", "score"]].astype(float)
    imputer = RBMImputer().partial_fit(numbers.assign(age=np.nan)).partial_fit(numbers)
    assert imputer.transform(numbers.assign(age=np.nan)).age.mean() > 30

    imputer = RBMImputer().partial_fit(X.assign(job=None)).partial_fit(X)
    assert set(imputer.transform(X.assign(job=None)).job) <= set(X.job)
