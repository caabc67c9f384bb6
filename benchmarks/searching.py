"""What the recipes of doc/tuning.md save in a search, on 4,000 rows of MNIST."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from common import load, run_sections
from sklearn.base import BaseEstimator
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, KFold
from sklearn.pipeline import Pipeline

from skboltz import BernoulliRBM, DBNTransformer

N_ROWS = 4000
FOLDS = KFold(2, shuffle=True, random_state=0)
# The automatic rate is 0.4 here, the batch has 40 rows, and there are 30 epochs.
GRID = {
    "rbm__n_components": [100, 200, 400],
    "rbm__learning_rate": [0.12, 0.4, 1.2],
    "rbm__l2_decay": [0, 0.001, 0.01],
}


def mnist(folder: Path) -> tuple[np.ndarray, ...]:
    data, scale = load(folder, "mnist"), np.float32(255)
    X, y = data["train"][:N_ROWS] / scale, data["train_labels"][:N_ROWS]
    BernoulliRBM(n_iter=2, balance=True).fit(X[:100]).transform(X)  # Load the kernels.
    return X, y, data["test"] / scale, data["test_labels"]


def cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def compare(folder: Path, last: BaseEstimator) -> None:
    X, y, *test = mnist(folder)
    rbm = BernoulliRBM(n_iter=25, batch_size=40, schedule="linear", random_state=0)
    pipeline = Pipeline([("rbm", rbm), ("last", last)])
    rounds = {"factor": 5, "min_resources": 1, "max_resources": rbm.n_iter}
    searches = {
        "grid": GridSearchCV(pipeline, GRID, cv=FOLDS),
        "halving": HalvingGridSearchCV(
            pipeline,
            GRID,
            resource="rbm__n_iter",
            cv=FOLDS,
            return_train_score=False,
            **rounds,
        ),
    }
    for name, search in searches.items():
        seconds = cpu_seconds(partial(search.fit, X, y))
        found = f"accuracy {search.score(*test):.4f}, {search.best_params_}"
        print(f"{name}: {seconds:.1f} s, {found}", flush=True)


def halving_ridge(folder: Path) -> None:
    """halving on n_iter against the full grid, before a RidgeClassifier"""
    compare(folder, RidgeClassifier())


def halving_logistic(folder: Path) -> None:
    """the same before a LogisticRegression"""
    compare(folder, LogisticRegression(max_iter=1000))


def memory(folder: Path) -> None:
    """five values of C, with and without a Pipeline's memory"""
    X, y, *_ = mnist(folder)
    rbm = BernoulliRBM(random_state=0)
    steps = [("rbm", rbm), ("last", LogisticRegression(max_iter=1000))]
    grid = {"last__C": [0.01, 0.1, 1, 10, 100]}
    with tempfile.TemporaryDirectory() as cache:
        for name, place in ("none", None), ("cached", cache):
            search = GridSearchCV(Pipeline(steps, memory=place), grid, cv=FOLDS)
            seconds = cpu_seconds(partial(search.fit, X, y))
            print(f"{name}: {seconds:.1f} s, best score {search.best_score_:.4f}")


def depth(folder: Path) -> None:
    """one to three layers of 256 units, each depth anew or by a warm start"""
    X, y, X_test, y_test = mnist(folder)
    for warm_start in False, True:
        dbn = DBNTransformer(warm_start=warm_start, random_state=0)
        seconds, scores = 0.0, []
        for n_layers in 1, 2, 3:
            dbn.set_params(hidden_layer_sizes=(256,) * n_layers)
            seconds += cpu_seconds(partial(dbn.fit, X))
            last = RidgeClassifier().fit(dbn.transform(X), y)
            scores.append(round(last.score(dbn.transform(X_test), y_test), 4))
        print(f"warm_start={warm_start}: {seconds:.1f} s, accuracies {scores}")


if __name__ == "__main__":
    run_sections(__doc__, [halving_ridge, halving_logistic, memory, depth])
