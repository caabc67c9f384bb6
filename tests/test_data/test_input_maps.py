"""No map of the input loses a column silently, and ordinary data is left alone."""

import numpy as np
import pandas as pd
import pytest
from estimators import counts_words, feed, is_mixed, output
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

from skboltz import (
    BernoulliRBM,
    DBMClassifier,
    DBNClassifier,
    DBNRegressor,
    GaussianRBM,
    GenerativeBayesClassifier,
    MixedRBM,
    RBMClassifier,
    RBMImputer,
)

MAPPED = "ignore:X has values in .* but binary units need"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def input_range(model):
    return getattr(model, "estimator_", model).input_range_


def beside_flags(rng, *columns):
    return np.column_stack([rng.random((len(columns[0]), 6)) < 0.3, *columns])


@pytest.mark.filterwarnings(MAPPED)
def test_a_column_that_later_chunks_outgrow_is_named(binary, rng):
    X = beside_flags(rng, np.linspace(0, 100, 600), rng.uniform(0, 5000, 600))
    y = np.arange(600) % 2
    feed(binary, X[:100], y[:100])
    with pytest.warns(UserWarning, match=r"column 6 spans.*first chunk"):
        feed(binary, X[100:200], y[100:200])
    with pytest.warns(UserWarning, match="column 6 spans"):
        output(binary, X[200:])
    output(binary, X[200:203])  # A few rows may be outliers.


@pytest.mark.filterwarnings(MAPPED)
def test_shuffled_chunks_get_no_warning_but_one_far_row_does(rng):
    X = beside_flags(rng, rng.exponential(10, 600), rng.normal(0, 5000, 600))
    rbm = BernoulliRBM(4)
    for chunk in np.split(X, 12):
        rbm.partial_fit(chunk)
    X[0, 6] = 500
    with pytest.warns(UserWarning, match="column 6 spans"):
        rbm.partial_fit(X[:1])


@pytest.mark.filterwarnings(MAPPED)
def test_rare_values_under_a_constant_first_chunk_are_named(rng):
    X = beside_flags(rng, np.full(300, 7.0), rng.uniform(0, 5000, 300))
    X[100::10, 6] = 3
    rbm = BernoulliRBM(4).partial_fit(X[:100])
    with pytest.warns(UserWarning, match="column 6 spans"):
        rbm.partial_fit(X[100:])


def test_a_fixed_gaussian_map_names_a_column_that_has_left_it(rng):
    X, y = rng.normal(size=(400, 8)), np.arange(400) % 2
    X[200:, 3] += 1000
    model = DBNClassifier(GaussianRBM(4, n_iter=2))
    feed(model, X[:200], y[:200])
    with pytest.warns(UserWarning, match="column 3 spans"):
        feed(model, X[200:], y[200:])


@pytest.mark.filterwarnings(MAPPED)
@pytest.mark.parametrize("kind", [BernoulliRBM, GaussianRBM])
@pytest.mark.parametrize("method", ["partial_fit", "fit"])
@pytest.mark.parametrize("last_scale", [1, 5000])
def test_a_column_that_starts_empty_gets_its_range_later(rng, kind, method, last_scale):
    X = beside_flags(rng, rng.normal(40, 5, 2000), last_scale * rng.random(2000))
    X[:200, 6] = np.nan
    imputer = RBMImputer(kind(16, n_iter=2), warm_start=True, random_state=0)
    for chunk in np.split(X, [100, 200]):
        getattr(imputer, method)(chunk)
    assert_allclose(imputer.transform(X[:20])[:, 6], 40, atol=5)


def test_a_new_item_joins_the_range_of_the_other_ratings(rng):
    X = rng.integers(1, 6, (200, 5)).astype(float)
    X[:100, 0], X[100:, 0] = np.nan, 4
    imputer = RBMImputer(BernoulliRBM(4))
    with pytest.warns(UserWarning, match="That range"):
        imputer.partial_fit(X[:100])
    assert_array_equal(input_range(imputer.partial_fit(X[100:])), [[1] * 5, [5] * 5])


@pytest.mark.parametrize("offset", [0, 0.5])
def test_a_faint_column_in_the_unit_interval_is_stretched(binary, rng, offset):
    X = beside_flags(rng, offset + 1e-3 * rng.random(200))
    with pytest.warns(UserWarning, match="column 6 vary too little"):
        binary.fit(X, X[:, 0])
    assert_array_equal(input_range(binary), [X.min(axis=0), X.max(axis=0)])


@pytest.mark.parametrize("others", ["flags", "fractions", "small"])
@pytest.mark.parametrize("container", [np.float32, sparse.csr_array])
def test_a_faint_column_can_be_learned_from(rng, others, container):
    X = beside_flags(rng, 1e-3 * rng.random(600))
    if others != "flags":
        X[:, :6] = rng.random((600, 6)) * (1e-3 if others == "small" else 1)
    X, y = container(X), X[:, 6] > 5e-4
    model = RBMClassifier(16, visible="bernoulli", random_state=0)
    with pytest.warns(UserWarning, match="is mapped to"):
        model.fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.95


