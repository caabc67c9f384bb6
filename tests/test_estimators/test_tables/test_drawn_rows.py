"""Drawn rows keep the table's relations, and meet the conditions on them."""

import pickle
from itertools import product
from pathlib import Path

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


@pytest.fixture(autouse=True)
def _fewer_trials(monkeypatch):
    """No range here is so narrow that it takes many draws to find values in it."""
    monkeypatch.setattr("skboltz._data.tables.conditions._N_TRIALS", 2**15)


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


@pytest.mark.parametrize(
    "given",
    [
        {"total": 100.0},
        {"total": slice(50, 60), "count": {2, 3}},
        {"price": 500.0, "count": 3},
        {"start": slice(20, 60), "end": slice(30, 70)},
    ],
)
def test_relations_hold_whichever_of_their_columns_are_given(model, given):
    drawn = model.sample(200, given=given, n_steps=10)
    assert np.allclose(drawn.net, drawn.price * drawn["count"], atol=0.05)
    assert np.allclose(drawn.total, drawn.net + drawn.post, atol=0.05)
    assert (drawn.end > drawn.start).all()
    assert (drawn[["price", "count", "post"]] > 0).all(axis=None)
    for name, wanted in given.items():
        if isinstance(wanted, slice):
            assert drawn[name].between(wanted.start, wanted.stop).all()
        else:
            assert set(drawn[name]) <= (wanted if isinstance(wanted, set) else {wanted})


def stays(n_rows=600):
    """Each pair of columns lies closer together than bins can tell."""
    rng = np.random.default_rng(0)
    days = pd.to_timedelta(rng.integers(1500, size=n_rows), "D")
    nights, billed = rng.integers(1, 15, n_rows), rng.lognormal(5, 1, n_rows).round(2)
    table = pd.DataFrame({"arrival": pd.Timestamp("2020-01-01") + days})
    table["departure"] = table.arrival + pd.to_timedelta(nights, "D")
    left = table.departure + pd.to_timedelta(rng.integers(1, 30, n_rows), "D")
    shares = rng.choice([1, 0, 0.5], n_rows, p=[0.6, 0.2, 0.2])
    return table.assign(
        nights=nights,
        closed=left.where(rng.random(n_rows) < 0.6),
        billed=billed,
        paid=(billed * shares).round(2),
    )


@pytest.mark.parametrize(
    "kind", [AutoregressiveRBM(16, n_iter=30), MixedRBM(8, n_iter=10)], ids=name_of
)
def test_close_columns_are_drawn_through_their_difference(kind):
    table = stays()
    model = clone(kind).set_params(random_state=0).fit(table)
    drawn = model.sample(1000, n_steps=30)
    assert ((drawn.departure - drawn.arrival).dt.days == drawn.nights).all()
    waits = (drawn.closed - drawn.departure).dropna().dt.days
    assert waits.min() >= 1
    assert np.mean(waits < 30) > 0.99
    for share in "closed != closed", "paid == billed", "paid == 0":
        real = table.eval(share).mean()
        assert drawn.eval(share).mean() == pytest.approx(real, abs=0.07)
    for name, column in table.items():
        assert drawn[name].dropna().between(column.min(), column.max()).all()
    assert "billed_minus_paid" in model.visible_names_
    assert all(
        each.replace("-", "").replace(".", "").isidentifier()
        for each in model.visible_names_
    )
    later = model.sample(99, given={"arrival": pd.Timestamp("2030-01-01")}, n_steps=9)
    assert (later.closed - later.departure).dropna().dt.days.between(1, 29).all()


def test_either_of_two_close_columns_is_filled_from_the_other():
    table = stays()
    holed = table.copy()
    for first, name in enumerate(["arrival", "departure", "billed"]):
        holed.loc[first::9, name] = None
    filled = RBMImputer(AutoregressiveRBM(8, n_iter=3)).fit_transform(holed)
    assert filled[["arrival", "departure"]].equals(table[["arrival", "departure"]])
    assert (filled.billed >= filled.paid).all()
    assert (filled.closed - filled.departure).dt.days.between(1, 29).mean() > 0.99


@pytest.mark.parametrize("kind", [AutoregressiveRBM, MixedRBM])
def test_a_likelihood_counts_a_difference_only_once(kind):
    rng = np.random.default_rng(0)
    low = rng.integers(40, size=400)
    table = pd.DataFrame({"low": low, "high": low + rng.integers(3, size=400)})
    model = kind(4, n_iter=3, random_state=0).fit(table)
    assert "high_minus_low" in model.visible_names_
    grid = pd.DataFrame(product(range(40), range(42)), columns=list(table))
    assert np.exp(model.log_likelihood(grid)).sum() == pytest.approx(1, abs=0.02)


