"""Test errors on MNIST with no augmentation, after training on all 60,000 rows.

The settings were chosen with the labels of 50,000 rows, on the other 10,000.
"""

import functools
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
from common import load, run_sections
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC

from skboltz import (
    BernoulliRBM,
    DBMClassifier,
    DBMTransformer,
    DBNClassifier,
    DBNTransformer,
    GenerativeBayesClassifier,
    RBMClassifier,
)

# Models with settings of their own are not balanced.
UNBALANCED = {"balance": False, "random_state": 0}
DBN = DBNTransformer((500, 500, 2000), n_iter=30, output="last", **UNBALANCED)
DBM = DBMTransformer(
    (1024, 1024),
    n_iter=60,
    n_joint_iter=2,
    sparsity_target=(0.08, 0.12),
    l2_decay=1e-4,
    output="last",
    **UNBALANCED,
)
TUNING = {"learning_rate": 0.003, "schedule": "linear", "random_state": 0}

# The baselines run at their defaults, whether or not they converge.
warnings.filterwarnings("ignore", message="Stochastic Optimizer")


@functools.cache
def mnist(folder: Path) -> tuple[np.ndarray, ...]:
    data = load(folder, "mnist")
    X = np.vstack([data["train"], data["valid"]]) / np.float32(255)
    y = np.concatenate([data["train_labels"], data["valid_labels"]]).astype(int)
    return X, y, data["test"] / np.float32(255), data["test_labels"]


def report(name: str, model, X, y, X_test, y_test) -> None:
    start = time.perf_counter()
    model.fit(X, y)
    seconds, error = time.perf_counter() - start, 1 - model.score(X_test, y_test)
    print(f"{name}: {error:.2%} ({seconds:.0f} s)", flush=True)


def timed_fit(model, X):
    start = time.perf_counter()
    return model.fit(X), time.perf_counter() - start


def pretrained(folder: Path, model) -> FrozenEstimator:
    """Train once for all sections. Delete the cache when the code changes."""
    fit = joblib.Memory(folder / "cache", verbose=0).cache(timed_fit)
    model, seconds = fit(clone(model), mnist(folder)[0])
    print(f"pretraining a {type(model).__name__}: {seconds:.0f} s", flush=True)
    return FrozenEstimator(model)


def features(folder: Path) -> None:
    """classifiers on 1,024 RBM features"""
    X, y, X_test, y_test = mnist(folder)
    rbm = pretrained(
        folder, BernoulliRBM(1024, n_iter=40, sparsity_target=0.06, **UNBALANCED)
    )
    data = rbm.transform(X), y, rbm.transform(X_test), y_test
    for model in LogisticRegression(max_iter=1000), LinearSVC(C=0.1), SVC(C=10):
        report(repr(model), model, *data)


def dbn(folder: Path) -> None:
    """784-500-500-2000, pretrained and from random weights"""
    model = DBNClassifier(n_iter=40, dropout=0.3, input_dropout=0.2, **TUNING)
    starts = {
        "pretrained": pretrained(folder, DBN),
        "random": clone(DBN).set_params(n_iter=0),
    }
    for name, start in starts.items():
        report(name, model.set_params(estimator=start), *mnist(folder))


def dbm(folder: Path) -> None:
    """784-1024-1024 with top-down input"""
    model = DBMClassifier(n_iter=100, dropout=0.5, input_dropout=0.35, **TUNING)
    model.set_params(estimator=pretrained(folder, DBM))
    report("pretrained", model, *mnist(folder))


def hybrid(folder: Path) -> None:
    """an RBMClassifier of 1,500 hidden units"""
    model = RBMClassifier(
        1500, generative_weight=0.002, algorithm="cd", n_iter=40, input_dropout=0.3
    )
    report(
        "hybrid", model.set_params(**TUNING | {"learning_rate": 0.006}), *mnist(folder)
    )


def bayes(folder: Path) -> None:
    """ten RBMs of 500 hidden units, and what calibration does for the same ten"""
    _, _, X_test, y_test = data = mnist(folder)
    rbm = BernoulliRBM(500, n_iter=60, l2_decay=2e-4, balance=False)
    model = GenerativeBayesClassifier(
        rbm, calibrate=True, validation_fraction=0.05, random_state=0
    )
    report("calibrated", model, *data)
    print(f"log loss {log_loss(y_test, model.predict_proba(X_test)):.3f}")
    # Without its corrections, and with the same short annealing.
    model.temperatures_[:], model.offsets_[:] = 1, 0
    error = 1 - model.score(X_test, y_test)
    loss = log_loss(y_test, model.predict_proba(X_test))
    print(f"plain Bayes' rule: {error:.2%}, log loss {loss:.3f}")


