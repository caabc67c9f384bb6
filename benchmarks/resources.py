"""Memory, start-up time, and behaviour on a busy machine."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from common import race, run_sections, seconds
from scipy import sparse
from sklearn import neural_network
from sklearn.model_selection import GridSearchCV
from speed import thresholded
from threadpoolctl import threadpool_limits

from skboltz import (
    BernoulliRBM,
    BoltzmannMachine,
    DBMTransformer,
    DBNTransformer,
    GaussianRBM,
    GenerativeBayesClassifier,
    RBMImputer,
)


def peak_megabytes(job: Callable[[], object]) -> float:
    """Measure the most that a job allocates at once, less an array that it returns."""
    tracemalloc.start()
    result = job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - getattr(result, "nbytes", 0)) / 1e6


def csr(folder: Path) -> None:
    """one epoch on 20,000 columns at 0.2% density; 256 hidden units, batch 100"""
    import resource

    X = sparse.random_array((50_000, 20_000), density=0.002, format="csr", rng=0)
    X = (X > 0).astype(np.float32)
    options = {"batch_size": 100, "n_iter": 1, "learning_rate": 0.05, "random_state": 0}
    ours = BernoulliRBM(**options).fit(X[:100])
    jobs = {"tenth": partial(ours.fit, X[:5000]), "all": partial(ours.fit, X)}
    tenth, whole = race(jobs, 2).values()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3  # As on Linux.
    print(f"5,000 rows: {tenth:.2f} s; 50,000: {whole:.2f} s; peak {peak:.0f} MB")
    theirs = neural_network.BernoulliRBM(**options)
    print(f"fit: scikit-learn {seconds(partial(theirs.fit, X)) / whole:.1f}x")


def csr_transform(folder: Path) -> None:
    """transform of the same matrix, by models that were fitted in its precision"""
    X = sparse.random_array((50_000, 20_000), density=0.002, format="csr", rng=0)
    for dtype in np.float32, np.float64:
        rows = (X > 0).astype(dtype)
        jobs = {
            kind.__module__: partial(kind(n_iter=1).fit(rows[:100]).transform, rows)
            for kind in (BernoulliRBM, neural_network.BernoulliRBM)
        }
        ours, theirs = race(jobs, 5).values()
        print(f"{rows.dtype}: {ours:.2f} s; scikit-learn {theirs / ours:.1f}x")


def memory(folder: Path) -> None:
    """peak MB beyond X and the result, for 25,600 and then 102,400 uint8 rows"""
    rows = thresholded(folder).astype(np.uint8)
    for model, methods in [
        (BernoulliRBM(n_iter=1), ["transform", "score_samples", "free_energy"]),
        (GaussianRBM(12, n_iter=1), ["transform", "score_samples"]),
        (BoltzmannMachine(4, n_iter=1), ["transform"]),
        (DBNTransformer((64, 10), n_iter=1), ["transform", "score_samples"]),
        (DBMTransformer((10, 64), n_iter=1), ["transform", "score_samples"]),
        (RBMImputer(BernoulliRBM(12, n_iter=1)), ["transform"]),
        (
            GenerativeBayesClassifier(BernoulliRBM(12, n_iter=1)),
            ["predict", "score_samples"],
        ),
    ]:
        model.fit(rows[:200], np.arange(200) % 10)
        peaks: dict[str, list[str]] = {name: [] for name in ["fit", *methods]}
        for copies in 2, 8:
            X = np.tile(rows, (copies, 1))
            for name, found in peaks.items():
                arguments = (X, np.arange(len(X)) % 10) if name == "fit" else (X,)
                found.append(
                    f"{peak_megabytes(partial(getattr(model, name), *arguments)):.1f}"
                )
        report = ", ".join(
            f"{name} {' -> '.join(found)}" for name, found in peaks.items()
        )
        print(f"{type(model).__name__}: {report}", flush=True)


_FIRST_FIT = """
import time, numpy as np, sklearn.neural_network
X = np.random.default_rng(0).random((200, 64)).round()
start = time.perf_counter()
import skboltz
imported = time.perf_counter()
skboltz.BernoulliRBM(16, n_iter=1).fit(X)
fitted = time.perf_counter()
print(f"import {imported - start:.3f} s, first fit {fitted - imported:.2f} s")
"""


def startup(folder: Path) -> None:
    """a new process that has imported scikit-learn"""
    with tempfile.TemporaryDirectory() as cache:
        for label in "cold", "warm", "warm":
            command = [sys.executable, "-c", _FIRST_FIT]
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            print(
                f"{label} cache:",
                subprocess.check_output(command, env=env, text=True),
                end="",
            )


def on_one_thread(job: Callable[[], object]) -> None:
    with threadpool_limits(1):
        job()


def busy(folder: Path) -> None:
    """default threads against one thread, while other processes spin"""
    X = thresholded(folder)
    for n_spinning in 0, 1, joblib.cpu_count(), 2 * joblib.cpu_count():
        command = [sys.executable, "-c", "while True: pass"]
        spinning = [subprocess.Popen(command) for _ in range(n_spinning)]
        try:
            for batch_size in 10, 100:
                job = partial(
                    BernoulliRBM(batch_size=batch_size, n_iter=5, balance=False).fit, X
                )
                default, single = race(
                    {"default": job, "one": partial(on_one_thread, job)}
                ).values()
                print(
                    f"{n_spinning} spinning, batch {batch_size}: {default:.2f} s, "
                    f"{default / single:.2f} of one thread's time",
                    flush=True,
                )
        finally:
            for process in spinning:
                process.kill()
                process.wait()


def search(folder: Path) -> None:
    """GridSearchCV(n_jobs=-1) against n_jobs=1; eight fits"""
    X, grid = thresholded(folder), {"batch_size": [10, 20, 50, 100]}

    def run(backend: str, n_jobs: int) -> None:
        with joblib.parallel_config(backend):
            GridSearchCV(
                BernoulliRBM(n_iter=10, balance=False),
                grid,
                cv=2,
                n_jobs=n_jobs,
                refit=False,
            ).fit(X)

    jobs = {
        name: partial(run, name, -1)
        for name in ("loky", "threading", "multiprocessing")
    }
    times = race({"serial": partial(run, "sequential", 1), **jobs}, 2)
    serial = times.pop("serial")
    print(
        f"{serial:.1f} s;",
        ", ".join(f"{name} {each / serial:.2f}" for name, each in times.items()),
    )


def interrupt(folder: Path) -> None:
    """seconds from Ctrl-C to KeyboardInterrupt"""
    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    X = thresholded(folder)
    for model in (
        BernoulliRBM(4096, n_iter=10**6),
        DBMTransformer(n_iter=1, n_joint_iter=10**6),
    ):
        due = time.perf_counter() + 3
        threading.Timer(3, signal.raise_signal, [signal.SIGINT]).start()
        try:
            model.fit(X)
        except KeyboardInterrupt:
            print(f"{type(model).__name__}: {time.perf_counter() - due:.2f}")


if __name__ == "__main__":
    run_sections(
        __doc__, [csr, csr_transform, memory, startup, busy, search, interrupt]
    )
