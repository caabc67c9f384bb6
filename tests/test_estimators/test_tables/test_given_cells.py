"""A cell that the user gave stays as it is, and is read alike in any batch."""

import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import may_be_poor
from made_up_tables import as_saved
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.impute import SimpleImputer

from skboltz import (
    AutoregressiveRBM,
    DBNAutoencoder,
    DBNRegressor,
    GaussianRBM,
    MixedRBM,
    RBMImputer,
    RBMOutlierDetector,
)

pytestmark = [pytest.mark.usefixtures("short_runs"), pytest.mark.versions, may_be_poor]

N_ROWS = 90
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%y-%m-%d %H:%M", "%d %b %y", "%Y%m%d"]
MISSING, WORDS = [None, "", " ", "?", "#N/A", "NULL"], ["NA", "None", "-", "<0.5", "no"]
CONTAINERS = [pd.DataFrame, pl.DataFrame, pa.table]


def quick(**options):
    return RBMImputer(MixedRBM(2, n_iter=1), random_state=0, **options)


def random_columns(rng):
    """Make columns of text in random spellings, with their types."""
    hours = pd.to_timedelta(rng.integers(24 * 20_000, size=N_ROWS), "h")
    format, marks = str(rng.choice(DATES)), rng.choice([",.", ".,"])
    amounts = rng.lognormal(6, 2, N_ROWS)
    texts = (
        f"{x:,.{rng.integers(4)}f}".translate(str.maketrans(",.", marks))
        for x in amounts
    )
    columns = {
        "day": list((pd.Timestamp(1950, 1, 1) + hours).strftime(format)),
        "amount": list(map(rng.choice(["{}", "${}", "{} €"]).format, texts)),
        "lap": [f"{x // 60}:{x % 60:02}" for x in rng.integers(3000, size=N_ROWS)],
        "region": rng.choice(["EU", " eu", "Asia"], N_ROWS).tolist(),
    }
    for values in columns.values():
        for row in rng.choice(N_ROWS, 20):
            values[row] = [*MISSING, *WORDS][rng.integers(len(MISSING) + len(WORDS))]
    entries = format, "1{}234{}5".format(*marks), "%M:%S", "category"
    return columns, dict(zip(columns, entries, strict=True))


@pytest.mark.filterwarnings("ignore:Column .*(count as missing|so it stays)")
@pytest.mark.parametrize("seed", range(12))
def test_a_row_is_read_alike_in_any_batch_and_comes_back_as_it_was(seed):
    rng = np.random.default_rng(seed)
    (columns, types), make = random_columns(rng), CONTAINERS[seed % 3]
    imputer = quick(column_types=types, sample_posterior=seed > 5).fit(make(columns))
    rbm = MixedRBM(2, n_iter=1, column_types=types).fit(make(columns))
    expected = rbm.transform(make(columns))
    for size in 1, 1, 1, 2, 5, 30, N_ROWS:
        rows = rng.choice(N_ROWS, size, replace=False)
        batch = {name: [each[x] for x in rows] for name, each in columns.items()}
        X = CONTAINERS[rng.integers(3)](batch)
        assert_allclose(rbm.transform(X), expected[rows], atol=1e-9)
        filled = pa.table(imputer.transform(X)).to_pydict()
        for name, values in batch.items():
            for old, new in zip(values, filled[name], strict=True):
                assert new not in MISSING if old in MISSING else new == old


def readings():
    """A reading is under the limit just where the dose is 0."""
    rng = np.random.default_rng(0)
    dose = rng.integers(4, size=400)
    level = (dose + rng.random(400)).round(2).astype(str)
    return pd.DataFrame({"dose": dose, "level": np.where(dose, level, "<0.5")})


def test_a_word_that_repeats_among_numbers_is_a_state_of_its_own():
    X = readings()
    X.loc[::10, "level"] = None
    model = AutoregressiveRBM(16, random_state=0).fit(X)
    assert list(model.visible_names_[-2:]) == ["level_<0.5", "level_missing"]
    assert 1 <= model.input_range_[0, 1] < model.input_range_[1, 1] <= 4
    assert (
        len(
            np.unique(
                model.transform(X[:3].assign(dose=0, level=["<0.5", None, "1"])), axis=0
            )
        )
        == 3
    )
    drawn = model.sample(200, given={"dose": 0})
    assert np.mean(drawn.level.dropna() == "<0.5") > 0.9
    assert np.mean(model.sample(200, given={"level": "<0.5"}).dose == 0) > 0.9
    filled = RBMImputer(random_state=0).fit_transform(X)
    assert_array_equal(filled.level == "<0.5", X.dose == 0)


def test_the_probabilities_of_words_and_numbers_sum_to_one():
    values = [*map(str, range(12)), "many", "many", None]
    rbm = MixedRBM(2, n_iter=1).fit(pd.DataFrame({"x": values * 9}))
    scores = rbm.log_likelihood(pd.DataFrame({"x": values}).drop_duplicates())
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-3)


def test_a_word_is_no_number_to_the_other_estimators():
    X = readings()
    back = (model := DBNAutoencoder(2, n_iter=2).fit(X)).inverse_transform(
        model.transform(X)
    )
    assert pd.to_numeric(back.level.mask(back.level == "<0.5")).max() <= 4
    assert (
        abs(
            DBNRegressor(MixedRBM(8, n_iter=2), n_iter=2).fit(X, X.dose).predict(X)
        ).max()
        < 9
    )
    detector = RBMOutlierDetector(random_state=0).fit(X)
    surprise, expected = detector.explain(X[:2].assign(dose=[0, 3], level="<0.5"))
    assert surprise.level[0] + 2 < surprise.level[1] < 30
    assert expected.level[0] == "<0.5"


