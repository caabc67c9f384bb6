"""What a table may hold, and how it is stored."""

import datetime as dt
import io
import pickle
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from estimators import may_be_poor
from made_up_tables import assert_valid, customers
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from skboltz import BernoulliRBM, DBNTransformer, GaussianRBM, MixedRBM, RBMImputer

pytestmark = [pytest.mark.usefixtures("short_runs"), pytest.mark.versions, may_be_poor]

X, y = customers(300)


def fitted(table, **options):
    return MixedRBM(4, n_iter=2, random_state=0, **options).fit(table)


def in_polars(table):
    columns = table.astype(object).where(table.notna(), None).to_dict("list")
    return pl.DataFrame(columns)


STORES = {
    "objects": lambda table: table.astype(object),
    "nullable": lambda table: table.convert_dtypes(),
    "categories": lambda table: table.astype({"job": "category", "size": object}),
    "flags as numbers": lambda table: table.astype({"member": int, "visits": float}),
    "dates": lambda table: table.assign(joined=table.joined.dt.date),
    "zoned": lambda table: table.assign(
        joined=table.joined.dt.tz_localize("Asia/Tokyo")
    ),
    "decimals": lambda table: table.assign(gain=table.gain.map(str).map(Decimal)),
    "text": lambda table: table.astype({"age": str}),
    "array": lambda table: table.to_numpy(),
    "lists": lambda table: table.to_numpy().tolist(),
    "polars": in_polars,
    "polars types": lambda table: in_polars(table).cast(
        {"job": pl.Categorical, "size": pl.Enum(["S", "M", "L"]), "joined": pl.Date}
    ),
}


@pytest.mark.parametrize("name", STORES)
def test_the_same_values_give_the_same_model_and_come_back_alike(name):
    rbm, expected = fitted(table := STORES[name](X)), fitted(X)
    assert_allclose(rbm.transform(table), expected.transform(X), atol=1e-9)
    assert_allclose(rbm.log_likelihood(table), expected.log_likelihood(X))

    drawn = rbm.sample(20, n_steps=5)
    assert type(drawn) is (np.ndarray if name == "lists" else type(table))
    if hasattr(table, "dtypes"):
        assert list(drawn.dtypes) == list(table.dtypes)
    assert_allclose(
        rbm.transform(drawn), expected.transform(expected.sample(20, n_steps=5))
    )


@pytest.mark.parametrize("name", STORES)
def test_the_imputer_changes_only_the_missing_values(name):
    holed = X.convert_dtypes()
    for index, column in enumerate(["job", "size", "joined", "wait", "score"]):
        holed.loc[index::7, column] = None
    table = (
        STORES[name](holed) if name != "decimals" else holed.set_index(X.index[::-1])
    )
    filled = RBMImputer(MixedRBM(4, n_iter=2), random_state=0).fit_transform(table)
    if hasattr(table, "dtypes"):
        assert list(filled.dtypes) == list(table.dtypes)
        assert np.array_equal(getattr(filled, "index", 0), getattr(table, "index", 0))
    before, after = (
        np.array(each.rows() if hasattr(each, "rows") else each, object)
        for each in (table, filled)
    )
    assert not pd.isna(after).any()
    assert (before[~pd.isna(before)] == after[~pd.isna(before)]).all()


def test_a_saved_model_is_plain_and_draws_the_same():
    rbm = fitted(X)
    assert b"pandas.core" not in pickle.dumps(rbm)
    saved = skops.io.dumps(rbm)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    pd.testing.assert_frame_equal(loaded.sample(5, n_steps=5), rbm.sample(5, n_steps=5))


def test_a_model_keeps_no_column():
    def size_for(n_rows):
        table = customers(n_rows)[0].assign(id=[f"name {i}" for i in range(n_rows)])
        with pytest.warns(UserWarning, match="Column 'id'.*an ID or free text"):
            saved = pickle.dumps(rbm := fitted(table, batch_size=100))
        assert b"name " not in saved
        assert (
            np.mean([each.tobytes() in saved for each in table.score.to_numpy()]) < 0.02
        )
        assert rbm.components_.shape[1] < 120
        return len(saved)

    assert size_for(8000) < 1.1 * size_for(2000)