def test_an_order_keeps_its_margin_and_rows_do_not_pile_up_there():
    rng = np.random.default_rng(0)
    age = rng.uniform(18, 66, 600)
    table = np.c_[age, rng.uniform(0, age - 18)]
    drawn = MixedRBM(4, n_iter=1, random_state=0).fit(table).sample(900, n_steps=5)
    margins = drawn[:, 0] - drawn[:, 1]
    assert margins.min() > 17.9
    assert np.mean(margins < 18.1) < 0.03


def test_shares_that_add_up_stay_in_their_range():
    shares = np.random.default_rng(0).dirichlet([1, 1, 1, 1], 300)
    drawn = MixedRBM(4, n_iter=1, random_state=0).fit(shares).sample(500, n_steps=5)
    assert np.allclose(drawn.sum(axis=1), 1, atol=1e-3)
    assert drawn.min() >= 0


def test_a_product_is_found_beside_zeros_and_a_column_that_is_mostly_missing():
    table = X[["price", "count", "post"]].assign(count=X["count"] - 1, post=X.post[:5])
    table["net"] = table.price * table["count"]
    drawn = MixedRBM(4, n_iter=1, random_state=0).fit(table).sample(200, n_steps=5)
    assert np.allclose(drawn.net, drawn.price * drawn["count"])


def test_whole_days_between_timestamps_are_kept_but_a_trend_is_no_relation():
    rng = np.random.default_rng(0)
    a = pd.to_datetime(rng.integers(10**9, 102 * 10**7, 400), unit="s")
    b = a + pd.to_timedelta(rng.integers(15 * 86400, size=400), "s")
    is_slow = rng.random(400) < 0.5
    c = a + pd.to_timedelta(3 * is_slow + rng.integers(3, size=400), "D")
    table = pd.DataFrame(
        {"a": a, "b": b, "days": (b - a).days, "slow": is_slow, "c": c}
    )
    drawn = MixedRBM(4, n_iter=1, random_state=0).fit(table).sample(300, n_steps=5)
    assert ((drawn.b - drawn.a).dt.days == drawn.days).all()
    assert set((drawn.c - drawn.a).dt.days) >= set(range(6))


def test_the_end_of_a_short_call_is_not_taken_for_its_start():
    rng = np.random.default_rng(0)
    start = pd.to_datetime(rng.integers(10**9, 11 * 10**8, 400), unit="s")
    end = start + pd.to_timedelta(rng.integers(10, 600, 400), "s")
    model = MixedRBM(4, n_iter=1, random_state=0).fit(
        pd.DataFrame({"a": start, "b": end})
    )
    drawn = model.sample(300, n_steps=5)
    assert (drawn.b - drawn.a).dt.seconds.std() == pytest.approx(170, rel=0.15)


@pytest.mark.parametrize(
    "kind", [AutoregressiveRBM(16, n_iter=60), MixedRBM(8, n_iter=30)], ids=name_of
)
def test_given_changes_only_what_it_names(kind):
    rng = np.random.default_rng(0)
    has_left = rng.random(600) < 0.35
    reason = pd.Series(rng.choice(["price", "moved"], 600)).where(has_left)
    table = pd.DataFrame(
        {"age": rng.integers(20, 70, 600), "left": has_left, "reason": reason}
    )
    table["member"] = rng.random(600) < 0.5
    model = clone(kind).set_params(random_state=0).fit(table)

    share = has_left.mean()

    def drawn(**given):
        return model.sample(600, given=given, n_steps=50)

    assert drawn(age=slice(20, 69)).left.mean() == pytest.approx(share, abs=0.07)
    assert drawn(member=True).reason.isna().mean() == pytest.approx(1 - share, abs=0.07)
    assert drawn(reason=None).reason.isna().all()
    assert drawn(reason=None).left.mean() < 0.15
    assert set(drawn(reason={"price", None}).reason.fillna("")) == {"price", ""}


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
        ({"price": None}, ValueError, "missing value in column 'price'"),
        ({"price": slice(np.nan, 5)}, ValueError, "None for an open end"),
        ({"size": {1}}, ValueError, "not the model's columns"),
    ],
)
def test_a_bad_condition_is_named(model, given, error, message):
    with pytest.raises(error, match=message):
        model.sample(given=given)


def test_conditions_that_contradict_a_relation_get_a_warning(model):
    with pytest.warns(UserWarning, match="9 drawn rows break a relation"):
        model.sample(9, given={"start": slice(80, 90), "end": 20.0}, n_steps=10)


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


def test_a_model_of_format_4_keeps_its_relations():
    path = Path(__file__).parents[2] / "saved" / "tables" / "relations-4.pickle"
    imputer, holed, filled = pickle.loads(path.read_bytes())
    found = imputer.transform(pd.DataFrame(holed))
    pd.testing.assert_frame_equal(found, pd.DataFrame(filled), check_dtype=False)
    drawn = imputer.estimator_.sample(3000)
    assert (drawn.region == drawn.town.str[:2]).all()
    assert (drawn.end >= drawn.start).all()
    assert np.allclose(drawn.total, drawn.price * drawn["count"] + drawn.post, atol=0.3)
    assert set(drawn.clerk) == {"web", "shop"}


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
