"""Likelihoods on binarised MNIST, in nats a row. The settings come from ``valid``."""

import time
from pathlib import Path

import numpy as np
from common import load, run_sections
from sklearn.base import BaseEstimator

from skboltz import BernoulliRBM, DBMTransformer, DBNTransformer

OPTIONS = {
    "batch_size": 100,
    "n_gibbs_steps": 10,
    "schedule": "linear",
    "l1_decay": 4e-5,
    "l2_decay": 5e-5,
    "balance": False,
    "random_state": 0,
}
N_ITER, RATE = 80, 0.25


def published(folder: Path) -> None:
    """default log Z of the CD25(500) weights, published as 451.28; five seeds"""
    path = folder / "weights" / "mnist_cd25_500.npz"
    if not path.exists():
        print(f"Skipped: it needs {path}, with arrays W, vbias and hbias.")
        return
    weights, train = np.load(path), load(folder, "mnist_binarized")["train"]
    biases = weights["vbias"].ravel(), weights["hbias"].ravel()
    rbm = BernoulliRBM.from_parameters(
        weights["W"].T, *biases, visible_mean=train.mean(0)
    )
    for seed in range(5):
        start, found = time.perf_counter(), rbm.log_partition(random_state=seed)
        print(
            f"{found.estimate:.2f} +- {found.stderr:.2f}, "
            f"RAISE {found.pessimistic:.2f}; {found.n_steps} steps, "
            f"{time.perf_counter() - start:.0f} s",
            flush=True,
        )


def fit_and_score(folder: Path, model: BaseEstimator) -> None:
    data, start = load(folder, "mnist_binarized"), time.perf_counter()
    model.fit(np.vstack([data["train"], data["valid"]]).astype(np.float32))
    print(f"fit: {(time.perf_counter() - start) / 60:.1f} min", flush=True)
    test = rows = data["test"].astype(np.float32)
    *lower, top = getattr(model, "rbms_", [model])
    for layer in lower:
        print(f"first RBM: {layer.log_likelihood(test).mean():.2f}")
        rows = layer.transform(rows)
    found = top.log_partition(X=rows)
    numerator = model.log_likelihood(test, log_partition=0).mean(dtype=float)
    print(
        f"test: {numerator - found.estimate:.2f} +- {found.stderr:.2f} by AIS, "
        f"{numerator - found.pessimistic:.2f} by RAISE; {found.n_steps} steps",
        flush=True,
    )


def rbm(folder: Path) -> None:
    """784-500"""
    fit_and_score(
        folder, BernoulliRBM(500, n_iter=N_ITER, learning_rate=RATE, **OPTIONS)
    )


def dbn(folder: Path) -> None:
    """784-500-1000, a bound"""
    layers = {"n_iter": (N_ITER, 10), "learning_rate": (RATE, 0.03)}
    fit_and_score(folder, DBNTransformer((500, 1000), init="rbm", **layers, **OPTIONS))


def dbm(folder: Path) -> None:
    """784-500-1000, a bound"""
    model = DBMTransformer(
        (500, 1000),
        init="rbm",
        n_iter=N_ITER,
        learning_rate=RATE,
        n_joint_iter=10,
        joint_learning_rate=0.02,
        n_mean_field_steps=3,
        **OPTIONS,
    )
    fit_and_score(folder, model)


if __name__ == "__main__":
    run_sections(__doc__, [published, rbm, dbn, dbm])
