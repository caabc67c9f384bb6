"""Finding odd rows and odd cells in raw tables, beside scikit-learn's detectors.

The tables are those of tables.py, with at most 3,000 rows and without their label. The
peers get one-hot categories, and standardised numbers with the mean for NaN.
"""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from common import race, run_sections, seconds
from sets import table_names
from sklearn.datasets import make_classification
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.utils.parallel import Parallel, delayed
from tables import LEFT_OUT, Figures, Frame, by_hand, inputs, read

import skboltz

N_ROWS, SHARE = 3000, 0.05
# A far group is planted in the first tables. In the others it is one of many classes.
STUCK = "adult", "bank", "credit_g", "magic", "phoneme", "telco_churn"
FAR_CLASSES = "eucalyptus", "letter", "satimage", "segment", "vehicle"


def split(table: Frame) -> tuple[Frame, Frame]:
    return table[: 2 * len(table) // 3], table[2 * len(table) // 3 :]


def by_class(table: Frame) -> tuple[Frame, Frame]:
    """The rarest class that has a twentieth of the rows is odd."""
    shares = table.target.value_counts(normalize=True)
    is_odd = table.target == shares[shares >= SHARE].idxmin()
    return inputs(table[~is_odd]), inputs(table[is_odd])


def corrupted(X: Frame, seed: int = 0) -> tuple[Frame, np.ndarray]:
    """Change one cell of each row: to another row's, or by a wrong factor."""
    rng, X = np.random.default_rng(seed), X.reset_index(drop=True)
    X = X.astype(dict.fromkeys(X.select_dtypes("number"), float))
    true, columns = X.copy(), np.zeros(len(X), int)
    for row in range(len(X)):
        while True:
            column = columns[row] = rng.integers(X.shape[1])
            old, new = true.iat[row, column], true.iat[rng.integers(len(X)), column]
            if X.dtypes.iloc[column] == "float64" and rng.random() < 0.5:
                new = old * rng.choice([0.1, 2.54, 10, 1000])
            if pd.notna(old) and pd.notna(new) and new != old:
                break
        X.iat[row, column] = new
    return X, columns


def peers(train: Frame, test: Frame | None) -> dict[str, np.ndarray]:
    """Score new rows, or without them the training rows; higher is odder."""
    coder = by_hand().fit(train)
    known, is_new = coder.transform(train), test is not None
    new = coder.transform(test) if is_new else None
    forest = IsolationForest(random_state=0).fit(known)
    local = LocalOutlierFactor(novelty=is_new).fit(known)
    return {
        "forest": -forest.score_samples(new if is_new else known),
        "local": -(
            local.score_samples(new) if is_new else local.negative_outlier_factor_
        ),
        "nearest": NearestNeighbors().fit(known).kneighbors(new)[0].mean(axis=1),
    }


def areas(
    train: Frame, test: Frame | None, is_odd: np.ndarray
) -> tuple[Figures, object]:
    detector = skboltz.RBMOutlierDetector(contamination=SHARE, random_state=0).fit(
        train
    )
    scores = {"ours": -detector.score_samples(train if test is None else test)}
    scores |= peers(train, test)
    return {name: roc_auc_score(is_odd, x) for name, x in scores.items()}, detector


def joined(usual: Frame, odd: Frame) -> tuple[Frame, np.ndarray]:
    both = pd.concat([usual, odd], ignore_index=True)
    return both, np.arange(len(both)) >= len(usual)


def report(folder: Path, measure: Callable[[Frame], Figures]) -> None:
    def on_table(name: str) -> pd.Series:
        with warnings.catch_warnings(action="ignore"):
            return pd.Series(measure(read(folder, name, N_ROWS)), name=name)

    names = sorted(set(table_names(folder)) - LEFT_OUT)
    show(Frame(Parallel(-1)(delayed(on_table)(name) for name in names)))


def show(figures: Frame) -> None:
    figures.loc["mean"] = figures.mean()
    print(figures.round(3).to_string(), flush=True)


def clean(folder: Path) -> None:
    """ROC AUC for a held-out class, and the share of new usual rows that is flagged"""

    def measure(table: Frame) -> Figures:
        usual, odd = by_class(table)
        train, test = split(usual)
        figures, detector = areas(train, *joined(test, odd))
        return figures | {"flagged": np.mean(detector.predict(test) < 0)}

    report(folder, measure)


def contaminated(folder: Path) -> None:
    """ROC AUC on the training rows, of which 5% are of that class"""

    def measure(table: Frame) -> Figures:
        usual, odd = by_class(table)
        train, is_odd = joined(usual, odd[: round(len(usual) * SHARE / (1 - SHARE))])
        return areas(train, None, is_odd)[0]

    report(folder, measure)


def far(folder: Path) -> None:
    """ROC AUC on the training rows, of which 2 to 10% are a group far from the rest"""

    def stuck(X: Frame, n_rows: int) -> Frame:
        """Half of the columns rest at their rarest category, or 3 deviations out."""
        rng, group = np.random.default_rng(0), X[:n_rows].copy()
        for name in rng.choice(X.columns, -(-X.shape[1] // 2), replace=False):
            if X[name].dtype == "category":
                group.loc[:, name] = (
                    X[name].value_counts().loc[lambda x: x > 0].idxmin()
                )
            else:
                levels = rng.normal(rng.choice([-3, 3]), 0.2, n_rows)
                group[name] = X[name].mean() + X[name].std() * levels
        return group

    def farthest_class(table: Frame) -> tuple[Frame, Frame]:
        coded = Frame(by_hand().fit_transform(inputs(table)))
        centres = (coded - coded.mean()).groupby(table.target, observed=True).mean()
        is_odd = table.target == (centres**2).sum(axis=1).idxmax()
        return inputs(table[~is_odd]), inputs(table[is_odd])

    figures = {}
    for name, share in zip([*STUCK, *FAR_CLASSES], cycle([0.02, 0.05, 0.1])):
        table = read(folder, name, N_ROWS)
        if name in FAR_CLASSES:
            usual, odd = farthest_class(table)
        else:
            usual, odd = inputs(table)[500:], stuck(inputs(table), 500)
        train, is_odd = joined(usual, odd[: round(len(usual) * share / (1 - share))])
        with warnings.catch_warnings(action="ignore"):
            figures[f"{name} {is_odd.mean():.0%}"] = areas(train, None, is_odd)[0]
    show(Frame(figures).T)


def cells(folder: Path) -> None:
    """ROC AUC for rows with one corrupted cell, and how often that is the oddest"""

    def measure(table: Frame) -> Figures:
        train, test = split(inputs(table))
        odd, columns = corrupted(test[::2])
        figures, detector = areas(train, *joined(test[1::2], odd))
        oddest = detector.explain(odd).surprise.to_numpy().argmax(axis=1)
        return figures | {"cell found": np.mean(oddest == columns)}

    report(folder, measure)


def cost(folder: Path) -> None:
    """seconds to fit two small tables, and to fit and score 100,000 rows of adult"""
    for n_rows, n_columns in (2000, 20), (140, 60):
        small = make_classification(n_rows, n_columns, random_state=0)[0]
        fit = partial(skboltz.RBMOutlierDetector(random_state=0).fit, small)
        print(f"our fit of {n_rows} x {n_columns} {race({'': fit}, 2)['']:.1f}")
    X = inputs(read(folder, "adult", 10**6))
    train, test = (X.sample(10**5, replace=True, random_state=seed) for seed in (0, 1))
    detector, coder = skboltz.RBMOutlierDetector(random_state=0), by_hand().fit(train)
    print(f"our fit {seconds(lambda: detector.fit(train)):.1f}")
    forest = IsolationForest(random_state=0).fit(coder.transform(train))
    nearest = NearestNeighbors().fit(coder.transform(train))
    for name, score in {
        "ours": lambda: detector.score_samples(test),
        "forest": lambda: forest.score_samples(coder.transform(test)),
        "nearest": lambda: nearest.kneighbors(coder.transform(test)),
    }.items():
        print(f"{name} {seconds(score):.1f}", flush=True)


if __name__ == "__main__":
    run_sections(__doc__, [clean, contaminated, far, cells, cost])