@pytest.mark.parametrize("estimator", [MixedRBM(2, n_iter=1), GaussianRBM(2, n_iter=1)])
@pytest.mark.parametrize("make", [pd.DataFrame, lambda X: pd.DataFrame(X).to_numpy()])
def test_a_mark_that_may_be_an_answer_stays_and_is_named(estimator, make):
    X = make({"a": ["NA", "?", *map(str, range(12))], "b": [0.5, 1.5] * 7})
    with pytest.warns(UserWarning, match=r"'NA' among its numbers.*make it NaN"):
        filled = np.asarray(RBMImputer(estimator).fit_transform(X))[:, 0]
    assert filled[0] == "NA"
    assert -9 < float(filled[1]) < 20


def test_an_imputer_learns_from_whole_rows_with_a_date_that_means_never():
    days = pd.date_range("2020-01-01", periods=99, freq="9D", unit="s")
    X = pd.DataFrame({"end": [*days, *[pd.Timestamp("9999-12-31")] * 9]})
    assert days[0] <= quick().fit(X).transform(X[:1].shift()).end[0] <= days[-1]


@pytest.mark.parametrize("ids", [range(500, 560), [f"u{each}" for each in range(60)]])
def test_a_missing_identifier_stays_missing(ids):
    X = pd.DataFrame({"user_id": ids, "kg": [1.5, None, 3] * 20}).convert_dtypes()
    X.loc[:4, "user_id"] = None
    with pytest.warns(UserWarning, match="'user_id'.*an ID"):
        filled = quick().fit_transform(X)
    pd.testing.assert_series_equal(filled.user_id, X.user_id)
    assert filled.kg.notna().all()


@pytest.mark.usefixtures("brief_defaults")
@pytest.mark.parametrize("make", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_the_indicator_is_scikit_learns(make):
    X = np.array([[0, 1, np.nan, 1], [1, 0, np.nan, 0], [np.nan, 1, np.nan, 1]] * 9)
    later = np.where(np.eye(*X.shape), np.nan, X)
    ours, theirs = (
        each(add_indicator=True, keep_empty_features=True).fit(X)
        for each in (RBMImputer, SimpleImputer)
    )
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert_array_equal(ours.indicator_.features_, theirs.indicator_.features_)
    found = ours.transform(make(later))
    assert type(found) is type(make(later))
    found = found.toarray() if sparse.issparse(found) else np.asarray(found, float)
    assert_array_equal(found[:, 4:], theirs.transform(later)[:, 4:])


@pytest.mark.parametrize("make", [*CONTAINERS, lambda X: dd.from_dict(X, 2)])
def test_the_indicator_marks_what_is_filled_in_a_table(make):
    X = make({"region": ["NA", "EU", "?"] * 9, "kg": [1.5, 2, 3] * 9})
    filled = (
        quick(add_indicator=True).fit(getattr(X, "compute", lambda: X)()).transform(X)
    )
    filled = pa.table(getattr(filled, "compute", lambda: filled)()).to_pydict()
    assert filled["missingindicator_region"] == [False, False, True] * 9


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("make", CONTAINERS)
def test_set_output_keeps_the_dtypes_of_another_library(make, output):
    X = make({"pet": ["cat", "dog", None] * 9, "kg": [4.5, None, 20] * 9})
    with config_context(transform_output=output):
        by_config = quick().fit_transform(X)
    own = quick().set_output(transform=output).set_output()
    copies = clone(own), pickle.loads(pickle.dumps(own))
    for filled in by_config, *(each.fit_transform(X) for each in (own, *copies)):
        assert type(filled).__module__.startswith(output)
        assert filled["kg"].to_numpy().dtype == float
        assert list(filled["pet"][:2]) == ["cat", "dog"]


@pytest.mark.filterwarnings("ignore:Column .*count as missing")
def test_a_model_of_text_in_format_4_does_what_it_did():
    path = Path(__file__).parents[2] / "saved" / "tables" / "text-4.pickle"
    rbm, features, scores = pickle.loads(path.read_bytes())
    X = as_saved()
    assert_allclose(rbm.transform(X[:30]), features, atol=1e-6)
    alone = [rbm.log_likelihood(X[row : row + 1])[0] for row in range(30)]
    assert_allclose(alone, scores, rtol=1e-6)
    types = rbm.column_types_
    assert [types[x] for x in ("british", "euros", "order_id")] == [
        "%d/%m/%Y",
        "1.234,5",
        "identifier",
    ]
    assert np.isfinite(
        rbm.log_likelihood(rbm.partial_fit(X).sample(9, n_steps=2))
    ).all()


@pytest.mark.filterwarnings("ignore:X has values in")
def test_a_model_of_plain_numbers_in_format_4_still_reads_thousands():
    path = Path(__file__).parents[2] / "saved" / "GaussianRBM-real-4.pickle"
    rbm = pickle.loads(path.read_bytes())[0]
    X = np.tile([[1], [1250]], rbm.n_features_in_)
    texts = np.vectorize("{:,}".format)(X)
    assert_array_equal(rbm.free_energy(texts), rbm.free_energy(X))


def test_a_model_of_format_4_keeps_the_names_that_later_steps_know():
    path = Path(__file__).parents[2] / "saved" / "tables" / "names-4.pickle"
    rbm, names = pickle.loads(path.read_bytes())
    for model in rbm, pickle.loads(pickle.dumps(rbm)):
        assert list(model.get_feature_names_out()) == names
    rbm.partial_fit(rbm.sample(9, n_steps=2))
    assert not any("at_least" in each for each in rbm.get_feature_names_out())