def test_infrequent_categories_share_a_unit_but_are_drawn_as_themselves():
    levels = np.repeat(list("abcdef"), [100, 60, 20, 10, 6, 4])
    rbm = fitted(table := pd.DataFrame({"kind": levels}), max_categories=3)
    assert rbm.categories_ == [["a", "b"]]
    assert list(rbm.visible_names_) == ["kind_a", "kind_b", "kind_infrequent"]
    assert set(rbm.sample(1000, n_steps=5).kind) == set(levels)
    assert np.exp(rbm.log_likelihood(table.drop_duplicates())).sum() == pytest.approx(1)
    assert_array_equal(*rbm.transform(pd.DataFrame({"kind": ["new", "f"]})))


def test_later_categories_are_found_by_value():
    rbm = fitted(X.astype({"job": "category"}))
    shuffled = X.astype(
        {"job": pd.CategoricalDtype(["x", "retired", "nurse", "clerk"])}
    )
    assert_array_equal(rbm.transform(shuffled), rbm.transform(X))
    new, missing = X[:3].assign(job="pilot"), X[:3].assign(job=None)
    assert_array_equal(rbm.transform(new), rbm.transform(missing))
    assert (rbm.log_likelihood(new) < rbm.log_likelihood(missing) - 3).all()
    rbm.partial_fit(pd.concat([X, new]))
    with pytest.warns(UserWarning, match="column 'job'.*first fit"):
        rbm.partial_fit(new)


def test_a_chunk_keeps_room_for_declared_categories():
    assert MixedRBM(2).partial_fit(X).categories_[1] == ["L", "M", "S"]
    assert fitted(X).categories_[1] == ["L", "M"]


@pytest.mark.parametrize("option", [["b"], [1], [-1], [False, True], np.array(["b"])])
def test_integer_codes_can_be_categories(option):
    table = pd.DataFrame({"a": np.arange(60) % 4, "b": np.arange(60) % 3})
    rbm = fitted(table, categorical_features=option)
    assert_array_equal(rbm.is_categorical_, [False, True])
    assert rbm.categories_ == [None, [0, 1, 2]]
    assert_allclose(rbm.bin_edges_[0], [0.5, 1.5, 2.5])
    assert fitted(table.astype("category")).is_categorical_.all()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("categorical_features", each)
            for each in (["no"], [9], [True], "job", [0.5])
        ),
        ("n_bins", 1),
        ("max_categories", 1.5),
        ("passthrough", "yes"),
    ],
)
def test_bad_options_are_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        fitted(X, **{name: value})


def test_missing_values_of_any_kind_work_and_can_predict():
    table = X.assign(empty=None, score=X.score.mask(y == 1)).astype(object)
    table.iloc[0], table.iloc[1], table.iloc[2] = None, pd.NA, pd.NaT
    rbm = fitted(table)
    assert np.isfinite(rbm.log_likelihood(table)).all()
    assert rbm.sample(5, n_steps=5)["empty"].isna().all()
    features = fitted(table[["score"]]).transform(table[["score"]])
    assert LogisticRegression().fit(features, y).score(features, y) > 0.98
    assert np.isfinite(fitted(X).transform(table.drop(columns="empty"))).all()


def test_numbers_in_text_are_numbers():
    text = X.gain.map(str).mask(X.index % 50 == 0, " ")
    expected = fitted(X.assign(gain=X.gain.mask(X.index % 50 == 0))).components_
    assert_array_equal(fitted(X.assign(gain=text)).components_, expected)
    lone = text.mask(X.index == 0, "refused")
    with pytest.warns(UserWarning, match="Column 'gain'.*such as 'refused'"):
        assert_array_equal(fitted(X.assign(gain=lone)).components_, expected)
    codes = pd.DataFrame({"zip": [f"0{each % 20}" for each in range(100)]})
    assert fitted(codes).is_categorical_.all()