def test_ordinary_data_keeps_the_identity(digits, rng):
    faint_border = digits[0].copy()
    faint_border[::20, 0] = 2 / 255
    words = rng.poisson(8 / np.arange(1, 501), (300, 500))
    tables = [digits[0], faint_border, rng.random((300, 50)) < 0.01]
    tables.append(TfidfTransformer().fit_transform(words))
    # Some of these units are all but dead, and some underflow.
    weights, biases = rng.normal(0, 0.3, (32, 64)), np.repeat([0, 0, -12, -120], 8)
    rbm = BernoulliRBM.from_parameters(np.float32(weights), np.zeros(64), biases)
    tables += [rbm.transform(digits[0]), rbm.transform(np.float32(digits[0]))]
    for X in tables:
        found = BernoulliRBM(2, n_iter=0).fit(X).input_range_
        assert (found == [[0], [1]]).all()


@pytest.mark.parametrize("where", [np.s_[0], np.s_[0, 20], np.s_[::4, 20]])
def test_a_sentinel_is_named(model, digits, where):
    if is_mixed(model) or counts_words(model):
        pytest.skip("It gives the value a bin of its own, or refuses it.")
    X, y = digits[0][:400].copy(), np.arange(400) % 2
    X[where] = -999
    with pytest.warns(UserWarning, match=r"column \d+ has -999, but lies mostly in"):
        model.fit(X, y)


def test_a_sentinel_of_no_weight_is_no_matter(model, small):
    X, y = small
    X[0] = 999 if counts_words(model) else -999
    found = output(model.fit(X, y, sample_weight=np.arange(120) > 0), X[1:])
    assert np.isfinite(found).all()


def test_a_sentinel_in_a_later_chunk_is_named(rng):
    X = rng.normal(size=(400, 4))
    X[300, 2] = 99999
    rbm = GaussianRBM(4).partial_fit(X[:200])
    with pytest.warns(UserWarning, match="column 2 has 99999"):
        rbm.partial_fit(X[200:])


def test_bright_pixels_and_long_tailed_counts_are_no_outliers(digits, rng):
    pixels = 16 * digits[0]
    pixels[:, 0] = 0.1 * (rng.random(len(pixels)) < 0.4)
    pixels[0, 0] = 16
    counts = rng.poisson(0.1, (500, 20))
    counts[0] = 60
    for X in pixels, counts:
        with pytest.warns(UserWarning, match="binary units need"):
            BernoulliRBM(2, n_iter=0).fit(X)


CHOOSERS = [
    RBMClassifier(8, n_iter=1),
    DBNClassifier(n_iter=1),
    DBMClassifier(n_iter=1),
    DBNRegressor(n_iter=1),
    GenerativeBayesClassifier(),
    RBMImputer(),
]


@pytest.mark.parametrize("chooser", CHOOSERS, ids=lambda each: type(each).__name__)
@pytest.mark.usefixtures("brief_defaults")
def test_nobody_is_blamed_for_an_estimators_own_choice(chooser, small):
    X, y = StandardScaler().fit_transform(small[0] > 0.5), small[1] % 2
    found = input_range(feed(clone(chooser), X, y))
    assert_allclose(found[0], X.min(axis=0))


def test_a_classifier_reads_measurements_beside_flags_as_real(rng):
    X = beside_flags(rng, *rng.normal(size=(6, 2000)))
    y = X[:, 6] * X[:, 7] + X[:, 8] > 0
    model = RBMClassifier(32, random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.9


@pytest.mark.parametrize("kind", [GaussianRBM, MixedRBM])
@pytest.mark.parametrize("slope", [0.1, -0.1])
def test_the_regressor_follows_a_trend(rng, kind, slope):
    t = np.arange(700)
    series = 50 + slope * t + 3 * np.sin(t / 5) + rng.normal(0, 0.5, 700)
    lags = np.lib.stride_tricks.sliding_window_view(series, 9)
    X, y = pd.DataFrame(lags[:, :8]).add_prefix("lag"), lags[:, 8]
    model = DBNRegressor(kind(32, n_iter=2), n_iter=60, dropout=0, random_state=0)
    assert model.fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.8
    if kind is GaussianRBM:  # Bins stay those of the first rows.
        assert model.partial_fit(X[500:], y[500:]).score(X, y) > 0.8


def test_a_column_that_the_target_does_not_follow_has_no_trend(rng):
    X = rng.standard_t(3, size=(1000, 10))
    X[500:, 9] += 1e6  # The target does not follow this column.
    model = DBNRegressor(GaussianRBM(8, n_iter=2), n_iter=2).fit(X[:500], X[:500, 0])
    assert abs(model.predict(X[500:])).max() < 2 * abs(X[:, 0]).max()