def few_labels(folder: Path) -> None:
    """100 and 1,000 labels, as many for each class; three draws and their mean"""
    X, y, X_test, y_test = mnist(folder)
    stack = DBNTransformer(
        (1024, 512, 512, 256), n_iter=20, output="last", **UNBALANCED
    )
    stack.set_params(sparsity_target=(0.05, 0.1, 0.1, 0.1), l2_decay=2e-4)
    frozen = pretrained(folder, stack)
    pixels, top = (X, X_test), (frozen.transform(X), frozen.transform(X_test))
    tuning = TUNING | {"learning_rate": 0.002, "dropout": 0.3, "input_dropout": 0.2}
    for n_labels, n_hidden in (100, 16), (1000, 50):
        runs = {
            "DBNClassifier": (DBNClassifier(frozen, n_iter=60, **tuning), pixels),
            "from random weights": (
                DBNClassifier(clone(stack).set_params(n_iter=0), n_iter=60, **tuning),
                pixels,
            ),
            "EM on the top layer": (
                GenerativeBayesClassifier(
                    BernoulliRBM(n_hidden, n_iter=2, balance=False), random_state=0
                ),
                top,
            ),
        }
        for name, (model, (train, test)) in runs.items():
            model.set_params(unlabeled=-1)
            errors = [
                1 - model.fit(train, with_few(y, n_labels, draw)).score(test, y_test)
                for draw in (1, 2, 3)
            ]
            listed = ", ".join(f"{each:.2%}" for each in errors)
            print(f"{n_labels}, {name}: {np.mean(errors):.2%} ({listed})", flush=True)


def scarce(folder: Path) -> None:
    """the default DBNClassifier, with 200 labels at random among 20,000 rows"""
    X, y, X_test, y_test = mnist(folder)
    for seed in range(3):
        marked = np.full(20_000, -1)
        known = np.random.default_rng(seed).choice(len(marked), 200, replace=False)
        marked[known] = y[known]
        model = DBNClassifier(unlabeled=-1, random_state=seed)
        report(f"seed {seed}", model, X[: len(marked)], marked, X_test, y_test)


def with_few(y: np.ndarray, n_labels: int, seed: int) -> np.ndarray:
    rng, marked = np.random.default_rng(seed), np.full(len(y), -1)
    for label in range(10):
        marked[rng.choice(np.flatnonzero(y == label), n_labels // 10, False)] = label
    return marked


def up_down(folder: Path) -> None:
    """a 784-256-256 DBN's bound on 2,000 binarised test rows, by AIS and RAISE"""
    data = load(folder, "mnist_binarized")
    for fine_tune, n_iter in (None, 20), (None, (20, 40)), ("up-down", 20):
        model = DBNTransformer(
            (256, 256), n_iter=n_iter, fine_tune=fine_tune, **UNBALANCED
        )
        found = model.fit(data["train"]).rbms_[-1].log_partition(n_steps=8000)
        bound = model.log_likelihood(
            data["test"][:2000], log_partition=found.estimate
        ).mean()
        worse = bound + found.estimate - found.pessimistic
        print(f"{fine_tune=}, {n_iter=}: {bound:.2f}, {worse:.2f}", flush=True)


def defaults(folder: Path) -> None:
    """accuracy at the defaults: digits in three folds, and 10,000 MNIST rows"""
    X, y, X_test, y_test = mnist(folder)
    digits, labels = load_digits(return_X_y=True)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    for kind in MLPClassifier, RBMClassifier, DBNClassifier, DBMClassifier:
        small = cross_val_score(kind(random_state=0), digits / 16, labels, cv=folds)
        large = kind(random_state=0).fit(X[:10_000], y[:10_000]).score(X_test, y_test)
        print(f"{kind.__name__}: {small.mean():.3f}, {large:.3f}", flush=True)


if __name__ == "__main__":
    run_sections(
        __doc__,
        [features, dbn, dbm, hybrid, bayes, few_labels, scarce, up_down, defaults],
    )
