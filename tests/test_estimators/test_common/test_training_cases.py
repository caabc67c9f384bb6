"""Training inputs that go wrong elsewhere, for every estimator."""

import numpy as np
import pandas as pd
import pytest
from estimators import (
    AUTOENCODER,
    ESTIMATORS,
    accuracy,
    drawn,
    feed,
    is_mixed,
    is_real,
    output,
    set_training,
    size_for,
    size_option,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator

from skboltz import BoltzmannMachine, DBNClassifier

GOOD = 0.94


@pytest.mark.slow
def test_inverted_rows_sorted_by_class_with_a_last_batch_of_one(capable, digits):
    X, y = 1 - digits[0], digits[1]
    order = np.argsort(y[:1291])
    set_training(capable, batch_size=30).fit(X[order], y[order])
    assert accuracy(capable, X, y) > GOOD


@pytest.mark.slow
def test_a_batch_larger_than_the_data(capable, digits):
    X, y = digits[0][:700], digits[1][:700]
    usual = accuracy(capable.fit(X[:200], y[:200]), X, y, 200)
    set_training(capable, batch_size=250).fit(X[:200], y[:200])
    assert accuracy(capable, X, y, 200) > usual - 0.03


@pytest.mark.parametrize(
    ("chunk", "n_rows"), [(1, 200), (5, 500), (100, 500), (500, 500)]
)
@pytest.mark.slow
def test_chunks_of_any_size_come_close_to_fit(capable, digits, chunk, n_rows):
    X, y = digits[0][:1000].astype(np.float32), digits[1][:1000]
    whole = set_training(clone(capable), n_iter=1).fit(X[:n_rows], y[:n_rows])
    if isinstance(capable, DBNClassifier) and chunk < 100:
        with pytest.warns(UserWarning, match=f"only {chunk} rows.*FrozenEstimator"):
            feed(clone(capable), X[:chunk], y[:chunk])
        capable.set_params(estimator=FrozenEstimator(whole.estimator_))
    if is_mixed(capable) and chunk < 100:  # It warns that so few rows make poor bins.
        feed(capable, X[:n_rows], y[:n_rows])
    for first in range(0, n_rows, chunk):
        part = slice(first, first + chunk)
        assert feed(capable, X[part], y[part]) is capable
    assert accuracy(capable, X, y, n_rows) > accuracy(whole, X, y, n_rows) - 0.03
    assert is_classifier(capable) or capable.transform(X).dtype == np.float32


@pytest.mark.slow
def test_wide_sparse_data(capable):
    if isinstance(capable, BoltzmannMachine):
        pytest.skip("It would have 4 million weights.")
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    rates = np.full((2, 2000), 0.0025)
    rates[0, :250] = rates[1, 250:500] = 0.0525
    X = sparse.csr_array(rng.random((400, 2000)) < rates[y])
    assert accuracy(capable.fit(X[:300], y[:300]), X, y, 300) > 0.9


def test_weights_that_overflow_are_an_error(model, small):
    with pytest.raises(ValueError, match="learning_rate"):
        set_training(model, learning_rate=1e39).fit(*small)


@pytest.mark.parametrize("rate", [100, 1e6])
def test_a_rate_far_too_large_is_reported(model, small, rate):
    # Warnings are errors in these tests. Gaussian units run away altogether.
    expected = (
        (ConvergenceWarning, ValueError)
        if is_real(model)
        or hasattr(model, "pool_grid")
        or (type(model) is type(AUTOENCODER) and rate > 100)
        else ConvergenceWarning
    )
    with pytest.raises(expected, match=r"[Ll]ower learning_rate"):
        set_training(model, learning_rate=rate).fit(*small)


def test_too_much_decay_warns(transformer, small):
    if isinstance(transformer, BoltzmannMachine):
        pytest.skip("Its sampled hidden states keep the weights from settling at 0.")
    with pytest.warns(ConvergenceWarning, match="or less l2_decay"):
        transformer.set_params(l2_decay=2.0, n_iter=200).fit(*small)


def test_degenerate_shapes_and_refits(model, small):
    X, y = small
    for rows in X[:1], X[:, 20:21], np.zeros((9, 3)), np.ones((9, 3)), X[:, :5], X:
        result = output(model.fit(rows, y[: len(rows)]), rows)
        assert np.isfinite(result).all()
    assert_array_equal(result, output(clone(model).fit(X, y), X))


def test_verbose_changes_nothing_but_the_output(model, small, capsys):
    X, y = pd.DataFrame(small[0]).add_prefix("pixel"), small[1]
    results = []
    for verbose in 0, 1:
        set_training(model, verbose=verbose).set_params(
            random_state=np.random.RandomState(0)
        )
        results.append(output(model.fit(X, y), X))
        assert ("Iteration 5" in capsys.readouterr().out) == verbose
    assert_array_equal(*results)


def test_changing_the_size_between_chunks_is_an_error(model, small):
    before = output(feed(model, *small), small[0])
    name = size_option(model)
    with pytest.raises(ValueError, match=f"{name} is now \\(?5"):
        feed(set_training(model, **{name: size_for(model, 5)}), *small)
    assert_array_equal(output(model, small[0]), before)


def test_rows_of_no_weight_play_no_part(model, small):
    X, y = small
    weight = np.arange(len(X)) % 3
    spoiled = np.where(weight[:, None] > 0, X, 255)
    expected = output(clone(model).fit(X, y, sample_weight=weight), X)
    assert_allclose(output(model.fit(spoiled, y, sample_weight=weight), X), expected)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.slow
def test_samples_follow_the_sample_weights(density, streaming):
    model = density
    X = np.repeat([[0.0], [1.0]], 100, axis=0)
    y, weight = np.zeros(200, int), np.repeat([1.0, 4.0], 100)
    if streaming:
        if is_mixed(model):  # Its first chunk must show each value.
            feed(model, X, y, sample_weight=weight)
        for part in np.tile(
            np.arange(200).reshape(20, 10)[np.arange(20) * 11 % 20], (3, 1)
        ):
            feed(model, X[part], y[part], sample_weight=weight[part])
    else:
        set_training(model, n_iter=40).fit(X, y, sample_weight=weight)
    assert np.mean(drawn(model, 1000)) == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(
    ("weight", "message"),
    [([1.0], "shape"), (-1, "negative"), (0, "zero"), (np.nan, "NaN")],
)
def test_bad_sample_weights(model, small, weight, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        model.fit(*small, sample_weight=weight)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("learning_rate", 0),
        ("learning_rate", np.nan),
        ("learning_rate", "fast"),
        ("batch_size", 2.5),
        ("n_iter", -1),
        ("algorithm", "gibbs"),
        ("n_gibbs_steps", 0),
        ("optimizer", None),
        ("momentum", 1),
        ("schedule", "step"),
        ("l1_decay", -1),
        ("l2_decay", "0.1"),
        ("sparsity_target", 1),
        ("dropout", 1),
        ("center", "yes"),
        ("verbose", -1),
        ("input_dropout", 1),
        ("device", "gpu"),
        ("objective", "both"),
        ("generative_weight", -1),
        ("fine_tune", True),
        ("class_weight", "even"),
        ("unlabeled", 0.5),
        ("calibrate", 1),
        ("n_em_iter", -1),
        ("n_temperatures", 1),
        ("early_stopping", 1),
        ("validation_fraction", 1.0),
        ("n_iter_no_change", 0),
    ],
)
def test_bad_options_are_named(small, name, value):
    for model in ESTIMATORS:
        if {name, f"estimator__{name}"} & set(model.get_params()):
            with pytest.raises((ValueError, TypeError), match=name):
                set_training(clone(model), **{name: value}).fit(*small)
