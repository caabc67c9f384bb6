"""Raw tables: features, the Bayes classifier and filled missing values.

Supply ``tables/NAME.csv.gz``, with the label in ``target``, and
``tables/categorical.json``, which lists each table's categorical columns. Every model
is at its defaults. A table gives at most 6,000 shuffled rows, in three folds.
"""

import json
import tracemalloc
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from common import run_sections, seconds
from sets import table_names
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.parallel import Parallel, delayed

from skboltz import (
    GenerativeBayesClassifier,
    MixedRBM,
    RBMImputer,
)

N_ROWS, MISSING_SHARE, LEFT_OUT = 6000, 0.2, {"anneal", "letter"}
FOR_PEERS = "car", "cmc", "credit_g", "phoneme", "segment", "vehicle"
Figures = dict[str, float]
Frame = pd.DataFrame


def read(folder: Path, name: str, n_rows: int = N_ROWS) -> Frame:
    table = pd.read_csv(folder / f"tables/{name}.csv.gz", low_memory=False)
    listed = json.loads((folder / "tables/categorical.json").read_text())[name]
    table = table.astype(dict.fromkeys([*listed, "target"], "category"))
    return table.sample(frac=1, random_state=0)[:n_rows].reset_index(drop=True)


def report(
    folder: Path,
    measure: Callable[[Frame, Frame], Figures],
    n_folds: int = 3,
    names: tuple[str, ...] = (),
) -> None:
    """Print each table's mean over the first folds, and the mean of the tables."""

    def on_table(name: str) -> pd.Series:
        table = read(folder, name)
        folds = list(StratifiedKFold(3).split(table, table.target))[:n_folds]
        with warnings.catch_warnings(action="ignore"):
            found = [measure(table.iloc[a], table.iloc[b]) for a, b in folds]
        return Frame(found).mean().rename(name)

    chosen = names or sorted(set(table_names(folder)) - LEFT_OUT)
    figures = Frame(Parallel(-1)(delayed(on_table)(name) for name in chosen))
    figures.loc["mean"] = figures.mean()
    print(figures.round(4).to_string(), flush=True)


def by_hand(numbers: object = None) -> object:
    """One-hot categories, and scaled numbers whose missing values hold the mean."""
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (one_hot, make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(), numbers or StandardScaler()),
    )


def inputs(table: Frame) -> Frame:
    return table.drop(columns="target")


def accuracy(model: object, train: Frame, test: Frame) -> float:
    return model.fit(inputs(train), train.target).score(inputs(test), test.target)


def features(folder: Path) -> None:
    """Accuracy of default linear models on MixedRBM's output, and on its parts."""

    def measure(train: Frame, test: Frame) -> Figures:
        def coded(model: object) -> list[np.ndarray]:
            model.fit(inputs(train))
            return [model.transform(inputs(each)) for each in (train, test)]

        outputs = {"by hand": coded(by_hand()), "rbm": coded(MixedRBM(random_state=0))}
        outputs["no hidden"] = [
            each[:, MixedRBM.n_components :] for each in outputs["rbm"]
        ]
        outputs["untrained"] = coded(MixedRBM(n_iter=0, random_state=0))
        figures = {"boosting": accuracy(HistGradientBoostingClassifier(), train, test)}
        for name, (a, b) in outputs.items():
            figures[name] = (
                LogisticRegression().fit(a, train.target).score(b, test.target)
            )
        for name, (a, b) in list(outputs.items())[:2]:
            figures[f"svc {name}"] = (
                LinearSVC().fit(a, train.target).score(b, test.target)
            )
        return figures

    report(folder, measure)


def bayes(folder: Path) -> None:
    """The Bayes classifier beside boosting, a linear model and naive Bayes."""

    def measure(train: Frame, test: Frame) -> Figures:
        bins = KBinsDiscretizer(8, encode="onehot-dense", quantile_method="linear")
        models = {
            "bayes": GenerativeBayesClassifier(random_state=0),
            "boosting": HistGradientBoostingClassifier(random_state=0),
            "logistic": make_pipeline(by_hand(), LogisticRegression()),
            "binned naive": make_pipeline(by_hand(bins), BernoulliNB()),
            "gaussian naive": make_pipeline(by_hand(), GaussianNB()),
        }
        figures = {name: accuracy(model, train, test) for name, model in models.items()}
        for name in "bayes", "boosting", "logistic":
            proba = models[name].predict_proba(inputs(test))
            labels = models[name].classes_
            figures[f"{name} log loss"] = log_loss(test.target, proba, labels=labels)
        return figures

    report(folder, measure)
    report(folder, measure, n_folds=1, names=("letter",))


