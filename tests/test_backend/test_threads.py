"""Threads and the compiler's cache change how long things take, and nothing else."""

import os
import shutil
import subprocess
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

import skboltz
from skboltz import BernoulliRBM, DBMTransformer
from skboltz._backend.compiled import tape, team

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


DRAW = """
import numpy as np
from skboltz._backend import compiled_backend
ops = compiled_backend()
out = ops.zeros(1, 3)
ops.draw(out, ops.copy(np.array([1, 0, 1])))
print(out)
"""


@pytest.mark.slow
def test_a_damaged_or_unwritable_cache_only_costs_time(tmp_path):
    package = Path(skboltz.__file__).parent
    shutil.copytree(
        package, tmp_path / "skboltz", ignore=shutil.ignore_patterns("__pycache__")
    )
    cache = tmp_path / "skboltz/_backend/compiled/__pycache__"
    # Folders under a file cannot be made, even by root.
    blocked = str(tmp_path / "skboltz/py.typed/cache")
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)

    def run():
        command, env = [sys.executable, "-B", "-c", DRAW], os.environ | homes
        return subprocess.check_output(
            command, cwd=tmp_path, env=env, text=True
        ).strip()

    assert run() == "[[1. 0. 1.]]"
    saved = list(cache.glob("*.nb?"))
    assert saved
    for path in saved:
        path.write_bytes(b"damaged")
    assert run() == "[[1. 0. 1.]]"
    assert b"damaged" not in map(Path.read_bytes, saved)
    shutil.rmtree(cache)
    cache.touch()
    assert run() == "[[1. 0. 1.]]"
