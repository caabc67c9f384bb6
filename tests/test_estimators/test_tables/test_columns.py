"""The states that columns get: for dates, for odd numbers, and in streams."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from estimators import may_be_poor
from numpy.testing import assert_allclose
from scipy.stats import chisquare
from sklearn.linear_model import LinearRegression

from skboltz import (
    DBNClassifier,
    DBNTransformer,
    GenerativeBayesClassifier,
    MixedRBM,
    RBMImputer,
)
from skboltz._estimators.common.transformer import model_of

pytestmark = [pytest.mark.usefixtures("short_runs"), may_be_poor]


def fitted(table, **options):
    return MixedRBM(2, n_iter=2, random_state=0, **options).fit(pd.DataFrame(table))


def some(moments, n_rows=600):
    return pd.Series(
        moments[np.random.default_rng(0).integers(len(moments), size=n_rows)]
    )


def linear_fit(rbm, X, y):
    features = rbm.transform(pd.DataFrame(X))[:, 2:]
    return LinearRegression().fit(features, y).score(features, y)


DAYS = {
    "years": some(pd.date_range("2019-06-01", "2022-02-01")),
    "weeks": some(pd.bdate_range("2021-01-06", "2021-07-01")),
    "month ends": some(pd.date_range("2015-01-01", "2021-12-31", freq="ME")),
    "with no end": some(pd.date_range("2020-01-01", "2022-12-31")).mask(
        lambda days: days.index % 3 == 0, pd.Timestamp("2200-01-01")
    ),
}


@pytest.mark.filterwarnings("ignore:X has values in")
@pytest.mark.parametrize("name", DAYS)
def test_the_probabilities_of_days_sum_to_one(name):
    rbm = fitted({"day": DAYS[name]})
    days = pd.date_range("2012-01-01", "2025-12-31").union([DAYS[name].max()])
    total = np.exp(rbm.log_likelihood(pd.DataFrame({"day": days}))).sum()
    # A weekday or a year that never occurred counts as one more row.
    assert total == pytest.approx(1, abs=0.02)


def test_drawn_days_follow_the_likelihood():
    days = pd.date_range("2020-01-01", "2021-12-31")
    rbm = fitted({"day": days.repeat(2)})
    counts = rbm.sample(8000, n_steps=5).day.value_counts().reindex(days, fill_value=0)
    chances = np.exp(rbm.log_likelihood(pd.DataFrame({"day": days})))
    assert chisquare(counts, 8000 * chances / chances.sum()).pvalue > 1e-4


@pytest.mark.parametrize("name", DAYS)
def test_drawn_and_filled_moments_have_the_parts_of_real_ones(name):
    clock = pd.to_timedelta(np.resize(["9:30:00", "14:15:00"], 600))
    at = (DAYS[name] + clock * int(name != "with no end")).dt.tz_localize(
        "America/New_York"
    )
    holed = pd.DataFrame({"at": at.mask(at.index < 50), "noise": at.index % 7})
    filled = RBMImputer(MixedRBM(2, n_iter=2)).fit_transform(holed)["at"]
    for out in fitted({"at": at}).sample(300, n_steps=5)["at"], filled:
        assert out.between(at.min(), at.max()).all()
        assert (out[out.dt.year > 2100] == at.max()).all()
        for part in "day_of_week", "time", "month", "is_month_end":
            assert set(getattr(out.dt, part)) <= set(getattr(at.dt, part))


def test_a_guess_between_december_and_january_is_at_new_year():
    (dates,) = model_of(fitted({"day": DAYS["years"]})).codec.columns
    years, months = np.array([[0, 0.4, 0.6, 0]]), np.array([[0.6, *[0] * 10, 0.4]])
    (cell,) = dates.decoded([years, months, np.eye(7)[:1]], None)
    assert str(np.datetime64(int(cell), "s")).startswith("2021-01")


def test_the_calendar_is_among_the_features():
    at = some(pd.date_range("2018-01-01", "2021-01-01", freq="17min", tz="Asia/Tokyo"))
    rbm = fitted({"at": at})
    assert {"at_month_at_least_7", "at_weekday_is_0", "at_hour_is_23"} <= set(
        rbm.visible_names_
    )
    trend = (at - at.min()).dt.total_seconds() / 1e8
    y = trend + (at.dt.month == 7) + (at.dt.day_of_week == 2) + (at.dt.hour == 8)
    assert linear_fit(rbm, {"at": at}, y) > 0.999
    elsewhere = pd.DataFrame({"at": at.dt.tz_convert("Europe/Oslo")})
    assert_allclose(rbm.transform(elsewhere), rbm.transform(at.to_frame("at")))


@pytest.mark.parametrize("last", [dt.datetime.max, pd.Timestamp.max])
def test_the_end_of_time_is_drawn_exactly(last):
    days = pd.date_range("2020-01-01", periods=99, unit=pd.Timestamp(last).unit)
    drawn = (
        fitted({"end": pd.Series([last] * 99 + list(days))}).sample(50, n_steps=5).end
    )
    assert set(drawn) - set(days) == {last}


@pytest.mark.parametrize("sentinels", [[-9999], [999], [-9999, -8888, 9999]])
def test_a_sentinel_hides_no_other_value(sentinels):
    values = np.random.default_rng(0).normal(20, 5, 600).round(1)
    values[:150] = np.resize(sentinels, 150)
    features = fitted({"x": values}).transform(pd.DataFrame({"x": values}))
    assert features[150:, 2].std() > 0.1
    assert np.corrcoef(features[150:, 2], values[150:])[0, 1] > 0.999

    values[150:200] = np.nan
    filled = RBMImputer(MixedRBM(2, n_iter=2)).fit_transform(values[:, None])
    assert_allclose(filled[150:200], 20, atol=1)


def test_heavy_tails_and_zeros_are_kept():
    rng = np.random.default_rng(0)
    paid = (rng.random(2000) < 0.4) * rng.lognormal(5, 3, 2000).round(2)
    rbm = fitted({"paid": paid})
    assert linear_fit(rbm, {"paid": paid}, np.log1p(paid)) > 0.98
    drawn = rbm.sample(2000, n_steps=5).paid
    assert np.mean(drawn == 0) == pytest.approx(0.6, abs=0.05)
    assert np.log(drawn[drawn > 0]).std() == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("as_frame", [False, True])
def test_values_that_the_sample_misses_are_kept(as_frame, monkeypatch):
    monkeypatch.setattr("skboltz._data.tables.learning._MOST_CELLS", 1)
    X = np.zeros((40_000, 3))
    X[7, 0], X[8, 1], X[9:15, 2] = 1, np.nan, [1, 2, 3] * 2
    rbm = MixedRBM(1, n_iter=0, categorical_features=[2]).fit(
        pd.DataFrame(X) if as_frame else X
    )
    assert {"x0_at_least_1", "x1_missing"} <= set(rbm.visible_names_)
    assert rbm.categories_[2] == [0, 1, 2, 3]


FIRST_CHUNKS = {
    "constant": lambda X: X.assign(price=0.0, shop="a"),
    "nearly constant": lambda X: X.assign(price=X.price * (X.index == 0), shop="a"),
    "empty": lambda X: X.assign(price=np.nan, shop=None),
    "of three rows": lambda X: X[:3],
}


def shops(n_rows=900):
    rng = np.random.default_rng(0)
    columns = {
        "price": rng.uniform(0, 50, n_rows),
        "shop": rng.choice(list("abcd"), n_rows),
    }
    return pd.DataFrame(columns).assign(noise=rng.normal(size=n_rows))


@pytest.mark.parametrize("name", FIRST_CHUNKS)
def test_later_chunks_bring_their_values(name):
    X = shops()
    rbm = MixedRBM(2, random_state=0).partial_fit(FIRST_CHUNKS[name](X[:300]))
    width = len(rbm.get_feature_names_out())
    rbm.partial_fit(X[300:600]).partial_fit(X[600:])
    assert len(rbm.get_feature_names_out()) == width
    assert sorted(rbm.categories_[1]) == list("abcd")
    assert linear_fit(rbm, X, X.price / 50 + (X.shop == "c")) > 0.999
    assert rbm.sample(20, n_steps=5).price.dropna().between(0, 50).all()


def test_a_fine_tuned_network_follows_later_chunks_too():
    X = shops()
    y = (X.shop < "c").to_numpy()
    network = DBNClassifier(DBNTransformer(16, n_iter=2), random_state=0)
    network.partial_fit(X[:300].assign(shop="a"), y[:300], classes=[False, True])
    for _ in range(10):
        network.partial_fit(X, y)
    assert network.score(X, y) > 0.95
    assert sorted(network.estimator_.rbms_[0].categories_[1]) == list("abcd")


def test_the_bayes_classifier_follows_later_chunks_too():
    X = shops()
    y = (X.shop < "c").to_numpy()
    bayes = GenerativeBayesClassifier(random_state=0)
    bayes.partial_fit(X[:300].assign(shop="a"), y[:300], classes=[False, True])
    for _ in range(10):
        bayes.partial_fit(X[y], y[y]).partial_fit(X[~y], y[~y])
    assert bayes.score(X, y) > 0.95