def missing(folder: Path, with_miceforest: bool = False) -> None:
    """Wrong categories, and squared error over variance, with 20% of all missing."""

    def measure(train: Frame, test: Frame) -> Figures:
        true = inputs(pd.concat([train, test], ignore_index=True))
        hidden = true.notna() & (
            np.random.default_rng(0).random(true.shape) < MISSING_SHARE
        )
        X, n_train = true.mask(hidden), len(train)
        words = true.select_dtypes("category").columns
        numbers = true.columns.difference(words)
        mean, spread = true[numbers].mean(), true[numbers].std().replace(0, 1)
        parts = {name: (X[[name]] - mean[name]) / spread[name] for name in numbers}
        for name in words:
            parts[name] = pd.get_dummies(X[name], dtype=float).mask(
                X[name].isna(), axis=0
            )
        coded = pd.concat(parts, axis=1)

        def filled_by(imputer: object) -> Frame:
            values = imputer.fit(coded.to_numpy()[:n_train]).transform(
                coded.to_numpy()[n_train:]
            )
            wide = Frame(values, test_rows, coded.columns)
            found = {name: wide[name].idxmax(axis=1) for name in words}
            return Frame(found | {n: wide[n][n] * spread[n] + mean[n] for n in numbers})

        test_rows, kept = true.index[n_train:], {"keep_empty_features": True}
        ours = (
            RBMImputer(random_state=0, **kept).fit(X[:n_train]).transform(X[n_train:])
        )
        fills = {
            "rbm": Frame(ours, test_rows, X.columns),
            "knn": filled_by(KNNImputer(**kept)),
            # On all columns of the widest one-hot table, it would take minutes.
            "iterative": filled_by(
                IterativeImputer(n_nearest_features=60, random_state=0, **kept)
            ),
        }
        if with_miceforest:
            fills["miceforest"] = by_miceforest(X)[n_train:]
        figures, true, hidden = {}, true[n_train:], hidden[n_train:]
        for name, fill in fills.items():
            wrong = fill[words].astype(object) != true[words].astype(object)
            errors = ((fill[numbers].astype(float) - true[numbers]) / spread) ** 2
            figures[f"categories {name}"] = (
                wrong[hidden[words]].stack().astype(float).mean()
            )
            figures[f"numbers {name}"] = errors[hidden[numbers]].stack().mean()
        return dict(sorted(figures.items()))

    report(folder, measure, n_folds=1, names=FOR_PEERS if with_miceforest else ())


def by_miceforest(X: Frame) -> Frame:
    """Fill with its predictions, which err less than its default draws do.

    It learns from the test rows too, since ``impute_new_data`` left random fills.
    """
    from miceforest import ImputationKernel

    kernel = ImputationKernel(X, mean_match_candidates=0, random_state=0)
    kernel.mice(3, n_jobs=1)
    return kernel.complete_data()


def miceforest(folder: Path) -> None:
    """As missing values, on six tables and beside miceforest, which needs pandas 2."""
    missing(folder, with_miceforest=True)


def cost(folder: Path) -> None:
    """Time of a fit on all of adult, and its memory beyond X."""
    X = inputs(read(folder, "adult", 10**6))
    MixedRBM(random_state=0).fit(X[:1000])
    print(f"{len(X)} rows: {seconds(lambda: MixedRBM(random_state=0).fit(X)):.1f} s")
    for copies in 1, 4:
        longer = pd.concat([X] * copies)
        tracemalloc.start()
        MixedRBM(n_iter=2, random_state=0).fit(longer)
        print(f"{len(longer)} rows: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    run_sections(__doc__, [features, bayes, missing, miceforest, cost])
