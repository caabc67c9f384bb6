"""Real-valued tables and missing values, with every model at its defaults."""

import time
import warnings
from pathlib import Path

import numpy as np
from common import load, run_sections
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

from skboltz import GaussianRBM, GenerativeBayesClassifier, RBMImputer

TABLES = {"iris": load_iris, "wine": load_wine, "breast cancer": load_breast_cancer}
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)

warnings.filterwarnings("ignore", message=r"\[IterativeImputer\] Early stopping")


def report(name: str, figures: dict[str, float]) -> None:
    listed = ", ".join(f"{label} {value:.4f}" for label, value in figures.items())
    print(f"{name}: {listed}", flush=True)


def cross_validate(models: dict[str, object]) -> None:
    for name, loader in TABLES.items():
        X, y = loader(return_X_y=True)
        scores = (cross_val_score(m, X, y, cv=FOLDS).mean() for m in models.values())
        report(name, dict(zip(models, scores, strict=True)))


def bayes(folder: Path) -> None:
    """accuracy on raw columns, three shuffled folds"""
    ours = GenerativeBayesClassifier(random_state=0)
    cross_validate({"Bayes": ours, "GaussianNB": GaussianNB()})


def gaussian(folder: Path) -> None:
    """held-out log-likelihood on raw columns, three shuffled folds"""
    cross_validate(
        {
            "GaussianRBM": GaussianRBM(random_state=0),
            "diagonal Gaussian": GaussianMixture(covariance_type="diag"),
            "GaussianMixture(1)": GaussianMixture(),
            "GaussianMixture(3)": GaussianMixture(3, random_state=0),
        }
    )


def errors(imputers: dict, train: np.ndarray, test: np.ndarray, share: float) -> list:
    """Hide a share of both sets; return each imputer's squared error on the second."""
    rng = np.random.default_rng(0)
    seen, asked = (
        np.where(rng.random(X.shape) < share, np.nan, X) for X in (train, test)
    )
    return [
        np.mean((each.fit(seen).transform(asked) - test)[np.isnan(asked)] ** 2)
        for each in imputers.values()
    ]


def impute(folder: Path) -> None:
    """squared error: binarised MNIST with 30% missing, standardised tables with 20%"""
    imputers = {
        "RBMImputer": RBMImputer(random_state=0),
        "mean": SimpleImputer(),
        "KNNImputer": KNNImputer(),
    }
    data = load(folder, "mnist_binarized")
    found = errors(imputers, data["train"][:5000], data["test"][:1000], 0.3)
    report("MNIST", dict(zip(imputers, found, strict=True)))
    imputers["IterativeImputer"] = IterativeImputer(random_state=0)
    for name in "wine", "breast cancer":
        X, y = TABLES[name](return_X_y=True)
        X = (X - X.mean(axis=0)) / X.std(axis=0)  # So that the neighbours are fair.
        found = [errors(imputers, X[a], X[b], 0.2) for a, b in FOLDS.split(X, y)]
        report(name, dict(zip(imputers, np.mean(found, axis=0), strict=True)))


def ratings(folder: Path) -> None:
    """RMSE on a tenth of MovieLens 100k; supply ``stars``, users x films, 0 if none"""
    stars, rng = load(folder, "movielens_100k")["stars"], np.random.default_rng(0)
    is_asked = (stars > 0) & (rng.random(stars.shape) < 0.1)
    X = np.where((stars > 0) & ~is_asked, stars, np.nan)
    is_rated = ~np.isnan(X).all(axis=0)
    X, stars, is_asked = (each[:, is_rated] for each in (X, stars, is_asked))
    for imputer in RBMImputer(random_state=0), SimpleImputer(), KNNImputer():
        start = time.perf_counter()
        error = np.sqrt(np.mean((imputer.fit_transform(X) - stars)[is_asked] ** 2))
        print(f"{imputer}: {error:.3f} in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    run_sections(__doc__, [bayes, gaussian, impute, ratings])
