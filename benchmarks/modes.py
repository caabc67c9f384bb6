"""Default densities on data with modes: samples, likelihoods and the Bayes classifier.

Besides the usual files, the folder needs ``tables/*.csv.gz`` with a ``target`` column,
``tables/categorical.json``, and ``genomes_805snp.npz``.
"""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import load, run_sections
from sets import clusters, one_hot_table, table_names
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline

from skboltz import (
    BernoulliRBM,
    DBMTransformer,
    DBNTransformer,
    GenerativeBayesClassifier,
)

N_ROWS, N_DEEP_ROWS, N_HELD_OUT, N_SAMPLES = 10_000, 2000, 1000, 1000
# A set of at most so many rows is small, and gets five seeds.
SMALL, N_SEEDS = 1500, 5


def binary_sets(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each set's name, training rows and held-out rows."""
    for n_columns, noise in (30, 0.0), (200, 0.05):
        X = clusters(3000, n_columns, noise, seed=1)
        yield f"clusters of {n_columns}", X[N_HELD_OUT:], X[:N_HELD_OUT]
    for name in table_names(folder):
        X = one_hot_table(folder, name, N_ROWS)[0]
        n_held_out = min(len(X) // 4, N_HELD_OUT)
        yield name, X[n_held_out:], X[:n_held_out]
    for path in sorted(folder.glob("density/*.npz")):
        data = load(folder, f"density/{path.stem}")
        rng = np.random.default_rng(0)
        train, test = (np.float32(rng.permutation(data[s])) for s in ("train", "test"))
        yield path.stem, train[:N_ROWS], test[:N_HELD_OUT]


def independent(train: np.ndarray, test: np.ndarray) -> float:
    rates = (train.sum(axis=0, dtype=float) + 0.5) / (len(train) + 1)
    return np.mean(test @ np.log(rates) + (1 - test) @ np.log1p(-rates))


def judge(name: str, model: object, train: np.ndarray, test: np.ndarray) -> None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = time.perf_counter()
        model.fit(train)
        seconds = time.perf_counter() - start
        error = abs(model.sample(N_SAMPLES).mean(axis=0) - train.mean(axis=0)).max()
        log_z = None
        if not isinstance(model, BernoulliRBM):  # A short annealing, for a bound.
            log_z = model.log_partition(n_steps=1000).estimate
        score = model.log_likelihood(test, log_partition=log_z).mean()
    notes = sorted({str(each.message)[:70] for each in caught})
    print(
        f"| {name} | {model.random_state} | {error:.3f} | {score:.2f} | "
        f"{independent(train, test):.2f} | {seconds:.0f} s | {' '.join(notes)}",
        flush=True,
    )


def rbm(folder: Path) -> None:
    """set, seed, largest error in a column's mean, held-out likelihood, independent"""
    for name, train, test in binary_sets(folder):
        for seed in range(N_SEEDS if len(train) <= SMALL else 1):
            judge(name, BernoulliRBM(random_state=seed), train, test)


def dbn(folder: Path) -> None:
    """as rbm, on 2,000 rows, with the lower bound"""
    for name, train, test in binary_sets(folder):
        judge(name, DBNTransformer(random_state=0), train[:N_DEEP_ROWS], test)


def dbm(folder: Path) -> None:
    """as dbn"""
    for name, train, test in binary_sets(folder):
        judge(name, DBMTransformer(random_state=0), train[:N_DEEP_ROWS], test)


def shares(_: Path) -> None:
    """columns, seed, largest error in a cluster's share of the samples"""
    for n_columns in 30, 200, 500:
        X = clusters(2000, n_columns, 0.02, seed=1)
        place = KMeans(5, n_init=10, random_state=0).fit(X).predict
        for seed in range(2):
            drawn = BernoulliRBM(random_state=seed).fit(X).sample(N_SAMPLES)
            own, wanted = (
                np.bincount(place(x), minlength=5) / len(x) for x in (drawn, X)
            )
            print(
                f"| {n_columns} | {seed} | {abs(own - wanted).max():.3f} |", flush=True
            )


def genomes(folder: Path) -> None:
    """shares of three k-means clusters on two principal components"""
    X = np.float32(np.load(folder / "genomes_805snp.npz")["X"])
    place = make_pipeline(PCA(2, random_state=0), KMeans(3, n_init=10, random_state=0))
    print("data", np.bincount(place.fit_predict(X)) / len(X))
    for kind in BernoulliRBM, DBNTransformer, DBMTransformer:
        drawn = kind(random_state=0).fit(X).sample(N_SAMPLES)
        shares = np.bincount(place.predict(drawn), minlength=3) / N_SAMPLES
        print(kind.__name__, shares, flush=True)


def scores(model: object, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Average the accuracy and the ROC AUC (one class against the rest) of 3 folds."""
    found = []
    for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
        scores = model.fit(X[train], y[train]).predict_proba(X[test])
        areas = [roc_auc_score(y[test] == c, each) for c, each in enumerate(scores.T)]
        found.append([np.mean(scores.argmax(axis=1) == y[test]), np.mean(areas)])
    return np.mean(found, axis=0)


def bayes(folder: Path) -> None:
    """accuracy and ROC AUC on one-hot tables: ours, then BernoulliNB's"""
    table = []
    for name in table_names(folder):
        X, y = one_hot_table(folder, name, N_ROWS)
        seeds = range(N_SEEDS if len(X) <= SMALL else 1)
        ours = [scores(GenerativeBayesClassifier(random_state=s), X, y) for s in seeds]
        table.append([*np.mean(ours, axis=0), *scores(BernoulliNB(), X, y)])
        print(f"| {name} |", *(f"{each:.3f} |" for each in table[-1]), flush=True)
    print("| mean |", *(f"{each:.3f} |" for each in np.mean(table, axis=0)))


if __name__ == "__main__":
    run_sections(__doc__, [rbm, dbn, dbm, shares, genomes, bayes])
