"""By default, a model and its draws give nobody away."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import may_be_poor

from skboltz import AutoregressiveRBM, MixedRBM, RBMImputer

pytestmark = [may_be_poor, pytest.mark.usefixtures("short_runs")]
taken_for_an_id = pytest.mark.filterwarnings("ignore:.*taken for an ID")


def beside_noise(**columns):
    table = pd.DataFrame(columns)
    return table.assign(noise=np.random.default_rng(0).normal(size=len(table)))


def fitted(X, weight=None, **options):
    model = MixedRBM(2, n_iter=1, random_state=0, **options)
    return model.fit(X, sample_weight=weight)


def drawn(model, n_rows=500):
    return model.sample(n_rows, n_steps=2)


CONTAINERS = {
    "text": lambda X: X,
    "category": lambda X: X.astype({"who": "category"}),
    "enum": lambda X: pl.from_pandas(X).cast({"who": pl.Enum(sorted(set(X.who)))}),
    "categorical": lambda X: pl.from_pandas(X).cast({"who": pl.Categorical}),
    "arrow": lambda X: pa.table(X.assign(who=pd.Categorical(X.who, ordered=True))),
    "array": pd.DataFrame.to_numpy,
}


@taken_for_an_id
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("n_lone", "n_others"), [(1, 40), (9, 40), (5, 0), (40, 0)])
@pytest.mark.parametrize("weight", [None, 30.0])
def test_a_name_of_one_row_is_neither_drawn_nor_saved(
    container, n_lone, n_others, weight
):
    names = [f"Person{each}" for each in range(n_lone)]
    X = beside_noise(who=names + ["web", "shop"] * (n_others // 2))
    model = fitted(CONTAINERS[container](X), weight)
    assert b"Person" not in pickle.dumps(model)
    assert b"Person" not in pickle.dumps(drawn(model, 50))


def test_a_code_of_one_row_is_not_drawn():
    X = beside_noise(zip=[90210] + [1067, 2134] * 20)
    for table in X, X.to_numpy():
        rows = np.asarray(drawn(fitted(table, categorical_features=[0])))
        assert set(rows[:, 0]) == {1067, 2134}


def test_a_later_chunk_adds_only_the_names_that_it_repeats():
    model = MixedRBM(2, random_state=0).partial_fit(beside_noise(who=["a", "b"] * 9))
    model.partial_fit(beside_noise(who=["a", "c", "c", "Person"]))
    assert model.categories_[0] == ["a", "b", "c"]
    assert b"Person" not in pickle.dumps(model)


def test_the_rows_of_lone_names_are_learned_as_one_group():
    is_rare = np.arange(300) % 10 == 0
    X = pd.DataFrame(
        {
            "product": np.where(is_rare, [f"rare{x}" for x in range(300)], "tea"),
            "price": np.random.default_rng(0).normal(15 + 400 * is_rare),
        }
    )
    rows = AutoregressiveRBM(8, n_iter=100, random_state=0).fit(X).sample(1000)
    assert np.mean(rows.price > 400) == pytest.approx(0.1, abs=0.04)
    assert np.mean((rows["product"] == "infrequent") == (rows.price > 400)) > 0.95
    imputer = RBMImputer(AutoregressiveRBM(4, n_iter=1), sample_posterior=True).fit(X)
    assert set(imputer.transform(X.assign(product=None))["product"]) == {"tea"}


@pytest.mark.parametrize("dtype", [object, "category"])
def test_addresses_are_identifiers_however_often_they_repeat(dtype):
    addresses = [f"ann{each % 3}@mail.org" for each in range(12)]
    with pytest.warns(UserWarning, match="e-mail addresses"):
        model = fitted(beside_noise(email=pd.Series(addresses, dtype=dtype)))
    assert b"mail.org" not in pickle.dumps(model)
    assert drawn(model).email.str.fullmatch(r"id\d+@example.com").all()
    kept = fitted(beside_noise(email=addresses), column_types={"email": "category"})
    assert set(drawn(kept).email) == set(addresses)


def test_an_address_among_other_categories_is_not_kept():
    model = fitted(beside_noise(by=["web", "shop", "ann@mail.org"] * 9))
    assert b"mail.org" not in pickle.dumps(model)
    assert set(drawn(model).by) == {"web", "shop", "infrequent"}


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_declared_identifier_may_repeat(dtype):
    X = beside_noise(who=pd.Series(["Ann Lee", "Bo Wu"] * 20, dtype=dtype))
    model = fitted(X, column_types={"who": "identifier"})
    assert b"Ann Lee" not in pickle.dumps(model)
    assert not drawn(model).who.isin(X.who).any()


@pytest.mark.parametrize(
    "real",
    [
        np.arange(10_000, 11_000, 2, dtype=np.int16),
        np.arange(100, dtype=np.int8),
        np.arange(100, dtype=np.float32),
        2**60 + np.arange(100),
        [f"id{each}" for each in range(100)],
    ],
    ids=["int16", "int8", "float32", "long", "text"],
)
def test_made_up_identifiers_are_new_and_distinct(real):
    X = beside_noise(key=real)
    keys = drawn(fitted(X, column_types={"key": "identifier"}), 3000).key
    assert keys.is_unique
    assert not keys.isin(X.key).any()


@pytest.mark.parametrize(
    "values",
    [
        np.r_[2_450_317, 30_000 + 150 * np.arange(399)],
        np.r_[2_450_317, 2_460_000, -900_000, 30_000 + 150 * np.arange(397)],
        np.r_[14, np.arange(399) % 4],
        pd.to_datetime(np.r_[-25_000, 18_000 + 3 * np.arange(399)], unit="D"),
    ],
    ids=["one", "three", "counts", "dates"],
)
def test_a_lone_extreme_is_not_drawn(values):
    rows = drawn(fitted(beside_noise(value=values)), 5000)
    usual = pd.Series(values[3:])
    margin = (usual.max() - usual.min()) / 4
    assert rows.value.between(usual.min() - margin, usual.max() + margin).all()
