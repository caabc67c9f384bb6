import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import name_of
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import IsolationForest

from skboltz import (
    AutoregressiveRBM,
    DBNTransformer,
    GaussianRBM,
    MixedRBM,
    RBMOutlierDetector,
)
from skboltz.plotting import SurpriseDisplay


def pets(n_rows, seed):
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=n_rows)
    return pd.DataFrame(
        {
            "pet": np.take(["cat", "dog", "$pony$"], kind),
            "kg": np.take([4, 20, 200], kind) * rng.lognormal(0, 0.15, n_rows),
            "food": np.take(["fish", "meat", "hay"], kind),
            "age": np.where(rng.random(n_rows) < 0.3, np.nan, rng.gamma(5, 1, n_rows)),
            "cm": rng.normal(50, 5, n_rows),
        },
        index=np.arange(n_rows)[::-1],
    )


X, NEW = pets(800, 0), pets(1500, 1)
ROW = pd.DataFrame({"pet": ["dog"], "kg": 20.0, "food": "meat", "age": 5.0, "cm": 50.0})


@pytest.fixture(scope="module")
def detector():
    density = AutoregressiveRBM(32, n_bins=8, n_iter=60)
    return RBMOutlierDetector(density, contamination=0.05, random_state=0).fit(X)


def test_the_threshold_holds_on_new_rows(detector):
    assert np.mean(detector.predict(X) < 0) == pytest.approx(0.05, abs=0.003)
    assert np.mean(detector.predict(NEW) < 0) == pytest.approx(0.05, abs=0.02)
    loaded = pickle.loads(pickle.dumps(detector))
    assert_array_equal(loaded.score_samples(NEW), detector.score_samples(NEW))


def test_a_farther_value_is_odder(detector):
    for values in [75, 80, 100, 1e3, 1e9], [25, 20, 0, -1e3, -1e9]:
        scores = detector.score_samples(pd.concat([ROW.assign(cm=x) for x in values]))
        assert (np.diff(scores) < 0).all()
        assert scores[1] < detector.offset_


@pytest.mark.parametrize(
    "change", [{"pet": "emu"}, {"pet": "cat"}, {"kg": 200.0}, {"cm": np.nan}], ids=repr
)
def test_the_odd_cell_is_found(detector, change):
    assert_array_equal(
        detector.predict(pd.concat([ROW, ROW.assign(**change)])), [1, -1]
    )
    surprise, expected = detector.explain(ROW.assign(**change))
    (name,) = change
    assert surprise.idxmax(axis=1).item() == name
    wanted = ROW[name].item()
    assert expected[name].item() == (
        wanted if name == "pet" else pytest.approx(wanted, rel=0.5)
    )


def test_a_usual_missing_value_is_neither_odd_nor_more_normal(detector):
    whole = NEW.dropna()
    shift = detector.score_samples(whole.assign(age=np.nan)) - detector.score_samples(
        whole
    )
    assert -4 < shift.mean() < 0


def test_an_outlier_among_the_training_rows_is_as_odd_as_a_new_one():
    table = X[:300].copy()
    table.iloc[0, 4], table.iloc[1, 0] = 5000.0, "emu"
    density = AutoregressiveRBM(16, n_bins=8, n_iter=30)
    detector = RBMOutlierDetector(density, random_state=0)
    assert_array_equal(detector.fit_predict(table)[:2], -1)
    assert detector.score_samples(table).argmin() == 0
    assert np.mean(detector.predict(table) < 0) < 0.15


@pytest.mark.parametrize("kind", ["one number", "four rows"])
def test_common_rows_are_known_to_their_own_fold(kind):
    if kind == "one number":
        table, odd = np.random.default_rng(0).normal(size=(600, 1)), [[6.0]]
    else:
        table, odd = np.tile([[0, 4], [0, 5], [1, 20], [1, 30]], (50, 1)), [[0, 30]]
    density = AutoregressiveRBM(16, n_bins=8, n_iter=150)
    detector = RBMOutlierDetector(density, random_state=0).fit(table)
    assert np.percentile(detector.score_samples(table), 10) > -6
    assert detector.score_samples(odd) < -8


def test_an_explanation_is_shaped_like_the_table(detector):
    surprise, expected = detector.explain(NEW[:9])
    for each in surprise, expected:
        assert each.index.equals(NEW.index[:9])
        assert each.columns.equals(NEW.columns)
    assert expected.pet.equals(NEW.pet[:9])
    other = detector.explain(pl.from_pandas(NEW[:9]))
    assert_allclose(other.surprise.to_numpy(), surprise)
    assert other.expected["pet"].to_list() == list(expected.pet)


@pytest.mark.parametrize(
    "density",
    [GaussianRBM(4, n_iter=5), MixedRBM(4, n_iter=5), DBNTransformer((4, 3), n_iter=5)],
    ids=name_of,
)
def test_any_density_serves(density):
    numbers = np.random.default_rng(0).normal(size=(200, 3))
    detector = RBMOutlierDetector(density, random_state=0).fit(numbers)
    assert_array_equal(detector.predict([[0, 0, 0], [0, 15, 0]]), [1, -1])
    surprise, expected = detector.explain([[0, 15, 0]])
    assert surprise.argmax() == 1
    assert abs(expected[0, 1]) < 3


def test_bad_options_are_named():
    with pytest.raises(
        ValueError, match=r"contamination must be 'auto' or in \(0, 0.5]"
    ):
        RBMOutlierDetector(contamination=0.7).fit(X)
    with pytest.raises(TypeError, match="one of skboltz's densities"):
        RBMOutlierDetector(IsolationForest()).fit(X)


def test_the_display_writes_the_oddest_rows_as_text(detector):
    table = pd.concat([NEW[:20], ROW.assign(pet="$pony$")])
    display = SurpriseDisplay.from_estimator(detector, table, n_rows=3)
    assert display.row_names[0] == 20
    first = display.ax_.texts[0]
    assert (first.get_text(), first.get_parse_math()) == ("$pony$\n(dog)", False)
    pyplot.close("all")
