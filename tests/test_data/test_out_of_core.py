"""Tables that are read in windows."""

import tracemalloc

import numpy as np
import pytest
from estimators import accuracy, is_mixed, output, set_training
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skboltz import BernoulliRBM
from skboltz._data import ordering, rows, storage
from skboltz._data.rows import Rows


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(ordering, "WINDOW_ENTRIES", 64 * 256)
    monkeypatch.setattr(storage.Storage, "runs_per_window", 32)


def on_disk(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_epoch_reads_each_row_once_in_runs(small_windows, shuffle):
    table, rng = Rows(np.zeros((2001, 64)), 64), np.random.default_rng(0)
    windows = list(ordering.draw_windows(table, rng, 2001, shuffle))
    order = np.concatenate(windows)
    assert_array_equal(np.sort(order) if shuffle else order, np.arange(2001))
    for window in windows:
        assert len(window) <= 256
        assert np.sum(np.diff(np.sort(window)) > 1) < 32
        assert (np.ptp(window) > 1000) == shuffle


def test_windows_follow_the_weights(small_windows):
    weight = np.arange(1800) % 3.0
    table, rng = Rows(np.zeros((1800, 64)), 64, weight=weight), np.random.default_rng(0)
    assert_array_equal(
        np.bincount(
            np.concatenate(list(ordering.draw_windows(table, rng, 1800, True)))
        ),
        weight,
    )


def test_rows_sorted_by_class_on_disk(small_windows, digits, tmp_path):
    X, y = digits
    rbm = BernoulliRBM(64, random_state=0).fit(
        on_disk(X[np.argsort(y[:1291])], tmp_path)
    )
    assert accuracy(rbm, X, y) > 0.94


@pytest.mark.slow
def test_a_memmap_is_never_copied_and_gives_the_same_model(
    model, tmp_path, monkeypatch
):
    monkeypatch.setattr(ordering, "WINDOW_ENTRIES", 2**19)
    monkeypatch.setattr(rows, "MAX_KEPT_ENTRIES", 0)
    monkeypatch.setattr("skboltz._data.codecs.patches._N_PATCHES", 4000)
    monkeypatch.setattr("skboltz._data.images.BLOCK_ENTRIES", 2**14)
    users = "_data.rows _data.ranges _training.loop.passes _training.row_statistics"
    for module in users.split():
        monkeypatch.setattr(f"skboltz.{module}.BLOCK_ENTRIES", 2**14)
    # Mixed units code each column of a block apart, which is slow under tracemalloc.
    shape = (56_000, 36) if is_mixed(model) else (12_000, 128)
    X = (np.random.default_rng(0).random(shape) < 0.1).astype(float)
    y, stored = np.arange(len(X)) % 2, on_disk(X, tmp_path)
    set_training(model, n_iter=1, batch_size=64)
    expected = output(clone(model).fit(X, y), X[:9])
    tracemalloc.start()
    try:
        model.fit(stored, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2  # Not even as float32.
    assert_array_equal(output(model, X[:9]), expected)