def test_one_huge_value_does_no_harm():
    spoiled = X.assign(score=X.score.mask(X.index == X.score.idxmax(), 1e9))
    clean, rbm = fitted(X, passthrough=False), fitted(spoiled, passthrough=False)
    assert_allclose(rbm.transform(X), clean.transform(X), atol=0.2)
    assert abs(rbm.set_params(passthrough=True).transform(spoiled)).max() < 15
    assert rbm.inverse_transform(rbm.transform(X)).score.max() < 3
    assert np.mean(rbm.sample(1000, n_steps=5).score > 3) < 0.015


def test_a_number_far_outside_is_far_less_likely():
    rows = X.iloc[[0] * 4].assign(score=[X.score.max(), 5, 100, 1e150])
    scores = fitted(X).log_likelihood(rows)
    assert (np.diff(scores) < -5).all()
    assert np.isfinite(scores).all()


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.inf, "infinity"), (1e200, "too large"), ([1], "collection")],
)
def test_what_cannot_be_read_is_named(value, message):
    with pytest.raises((ValueError, TypeError), match=f"Column 'odd'.*{message}"):
        fitted(X.assign(odd=[value] * len(X)))


@pytest.mark.parametrize(
    "model", [BernoulliRBM(), GaussianRBM(), DBNTransformer(visible="gaussian")]
)
@pytest.mark.parametrize("column", ["job", "joined"])
def test_an_estimator_for_numbers_names_the_column(model, column):
    with pytest.raises(ValueError, match=f"Column '{column}'.*MixedRBM"):
        model.fit(X[["score", column]])


@pytest.mark.parametrize("window", [1, 2**26])
def test_a_dask_frame_gives_the_columns_of_the_pandas_one(window, monkeypatch):
    monkeypatch.setattr("skboltz._data.containers.partitions.WINDOW_ENTRIES", window)
    frame, expected = dd.from_pandas(X, npartitions=3), fitted(X)
    rbm = fitted(frame)
    assert_array_equal(rbm.visible_names_, expected.visible_names_)
    assert_allclose(rbm.transform(frame).compute(), rbm.transform(X))
    assert_valid(rbm.sample(9, n_steps=5).astype({"job": X.job.dtype}), X)
    imputer = RBMImputer(MixedRBM(2, n_iter=1)).fit(X)
    assert_array_equal(
        imputer.transform(frame).compute(), imputer.transform(X).to_numpy()
    )


def test_some_columns_of_parquet_files_are_read_in_dasks_partitions(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("skboltz._data.containers.partitions.WINDOW_ENTRIES", 1)
    dd.from_pandas(X, npartitions=6).to_parquet(tmp_path)
    rbm = fitted(dd.read_parquet(tmp_path)[["job", "age"]])
    assert_array_equal(rbm.visible_names_, fitted(X[["job", "age"]]).visible_names_)


def test_a_csv_file_with_odd_names_gets_unique_ones():
    table = pd.read_csv(io.StringIO("a,a_b\n" + "b,1\nmissing,2\n,3\n" * 5))
    assert len(set(names := fitted(table).get_feature_names_out())) == len(names)


def test_times_are_named_as_times():
    names = fitted(X[["joined"]].assign(joined=X.joined.dt.date)).visible_names_
    assert dt.date.fromisoformat(names[1].removeprefix("joined_at_least_")).year == 2021


def test_a_value_in_a_column_that_had_none_leaves_the_others_scored():
    table = np.c_[np.arange(60.0) ** 2, np.full(60, np.nan)]
    rbm, filled = fitted(table), np.nan_to_num(table, nan=1)
    assert np.ptp(rbm.free_energy(filled) - rbm.free_energy(table)) < 1e-9
