"""Classifiers and the regressor on raw tables, beside boosting and linear models.

Supply the tables of ``tables.py``, and ``regression/NAME.csv.gz`` with the number to
predict in ``target``. A table gives at most 4,500 shuffled rows, of which the last
third is for testing. The models run one at a time, on all cores and at their defaults.
But CatBoost is very slow with many classes, so with six or more it gets 300 iterations
instead of 1,000.
"""

import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from common import run_sections
from sets import table_names
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tables import by_hand, read

from skboltz import (
    DBMClassifier,
    DBNClassifier,
    DBNRegressor,
    DBNTransformer,
    GenerativeBayesClassifier,
    RBMClassifier,
)

N_ROWS, N_LABELS, MANY_CLASSES = 4500, 100, 6
Frame = pd.DataFrame
# The training rows and their targets, then the same for testing.
Split = tuple[Frame, np.ndarray, Frame, np.ndarray]
Figures = dict[str, float]


def split(X: Frame, y: np.ndarray) -> Split:
    cut = 2 * len(y) // 3
    return X[:cut], y[:cut], X[cut:], y[cut:]


def labelled_tables(folder: Path) -> dict[str, Split]:
    """`anneal` is left out, as in ``tables.py``."""
    tables = {x: read(folder, x, N_ROWS) for x in table_names(folder) if x != "anneal"}
    return {
        name: split(table.drop(columns="target"), table.target.cat.codes.to_numpy(int))
        for name, table in tables.items()
    }


def regression_tables(folder: Path) -> dict[str, Split]:
    found = {}
    for path in sorted(folder.glob("regression/*.csv.gz")):
        X = pd.read_csv(path).sample(frac=1, random_state=0)[:N_ROWS]
        y, words = X.pop("target"), X.select_dtypes(exclude="number").columns
        X = X.astype(dict.fromkeys(words, "category"))
        found[path.name.split(".")[0]] = split(X, y.to_numpy(float))
    return found


def catboost(kind: type, X: Frame, **options: object) -> object:
    """It takes categories as text, and none that is missing."""
    words = list(X.select_dtypes("category"))

    def as_text(X: Frame) -> Frame:
        return X.assign(**{name: X[name].astype(object).map(str) for name in words})

    model = kind(cat_features=words, verbose=0, allow_writing_files=False, **options)
    return make_pipeline(FunctionTransformer(as_text), model)


def unpretrained(kind: type, size: int) -> object:
    """The default network for tables, from random weights."""
    return kind(DBNTransformer((size, size), n_iter=0), random_state=0)


def measure(model: object, data: Split) -> Figures:
    X, y, X_test, y_test = data
    time.sleep(0.3)  # Let the last model's threads go to sleep.
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    if y.dtype.kind == "f":
        return {"R2": r2_score(y_test, model.predict(X_test)), "seconds": seconds}
    # A class that no training row has gets the same small chance from every model.
    proba = np.full((len(y_test), max(y.max(), y_test.max()) + 1), 1e-9)
    proba[:, model.classes_] = model.predict_proba(X_test)
    return {
        "accuracy": np.mean(proba.argmax(axis=1) == y_test),
        "log loss": log_loss(y_test, proba, labels=range(proba.shape[1])),
        "seconds": seconds,
    }


def report(
    tables: dict[str, Split], compare: Callable[[Split], dict[str, Figures]]
) -> None:
    with warnings.catch_warnings(action="ignore"):
        X, y, *test = next(iter(tables.values()))
        compare((X[:300], y[:300], *test))  # Compile the kernels.
        show({name: compare(data) for name, data in tables.items()})


def show(found: dict[str, dict[str, Figures]]) -> None:
    figures = pd.concat({name: Frame(each) for name, each in found.items()})
    for name, table in figures.groupby(level=1):
        table = table.droplevel(1)
        if name == "seconds" and "CatBoost" in table:
            shares = table.div(table["CatBoost"], axis=0).median()
            table.loc["median"], table.loc["of CatBoost's"] = table.median(), shares
        else:
            table.loc["mean"] = table.mean()
        print(f"\n{name}\n{table.round(4).to_string()}", flush=True)


def compare_classifiers(data: Split) -> dict[str, Figures]:
    X, y = data[:2]
    shorter = {"iterations": 300} if len(set(y)) >= MANY_CLASSES else {}
    models = {
        "DBN": DBNClassifier(random_state=0),
        "unpretrained": unpretrained(DBNClassifier, 128),
        "DBM": DBMClassifier(random_state=0),
        "RBM": RBMClassifier(random_state=0),
        "CatBoost": catboost(CatBoostClassifier, X, **shorter),
        "histogram": HistGradientBoostingClassifier(random_state=0),
        "logistic": make_pipeline(by_hand(), LogisticRegression()),
        "shares": DummyClassifier(),
    }
    return {name: measure(model, data) for name, model in models.items()}


def compare_regressors(data: Split) -> dict[str, Figures]:
    models = {
        "DBN": DBNRegressor(random_state=0),
        "unpretrained": unpretrained(DBNRegressor, 64),
        "CatBoost": catboost(CatBoostRegressor, data[0]),
        "histogram": HistGradientBoostingRegressor(random_state=0),
        "linear": make_pipeline(by_hand(), LinearRegression()),
    }
    return {name: measure(model, data) for name, model in models.items()}


def compare_with_few_labels(data: Split) -> dict[str, Figures]:
    X, y, *test = data
    few = X[:N_LABELS], y[:N_LABELS], *test
    marked = X, np.where(np.arange(len(y)) < N_LABELS, y, -1), *test
    found = {"logistic": measure(make_pipeline(by_hand(), LogisticRegression()), few)}
    for name, kind in ("DBN", DBNClassifier), ("Bayes", GenerativeBayesClassifier):
        model = kind(unlabeled=-1, random_state=0)
        found[f"{name} alone"], found[name] = (
            measure(model, few),
            measure(model, marked),
        )
    return found


def classes(folder: Path) -> None:
    """accuracy, log loss and the seconds of a fit"""
    report(labelled_tables(folder), compare_classifiers)


def numbers(folder: Path) -> None:
    """R squared and the seconds of a fit"""
    report(regression_tables(folder), compare_regressors)


def few_labels(folder: Path) -> None:
    """100 labels, alone and with all other training rows unlabelled"""
    report(labelled_tables(folder), compare_with_few_labels)


if __name__ == "__main__":
    run_sections(__doc__, [classes, numbers, few_labels])
