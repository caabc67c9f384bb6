"""The waits that users meet, with the kernels already compiled."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from common import load, run_sections, seconds
from scipy import sparse
from sklearn import neural_network
from sklearn.datasets import load_digits

import skboltz

ROOT = Path(__file__).parent.parent


def mnist(folder: Path) -> tuple[np.ndarray, ...]:
    data = load(folder, "mnist")
    X = np.vstack([data["train"], data["valid"]]) / np.float32(255)
    y = np.concatenate([data["train_labels"], data["valid_labels"]])
    return X, y, data["test"] / np.float32(255), data["test_labels"]


def fit_bayes(folder: Path, seed: int) -> tuple[float, str]:
    X, y, *test = mnist(folder)
    model = skboltz.GenerativeBayesClassifier(random_state=seed)
    with warnings.catch_warnings(record=True) as caught:
        taken = timeit.timeit(partial(model.fit, X, y), number=1)
        return taken, f"accuracy {model.score(*test):.4f}, {len(caught)} warnings"


def fit_deep(folder: Path, seed: int, name: str, data: str) -> tuple[float, str]:
    X = {
        "MNIST": lambda: mnist(folder)[0],
        "digits": lambda: load_digits().data / 16,
        "30 x 3": lambda: np.random.default_rng(seed).random((30, 3)),
    }[data]()
    model = getattr(skboltz, name)(random_state=seed)
    return timeit.timeit(partial(model.fit, X), number=1), ""


def anneal_published(folder: Path, seed: int) -> tuple[float, str]:
    weights = np.load(folder / "weights" / "mnist_cd25_500.npz")
    biases = weights["vbias"].ravel(), weights["hbias"].ravel()
    means = load(folder, "mnist_binarized")["train"].mean(axis=0)
    rbm = skboltz.BernoulliRBM.from_parameters(
        weights["W"].T, *biases, visible_mean=means
    )
    start, found = time.perf_counter(), rbm.log_partition(random_state=seed)
    note = f"{found.estimate:.2f} +- {found.stderr:.2f} in {found.n_steps} steps"
    return time.perf_counter() - start, note


def measure(folder: Path, n_seeds: int, job, *arguments: object) -> None:
    X = np.random.default_rng(0).random((200, 300)).round()
    with warnings.catch_warnings(action="ignore"):  # Load the kernels first.
        dbn = skboltz.DBNTransformer((128, 64), n_iter=1, batch_size=32).fit(X)
        dbn.rbms_[0].sample(n_steps=1)
        dbn.rbms_[0].free_energy(X.astype(np.float32))
        skboltz.DBMTransformer((8, 8), n_iter=1).fit(X)
    for seed in range(n_seeds):
        taken, note = job(folder, seed, *arguments)
        print(*arguments, f"{taken:.2f} s {note}", flush=True)


def bayes(folder: Path) -> None:
    """the default Bayes classifier on MNIST"""
    measure(folder, 1, fit_bayes)


def dbm(folder: Path) -> None:
    """the default DBMTransformer"""
    measure(folder, 3, fit_deep, "DBMTransformer", "digits")
    measure(folder, 1, fit_deep, "DBMTransformer", "MNIST")


def tiny(folder: Path) -> None:
    """the default deep transformers on 30 rows of 3 columns"""
    for name in "DBNTransformer", "DBMTransformer":
        measure(folder, 3, fit_deep, name, "30 x 3")


def wide(_: Path) -> None:
    """default fits of measurements with four common factors, in seconds by shape"""
    rng = np.random.default_rng(0)
    tables = {}
    for n_rows, n_columns in (2000, 20), (140, 60), (60, 500), (60, 5000):
        common = rng.normal(size=(n_rows, 4)) @ rng.normal(size=(4, n_columns))
        tables[f"{n_rows} x {n_columns}"] = common + rng.normal(size=common.shape)
    for name in "MixedRBM", "DBNTransformer", "DBMTransformer", "GaussianRBM":
        model = getattr(skboltz, name)(random_state=0)
        model.fit(tables["140 x 60"])  # Load the kernels first.
        times = {key: seconds(partial(model.fit, X)) for key, X in tables.items()}
        print(
            name, *(f"| {key}: {each:.1f}" for key, each in times.items()), flush=True
        )


def text(folder: Path) -> None:
    """the default ReplicatedSoftmaxRBM on 2,000 words of 20 Newsgroups"""
    X = sparse.load_npz(folder / "text/20news_2000/train.npz")
    skboltz.ReplicatedSoftmaxRBM(random_state=0).fit(X[:300])  # Load the kernels first.
    for seed in range(3):
        model = skboltz.ReplicatedSoftmaxRBM(random_state=seed)
        print(f"{seconds(partial(model.fit, X)):.2f} s", flush=True)


def log_z(folder: Path) -> None:
    """the default log_partition() of the CD25(500) weights, published as 451.28"""
    measure(folder, 2, anneal_published)


def one_row(folder: Path) -> None:
    """transform of one row by a 784 x 256 RBM, beside scikit-learn's"""
    for dtype in np.float32, np.float64:
        X = load(folder, "mnist")["train"][:500].astype(dtype) / 255
        kinds = skboltz.BernoulliRBM, neural_network.BernoulliRBM
        jobs = [partial(kind(n_iter=1).fit(X).transform, X[:1]) for kind in kinds]
        times = [[timeit.timeit(job, number=100) for job in jobs] for _ in range(50)]
        ours, theirs = 1e4 * np.median(times, axis=0)
        print(f"{X.dtype}: {ours:.0f} against {theirs:.0f} us, {theirs / ours:.2f}x")


_SERVE = """
import pickle, sys, time, sklearn.linear_model
start = time.perf_counter()
model, X = pickle.load(sys.stdin.buffer)
model.predict(X) if hasattr(model, "predict") else model.transform(X)
print(f"{time.perf_counter() - start:.2f} s; imports numba: {'numba' in sys.modules}")
"""


def serve(folder: Path) -> None:
    """loading a model and predicting five rows, in a new process with a cold cache"""
    X, y = load_digits(return_X_y=True)
    X, y = np.float32(X[:300] / 16), y[:300]
    for model in (
        skboltz.BernoulliRBM(n_iter=2),
        skboltz.MixedRBM(n_iter=2),
        skboltz.ConvolutionalRBM(n_iter=1),
        skboltz.ReplicatedSoftmaxRBM(n_iter=2),
        skboltz.RBMClassifier(n_iter=2),
        skboltz.DBMClassifier(skboltz.DBMTransformer(n_iter=2), n_iter=2),
        skboltz.GenerativeBayesClassifier(),
    ):
        saved = pickle.dumps((model.fit(X, y), X[:5]))
        with tempfile.TemporaryDirectory() as empty:
            env = os.environ | {"NUMBA_CACHE_DIR": empty}
            command = [sys.executable, "-c", _SERVE]
            printed = subprocess.check_output(command, input=saved, env=env)
        print(f"{type(model).__name__}: {printed.decode()}", end="", flush=True)


if __name__ == "__main__":
    run_sections(__doc__, [bayes, dbm, tiny, wide, text, log_z, one_row, serve])
