"""Drawn rows keep the table's relations, and meet the conditions on them."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from estimators import may_be_poor, name_of
from made_up_tables import assert_valid, customers
from sklearn.base import clone

from skboltz import (
    AutoregressiveRBM,
    BernoulliRBM,
    GenerativeBayesClassifier,
    MixedRBM,
    RBMImputer,
)

pytestmark = [may_be_poor, pytest.mark.usefixtures("short_runs")]


def orders(n_rows=600):
    rng = np.random.default_rng(0)
    town, start = rng.integers(60, size=n_rows), rng.uniform(0, 100, n_rows)
    price, count = rng.lognormal(3, 0.5, n_rows).round(2), rng.integers(1, 9, n_rows)
    post, days = rng.uniform(2, 9, n_rows).round(2), rng.integers(900, size=n_rows)
    return pd.DataFrame(
        {
            "town": [f"t{each}" for each in town],
            "region": [f"r{each % 7}" for each in town],
            "start": start,
            "end": start + rng.exponential(20, n_rows),
            "price": price,
            "count": count,
            "net": price * count,
            "post": post,
            "total": price * count + post,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "clerk": ["Ann Lee", *rng.choice(["web", "shop"], n_rows - 1)],
        }
    )


X = orders()


@pytest.fixture(
    scope="module",
    params=[AutoregressiveRBM(16, n_iter=3), MixedRBM(8, n_iter=1)],
    ids=name_of,
)
def model(request):
    """It is hardly trained, so that the relations cannot come from the weights."""
    return clone(request.param).set_params(random_state=0).fit(X)


def test_relations_hold_without_being_declared(model):
    drawn = model.sample(2000, n_steps=10)
    assert drawn.dtypes.equals(X.dtypes)
    assert (drawn.region == drawn.town.map(X.groupby("town").region.first())).all()
    assert (drawn.end >= drawn.start).all()
    assert np.allclose(drawn.net, drawn.price * drawn["count"])
    assert np.allclose(drawn.total, drawn.net + drawn.post)
    assert set(drawn.clerk) == {"web", "shop"}
    assert not drawn.start.isin(X.start).any()


def test_a_given_value_is_kept_and_the_others_follow(model):
    drawn = model.sample(50, given={"region": "r3", "end": 60.0}, n_steps=10)
    assert (drawn.region == "r3").all()
    assert (drawn.town.str[1:].astype(int) % 7 == 3).all()
    assert (drawn.end == 60).all()
    assert (drawn.start <= 60).all()


def test_sets_and_ranges(model):
    days = pd.Timestamp("2020-12-20"), pd.Timestamp("2021-01-10")
    given = {"town": {"t1", "t9"}, "count": slice(2, 3), "post": slice(8.9, None)}
    drawn = model.sample(200, given=given | {"day": slice(*days)}, n_steps=10)
    assert set(drawn.town) == {"t1", "t9"}
    assert set(drawn["count"]) == {2, 3}
    assert drawn.post.min() >= 8.9
    assert drawn.day.between(*days).all()
    assert drawn.day.nunique() > 10


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (
            {"price": slice(1e6, None)},
            ValueError,
            "'price' in which the model draws no",
        ),
        ({"town": slice("t1", "t5")}, ValueError, "list categories in a set"),
        ({"town": {"t1", "paris"}}, ValueError, "'paris'.*does not know"),
        ({"town": set()}, ValueError, "empty set"),
        ({"count": [1, 2]}, TypeError, "a set of values, or slice"),
        ({"size": {1}}, ValueError, "not the model's columns"),
    ],
)
def test_a_bad_condition_is_named(model, given, error, message):
    with pytest.raises(error, match=message):
        model.sample(given=given)


def test_other_units_refuse_a_range(small):
    with pytest.raises(ValueError, match="needs mixed units"):
        BernoulliRBM(2, n_iter=1).fit(small[0]).sample(given={3: slice(0, 1)})


def test_a_later_chunk_ends_a_relation_that_it_breaks():
    model = AutoregressiveRBM(8, random_state=0).partial_fit(X)
    model.partial_fit(X[:50].assign(end=X.end[:50].to_numpy()[::-1]))
    drawn = model.sample(300)
    assert (drawn.end < drawn.start).any()
    assert np.allclose(drawn.total, drawn.net + drawn.post)


def test_the_imputer_fills_what_other_cells_determine():
    holed = X.copy()
    holed.loc[:49, "region"], holed.loc[50:99, "total"] = None, np.nan
    filled = RBMImputer(AutoregressiveRBM(8, n_iter=1)).fit_transform(holed)
    assert filled.region.equals(X.region)
    assert np.allclose(filled.total, X.total)


def test_the_likelihood_of_a_table_sums_to_one():
    levels = {"a": ["x", "y", "z"], "b": [True, False], "c": ["u", "v", None]}
    table = pd.DataFrame(product(*levels.values()), columns=list(levels))
    train = table.sample(200, replace=True, weights=np.arange(1, 19), random_state=0)
    model = AutoregressiveRBM((8, 8), n_iter=20, random_state=0).fit(train)
    assert np.exp(model.score_samples(table)).sum() == pytest.approx(1)
    assert model.log_partition().estimate == 0
    assert not hasattr(model, "inverse_transform")


def test_a_rare_group_is_drawn_as_it_is():
    rng = np.random.default_rng(1)
    group = rng.choice(["a", "b", "rare"], 2000, p=[0.57, 0.4, 0.03])
    table = pd.DataFrame({"group": group, "value": rng.normal(5 * (group == "rare"))})
    model = AutoregressiveRBM(32, random_state=0).fit(table)
    assert model.sample(300, given={"group": "rare"}).value.mean() > 4.4
    assert (
        np.mean(model.sample(300, given={"value": slice(4, 9)}).group == "rare") > 0.9
    )


def test_it_serves_the_bayes_classifier():
    table, y = customers()
    density = AutoregressiveRBM(16, n_iter=30)
    model = GenerativeBayesClassifier(density, random_state=0).fit(table, y)
    assert model.score(*customers(seed=1)) > 0.9
    assert_valid(model.sample(20)[0], table)
