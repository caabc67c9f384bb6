"""Threads and the compiler's cache change how long things take, and nothing else."""

import importlib
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from skboltz import BernoulliRBM, DBMTransformer
from skboltz._backend.compiled import jit, tape, team

X = np.random.default_rng(0).random((640, 300)) < 0.2


def features(model=None):
    model = model or DBMTransformer((130, 70), n_iter=2, batch_size=32, random_state=0)
    return model.fit_transform(X.astype(np.float32))


@pytest.fixture
def started(monkeypatch):
    """Pretend to have four idle cores, and count the helper threads started."""
    count, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda t: count.append(start(t)))
    monkeypatch.setattr(team, "_n_cores", lambda: 4)
    monkeypatch.setattr(team, "_alone_until", 0.0)
    monkeypatch.setattr(team, "_BACKOFF", 0)
    return count


@pytest.mark.parametrize("n_threads", [2, 3])
@pytest.mark.parametrize("impatient", [False, True])
def test_the_model_does_not_depend_on_threads(
    monkeypatch, started, n_threads, impatient
):
    with threadpool_limits(1):
        alone = features()
    assert not started
    monkeypatch.setattr(team, "thread_limit", lambda: n_threads)
    monkeypatch.setattr(tape, "_WORK_PER_SHARED_WRITE", 0)
    if impatient:
        monkeypatch.setattr(tape, "_MIN_PAUSES", 0)
        monkeypatch.setattr(tape, "_WORK_PER_PAUSE", 10**12)
    assert_array_equal(features(), alone)
    assert started


@pytest.mark.parametrize("options", [{}, {"algorithm": "pt", "n_temperatures": 2}])
def test_nor_does_an_rbm_whose_weights_are_rounded(monkeypatch, started, options):
    rbm = BernoulliRBM(200, n_iter=2, batch_size=32, random_state=0, **options)
    with threadpool_limits(1):
        alone = features(rbm)
    monkeypatch.setattr(team, "thread_limit", lambda: 3)
    monkeypatch.setattr(tape, "_WORK_PER_SHARED_WRITE", 0)
    assert_array_equal(features(rbm), alone)
    assert started


def test_omp_num_threads_is_respected(monkeypatch, started):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(4):
        features()
    assert not started


def test_no_thread_or_global_setting_is_left_behind():
    def settings():
        return threadpool_info(), numba.config.THREADING_LAYER, threading.active_count()

    before = settings()
    features()
    assert settings() == before


def test_two_fits_in_two_threads():
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(features, [None] * 2))
    assert_array_equal(results, [features()] * 2)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize(
    "name",
    [pytest.param("loky", marks=pytest.mark.slow), "threading", "multiprocessing"],
)
def test_parallel_grid_search(name):
    rbm = BernoulliRBM(batch_size=32, n_iter=2, random_state=0)
    search = GridSearchCV(rbm, {"n_components": [70, 130]}, cv=2, error_score="raise")
    serial = search.fit(X).cv_results_["mean_test_score"]
    with joblib.parallel_config(name):
        search.set_params(n_jobs=-1).fit(X)
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], serial)


SET_TO_ONE = """
from skboltz._backend.compiled.machine import words

def set_to_one(address):
    words(address)[0] = 1
"""


def test_a_damaged_or_unwritable_cache_only_costs_time(monkeypatch, tmp_path):
    (source := tmp_path / "small.py").write_text(SET_TO_ONE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    function, cache = (
        importlib.import_module("small").set_to_one,
        tmp_path / "__pycache__",
    )
    blocked = str(
        source / "cache"
    )  # Folders under a file cannot be made, even by root.
    monkeypatch.setattr(numba.config, "CACHE_DIR", blocked)
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, blocked)

    def run():
        compiled, word = jit.entry_point(function, numba.int64), np.zeros(1, np.int64)
        compiled.ctypes(word.ctypes.data)
        return word[0]

    assert run() == 1
    saved = list(cache.glob("*.nb?"))
    assert saved
    for path in saved:
        path.write_bytes(b"damaged")
    assert run() == 1
    assert b"damaged" not in map(Path.read_bytes, saved)
    shutil.rmtree(cache)
    cache.touch()
    assert run() == 1


def test_without_the_compiler_the_plain_code_trains(monkeypatch):
    rbm = BernoulliRBM(8, n_iter=1, balance=False, random_state=0)
    expected = features(rbm)
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    monkeypatch.delattr(tape.Tape, "record")
    np.testing.assert_allclose(features(rbm), expected, atol=1e-3)
