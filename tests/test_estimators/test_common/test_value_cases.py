"""Values and containers that go wrong elsewhere, for every estimator."""

import copy
import tracemalloc
import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import (
    ESTIMATORS,
    accuracy,
    counts_words,
    dense,
    drawn,
    feed,
    is_imputer,
    is_mixed,
    is_real,
    kind_of,
    methods,
    name_of,
    output,
    set_training,
    takes_missing,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

pytestmark = pytest.mark.usefixtures("short_runs")


@pytest.mark.parametrize(("low", "high"), [(0, 255), (0, 16), (-1, 1), (1e9, 1e9 + 16)])
@pytest.mark.slow
def test_other_ranges_give_the_model_of_the_unit_form(model, small, low, high):
    if is_mixed(model) or counts_words(model) or hasattr(model, "pool_grid"):
        pytest.skip("Its own tests cover other scales.")
    X, y, span = small[0][:, small[0].any(axis=0)], small[1], high - low
    scaled, unit = low + span * X, clone(model).fit(X, y)
    with warnings.catch_warnings(record=True, action="always") as seen:
        model.fit(scaled, y)
    assert [each.filename for each in seen] == [__file__] * (not is_real(model))
    assert all(f"[{low:g}, {high:g}]" in str(each.message) for each in seen)

    def assert_same(name, result, expected):
        if name in ("gibbs", "inverse_transform", "sample") or is_imputer(model):
            result = (result - low) / span
        elif is_real(model) and name.endswith(
            ("likelihood", "samples", "joint_log_proba")
        ):
            result = result + X.shape[1] * np.log(span)
        elif is_real(model) and name == "free_energy":
            result = result - X.shape[1] * np.log(span)
        assert_allclose(result, expected, rtol=1e-4, atol=1e-4)

    for method, expected in zip(methods(model), methods(unit), strict=True):
        assert_same(method.__name__, method(scaled), expected(X))
    assert_same("sample", drawn(model), drawn(unit))
    if hasattr(model, "inverse_transform"):
        results = (each.inverse_transform(unit.transform(X)) for each in (model, unit))
        assert_same("inverse_transform", *results)


@pytest.mark.slow
def test_standardised_columns_are_mapped_one_by_one(capable, digits):
    X, y = StandardScaler().fit_transform(digits[0]), digits[1]
    takes_any_scale = kind_of(capable) != "bernoulli" or hasattr(capable, "pool_grid")
    advice = pytest.warns(UserWarning, match="each column.*GaussianRBM")
    with nullcontext() if takes_any_scale else advice:
        capable.fit(X[:1291], y[:1291])
    assert accuracy(capable, X, y) > 0.94


def test_flags_keep_their_range_beside_wide_columns(binary):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.random((200, 6)) < 0.5, rng.uniform(0, 1e5, (200, 3))])
    with pytest.warns(UserWarning, match="each column"):
        binary.fit(X, X[:, 0])
    inner = getattr(binary, "estimator_", binary)
    assert_array_equal(inner.input_range_, [X.min(axis=0), X.max(axis=0)])


def test_a_first_chunk_of_one_row_finds_the_pixel_range(binary, small):
    with pytest.warns(UserWarning, match=r"\[0, 16\]"):
        feed(binary, 16 * small[0][:1], small[1][:1])
    inner = getattr(binary, "estimator_", binary)
    assert_array_equal(inner.input_range_, [[0] * 64, [16] * 64])


def test_small_excesses_are_clipped_without_fuss(binary, small):
    X, y = small
    binary.fit(X * (1 + 2e-16), y)
    wider = 1.5 * X - 0.2
    wider[0, 0] = 9
    result = output(binary, wider)
    if is_imputer(binary):  # Observed values stay as they are.
        result = result.clip(0, 1)
    assert_array_equal(result, output(binary, wider.clip(0, 1)))


def test_later_data_in_other_units_warns(model, small):
    if counts_words(model):
        pytest.skip("Those are only longer documents.")
    X, y = small
    for method in methods(model.fit(X, y)):
        with pytest.warns(UserWarning, match=r"\[0, 2\d\d.*fitted on.*\["):
            method(255 * X)


def test_later_fractions_warn_after_training_on_pixels(binary, small):
    model, (X, y) = binary, small
    with pytest.warns(UserWarning, match=r"\[0, 255\]"):
        model.fit(255 * X, y)
    with pytest.warns(UserWarning, match=r"\[0, 1\].*\[0, 255\]"):
        output(model, X)


def with_value(value):
    return lambda frame: frame.mask(frame == 1, value)


SPOILERS = [
    (with_value(np.nan), "NaN.*RBMImputer"),
    (lambda frame: frame.astype("Float64").mask(frame == 1), "NaN.*RBMImputer"),
    (with_value(-np.inf), "infinity"),
    (lambda frame: frame.astype(object).mask(frame == 1, "one"), "string"),
    (lambda frame: frame[:0], "0 sample"),
]


