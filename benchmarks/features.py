"""Accuracy of default classifiers on each model's default features."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import load, run_sections
from sets import table_names
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import BernoulliRBM as TheirRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.parallel import Parallel, delayed
from tables import LEFT_OUT, by_hand, inputs, read

from skboltz import (
    BernoulliRBM,
    DBMTransformer,
    DBNTransformer,
    GenerativeBayesClassifier,
)

MODELS = {
    "raw": None,
    "scikit-learn": TheirRBM,
    "RBM": BernoulliRBM,
    "DBN": DBNTransformer,
    "DBM": DBMTransformer,
    "Bayes": GenerativeBayesClassifier,
}
Part = tuple[np.ndarray, np.ndarray]

# The default classifier stops at 100 iterations, and that is what is measured.
warnings.filterwarnings("ignore", message="lbfgs failed to converge")


def evaluate(kind: type | None, train: Part, test: Part) -> tuple[float, float]:
    """Return the accuracy, and the seconds that the model's own fit took."""
    start = time.perf_counter()
    model = make_pipeline("passthrough") if kind is None else kind(random_state=0)
    model.fit(*train)
    seconds = time.perf_counter() - start
    if kind is GenerativeBayesClassifier:
        return model.score(*test), seconds
    classifier = LogisticRegression().fit(model.transform(train[0]), train[1])
    return classifier.score(model.transform(test[0]), test[1]), seconds


def compare(name: str, splits: list[tuple[Part, Part]]) -> None:
    X = splits[0][0][0]
    print(f"{name} ({len(X)} x {X.shape[1]}, mean {X.mean():.3f}):", end="")
    for label, kind in MODELS.items():
        accuracy, seconds = np.mean(
            [evaluate(kind, *split) for split in splits], axis=0
        )
        print(f"  {label} {accuracy:.4f} ({seconds:.0f} s)", end="", flush=True)
    print()


def folds(X: np.ndarray, y: np.ndarray) -> list[tuple[Part, Part]]:
    splitter = StratifiedKFold(3, shuffle=True, random_state=0)
    return [((X[a], y[a]), (X[b], y[b])) for a, b in splitter.split(X, y)]


def digits(folder: Path) -> None:
    """digits / 16, three shuffled folds"""
    X, y = load_digits(return_X_y=True)
    compare("digits", folds(X / 16, y))


def tables(folder: Path) -> None:
    """real-valued tables scaled to [0, 1], three shuffled folds"""
    for name, loader in ("wine", load_wine), ("breast cancer", load_breast_cancer):
        splits = []
        for (X, y), (X_test, y_test) in folds(*loader(return_X_y=True)):
            scale = MinMaxScaler().fit(X).transform
            splits.append(((scale(X), y), (scale(X_test), y_test)))
        compare(name, splits)


def images(folder: Path, name: str) -> None:
    data = load(folder, name)
    X = np.vstack([data["train"], data["valid"]]) / np.float32(255)
    y = np.concatenate([data["train_labels"], data["valid_labels"]])
    compare(name, [((X, y), (data["test"] / np.float32(255), data["test_labels"]))])


def mnist(folder: Path) -> None:
    """60,000 training rows, 10,000 test rows"""
    images(folder, "mnist")


def fashion(folder: Path) -> None:
    """Fashion-MNIST, split as MNIST is"""
    images(folder, "fashion_mnist")


def binary_sets(folder: Path) -> Iterator[tuple[str, Part, Part]]:
    """The label is made of a set's three most balanced columns."""
    for name in "plants", "baudio", "dna", "msweb", "book", "cwebkb", "ad":
        data = load(folder, f"density/{name}")
        hidden = np.argsort(abs(data["train"].mean(axis=0) - 0.5), kind="stable")[:3]
        train, test = (
            (np.delete(X, hidden, axis=1).astype(np.float32), X[:, hidden] @ [1, 2, 4])
            for X in (data["train"], data["test"])
        )
        yield name, train, test


def accuracies(train: Part, test: Part, svms: bool = True) -> dict[str, float]:
    """Score default classifiers. BLAS computes the RBF kernel, for speed."""
    found = {"logistic": LogisticRegression().fit(*train).score(*test)}
    if svms:
        found["linear svc"] = LinearSVC().fit(*train).score(*test)
        gamma = 1 / (train[0].shape[1] * train[0].var())
        own, new = (rbf_kernel(X, train[0], gamma) for X, _ in (train, test))
        found["rbf svc"] = (
            SVC(kernel="precomputed").fit(own, train[1]).score(new, test[1])
        )
    return found


def on_features(
    model: object, train: Part, test: Part, svms: bool = True
) -> dict[str, float]:
    model.fit(train[0])
    return accuracies(*((model.transform(X), y) for X, y in (train, test)), svms)


def show(found: dict[str, dict[str, dict[str, float]]]) -> None:
    figures = pd.DataFrame(
        {name: pd.DataFrame(x).unstack() for name, x in found.items()}
    ).T.dropna(axis=1)
    gains = figures.sub(figures["input"], level=1)
    figures.loc["mean"], figures.loc["worst gain"] = figures.mean(), gains.min()
    print(figures.round(3).to_string(), flush=True)


def raw_tables(folder: Path) -> None:
    """the first fold of tables.py, as frames and as one-hot, standardised arrays"""

    def on_table(name: str) -> dict[str, dict[str, float]]:
        table = read(folder, name)
        rows = next(StratifiedKFold(3).split(table, table.target))
        frames = [(inputs(table.iloc[each]), table.target.iloc[each]) for each in rows]
        coder = by_hand().fit(frames[0][0])
        arrays = [(coder.transform(X), y) for X, y in frames]
        with warnings.catch_warnings(action="ignore"):
            found = {"input": accuracies(*arrays)}
            found["untrained"] = on_features(
                DBNTransformer(n_iter=0, random_state=0), *frames, False
            )
            for label in "DBN", "DBM":
                model = MODELS[label](random_state=0)
                found[label] = on_features(model, *frames)
                found[f"{label} array"] = on_features(model, *arrays, False)
        return found

    names = sorted(set(table_names(folder)) - LEFT_OUT)
    show(dict(zip(names, Parallel(-1)(map(delayed(on_table), names)), strict=True)))


def binary(folder: Path) -> None:
    """unlabelled binary sets, with at most 4,000 rows on each side"""

    def on_set(name: str, *parts: Part) -> tuple[str, dict[str, dict[str, float]]]:
        parts = tuple((X[:4000], y[:4000]) for X, y in parts)
        with warnings.catch_warnings(action="ignore"):
            found = {"input": accuracies(*parts)}
            for label in "RBM", "DBN", "DBM":
                model = MODELS[label](random_state=0)
                found[label] = on_features(model, *parts, label != "RBM")
        return name, found

    show(dict(Parallel(-1)(delayed(on_set)(*each) for each in binary_sets(folder))))


if __name__ == "__main__":
    run_sections(__doc__, [digits, tables, mnist, fashion, raw_tables, binary])