def test_every_method_refuses_bad_values_and_loses_nothing(model, small):
    X, y = pd.DataFrame(small[0][:, 20:28]).add_prefix("pixel"), small[1]
    before = output(model.fit(X, y), X)
    for spoil, message in SPOILERS:
        bad, is_missing = spoil(X), message.startswith("NaN")
        suits_a_table = is_missing or message == "string"
        if (is_missing and is_imputer(model)) or (suits_a_table and is_mixed(model)):
            continue
        for method in methods(model):
            with pytest.raises(ValueError, match=message):
                method(bad)
        with pytest.raises(ValueError, match=message):
            feed(model, bad, y[: len(bad)])
        if is_imputer(model) or not (suits_a_table and takes_missing(model)):
            with pytest.raises(ValueError, match=message):
                model.fit(bad.iloc[:, 1:], y[: len(bad)])
        assert_array_equal(output(model, X), before)


def test_every_method_checks_the_columns(model, small):
    X, y = pd.DataFrame(small[0]).add_prefix("pixel"), small[1]
    for method in methods(model.fit(X, y)):
        with pytest.raises(ValueError, match="same order"):
            method(X.iloc[:, ::-1])
    for method in methods(model.fit(*small)):
        with pytest.raises(ValueError, match="63 features"):
            method(small[0][:, 1:])


def test_inverse_transform_checks_its_input(transformer, small):
    features = transformer.fit_transform(small[0])
    with pytest.raises(ValueError, match="inverse_transform expects"):
        transformer.inverse_transform(features[:, 1:])
    with pytest.raises(ValueError, match="NaN"):
        transformer.inverse_transform(features * np.nan)


def untidy_csr(X):
    """Store each entry as two unsorted halves, zeros too, with int64 indices."""
    halves = np.hstack([X[:, ::-1], X]) / 2
    columns = np.arange(X.shape[1], dtype=np.int64)
    indices = np.tile(np.r_[columns[::-1], columns], len(X))
    ends = np.arange(len(X) + 1, dtype=np.int64) * halves.shape[1]
    return sparse.csr_array((halves.ravel(), indices, ends), X.shape)


CONTAINERS = {
    "bool": lambda X: X.astype(bool),
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "big-endian": lambda X: X.astype(">f8"),
    "list": lambda X: X.tolist(),
    "nullable": lambda X: pd.DataFrame(X).astype("Int8"),
    "polars": lambda X: pl.DataFrame(X),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "csr uint8": lambda X: sparse.csr_array(X.astype(np.uint8)),
    "csr matrix": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo matrix": sparse.coo_matrix,
    "untidy csr": untidy_csr,
}


def contents(X):
    if sparse.issparse(X) and X.format != "coo":
        return X.data, X.indices, X.indptr
    return (X.toarray() if sparse.issparse(X) else np.asarray(X),)


def results(model, X, y):
    return [
        dense(method(X)).astype(float) for method in methods(clone(model).fit(X, y))
    ]


def assert_same_results(model, given, y, expected):
    for found, wanted in zip(results(model, given, y), expected, strict=True):
        assert_allclose(
            found, wanted, rtol=1e-10, atol=1e-6 * hasattr(model, "pool_grid")
        )


@pytest.mark.versions
@pytest.mark.parametrize("model", ESTIMATORS, ids=name_of)
def test_containers_give_the_dense_result_and_stay_unchanged(model, small):
    X, y = small[0].round(), small[1] % 3
    expected = results(model, X, y)
    # All estimators read through the same checks, so each takes a third of these.
    for convert in list(CONTAINERS.values())[ESTIMATORS.index(model) % 3 :: 3]:
        kept = copy.deepcopy(given := convert(X))
        assert_same_results(model, given, y, expected)
        for now, before in zip(contents(given), contents(kept), strict=True):
            assert_array_equal(now, before)


def test_read_only_memmap(model, small, tmp_path):
    X, y = small
    np.save(tmp_path / "X.npy", X)
    stored = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_same_results(model, stored, y, results(model, X, y))


@pytest.mark.filterwarnings("ignore:X has values in")
def test_sparse_input_that_needs_a_shift(model, small):
    if counts_words(model):
        pytest.skip("Counts cannot be negative.")
    X, y = (2 * small[0]).round() - 1, small[1]
    assert_same_results(model, sparse.csr_array(X), y, results(model, X, y))


@pytest.mark.slow
def test_sparse_input_is_never_dense_as_a_whole(model):
    if is_mixed(model):
        pytest.skip("Its output holds the coded input.")
    X = sparse.random_array((80_000, 500), density=0.002, format="csr", rng=0)
    y = np.arange(80_000) % 2
    set_training(model, n_iter=1).fit(X[:10], y[:10])  # Compile first.
    tracemalloc.start()
    try:
        methods(model.fit(X, y))[0](X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 80_000 * 500 * 4 / 3  # A third of a dense copy in float32.
