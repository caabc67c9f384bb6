"""Likelihoods and drawn rows of the table models, beside arfpy and python-synthpop.

The tables are those of tables.py, in their first fold, with the label as a column.
"""

import contextlib
import io
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from common import load, run_sections, seconds
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.parallel import Parallel, delayed
from tables import FOR_PEERS, Figures, Frame, accuracy, by_hand, read, report

from skboltz import AutoregressiveRBM, BernoulliRBM, MixedRBM, RBMImputer


def judged(drawn: Frame, train: Frame, test: Frame) -> Figures:
    boosting = HistGradientBoostingClassifier(early_stopping=False)
    both = pd.concat([drawn[: len(test)], test], ignore_index=True)
    is_real = np.arange(len(both)) >= len(test)
    guesses = cross_val_predict(boosting, both, is_real, cv=2, method="predict_proba")
    coder = by_hand().fit(train)
    nearest = NearestNeighbors(n_neighbors=1).fit(coder.transform(train))
    distances = nearest.kneighbors(coder.transform(both))[0][:, 0]
    return {
        "told apart": roc_auc_score(is_real, guesses[:, 1]),
        "accuracy": accuracy(boosting, drawn, test),
        "copies": np.mean(distances[~is_real] < 1e-5),
        "real copies": np.mean(distances[is_real] < 1e-5),
        "distance": np.mean(distances[~is_real]) / np.mean(distances[is_real]),
    }


def with_categories_of(train: Frame, drawn: Frame) -> Frame:
    """A drawn column's dtype lacks the categories that only one row had."""
    words = train.select_dtypes("category").items()
    return drawn.assign(
        **{name: drawn[name].cat.set_categories(x.cat.categories) for name, x in words}
    )


def is_valid(drawn: Frame, train: Frame) -> bool:
    numbers = train.select_dtypes("number").columns
    return (
        drawn.dtypes.equals(train.dtypes)
        and (drawn.isna().any() <= train.isna().any()).all()
        and not (drawn[numbers].min() < train[numbers].min()).any()
        and not (drawn[numbers].max() > train[numbers].max()).any()
        and ((drawn[numbers] % 1 > 0).any() <= (train[numbers] % 1 > 0).any()).all()
    )


def ours(kind: type) -> Callable[[Frame, Frame], Figures]:
    def measure(train: Frame, test: Frame) -> Figures:
        model = kind(random_state=0).fit(train)
        drawn, log_z = model.sample(len(train)), model.log_partition(n_steps=1000)
        scores = model.log_likelihood(test[:1000], log_partition=log_z.estimate)
        drawn = with_categories_of(train, drawn)
        figures = {"valid": is_valid(drawn, train), "log p": scores.mean()}
        return figures | judged(drawn, train, test)

    return measure


def autoregressive(folder: Path) -> None:
    """AutoregressiveRBM, and the accuracy of boosting on the real rows"""

    def measure(train: Frame, test: Frame) -> Figures:
        boosting = HistGradientBoostingClassifier(early_stopping=False)
        return ours(AutoregressiveRBM)(train, test) | {
            "on real": accuracy(boosting, train, test)
        }

    report(folder, measure, n_folds=1)


def mixed(folder: Path) -> None:
    """MixedRBM, whose log Z is from 1,000 steps of annealing"""
    report(folder, ours(MixedRBM), n_folds=1)


def by_arfpy(train: Frame, n_rows: int) -> Frame:
    from arfpy import arf

    vars(np).setdefault("in1d", np.isin)  # arfpy calls it by a name NumPy dropped.
    model = arf.arf(train.reset_index(drop=True), verbose=False)
    model.forde()
    return model.forge(n_rows)


def by_synthpop(train: Frame, n_rows: int) -> Frame:
    """Its own preprocessing needs an older scikit-learn, so it gets integer codes."""
    from synthpop import CARTMethod

    words = {name: each.cat for name, each in train.select_dtypes("category").items()}
    kinds = {name: "categorical" if name in words else "numerical" for name in train}
    model = CARTMethod(kinds, random_state=0)
    model.fit(train.assign(**{name: each.codes for name, each in words.items()}))
    drawn = model.sample(n_rows)
    for name, each in words.items():
        drawn[name] = each.categories[drawn[name].astype(int)]
    return drawn


def by_ours(train: Frame, n_rows: int) -> Frame:
    drawn = AutoregressiveRBM(random_state=0).fit(train).sample(n_rows)
    return with_categories_of(train, drawn)


def peers(folder: Path) -> None:
    """the peers at their defaults, on complete tables; they need pandas 2"""
    for draw in by_arfpy, by_synthpop, by_ours:

        def measure(train: Frame, test: Frame, draw: Callable = draw) -> Figures:
            start = time.process_time()
            with contextlib.redirect_stdout(io.StringIO()):
                drawn = draw(train.copy(), len(train))[train.columns]
            spent = {"CPU seconds": time.process_time() - start}
            words = train.select_dtypes("category").dtypes.to_dict()
            drawn = drawn.astype(dict.fromkeys(train, float) | words)
            return judged(drawn, train, test) | spent

        print(draw.__name__)
        report(folder, measure, n_folds=1, names=FOR_PEERS)


def binary(folder: Path) -> None:
    """test log-likelihood on the twelve binary sets, of at most 20,000 training rows"""

    def on_set(path: Path) -> pd.Series:
        data = load(folder, f"density/{path.stem}")
        train, test = data["train"][:20_000], data["test"][:1000]
        rbm = BernoulliRBM(random_state=0).fit(train)
        log_z = rbm.log_partition(n_steps=1000).estimate
        found = {
            "autoregressive": AutoregressiveRBM(random_state=0).fit(train).score(test),
            "rbm": rbm.log_likelihood(test, log_partition=log_z).mean(),
        }
        return pd.Series(found, name=path.stem)

    figures = Frame(
        Parallel(-1)(map(delayed(on_set), sorted(folder.glob("density/*.npz"))))
    )
    figures.loc["mean"] = figures.mean()
    print(figures.round(2).to_string(), flush=True)


def adult(folder: Path) -> None:
    """a fit on two thirds of all of adult, and 30,000 drawn rows"""
    table, drawn = read(folder, "adult", 10**6), []
    train, test = table[: 2 * len(table) // 3], table[2 * len(table) // 3 :]
    model = AutoregressiveRBM(n_iter=1).fit(train[:500])
    model.sample()
    model.set_params(n_iter="auto", random_state=0)
    print(f"{seconds(lambda: drawn.append(model.fit(train).sample(30_000))):.0f} s")
    print(judged(with_categories_of(train, drawn[0]), train, test))


def widths(folder: Path) -> None:
    """CPU seconds of a fit, on tables of five factors and noise"""
    rng = np.random.default_rng(0)
    by_ours(Frame(rng.random((200, 9))), 1)  # Load the kernels.
    for n_rows, width in (2000, 20), (2000, 200), (60, 5000):
        X = rng.normal(size=(n_rows, 5)) @ rng.normal(size=(5, width))
        X += rng.normal(size=X.shape)
        holed = np.where(rng.random(X.shape) < 0.2, np.nan, X)
        for kind, table in (AutoregressiveRBM, X), (RBMImputer, holed):
            start = time.process_time()
            kind(random_state=0).fit(table)
            print(X.shape, kind.__name__, f"{time.process_time() - start:.1f}")


if __name__ == "__main__":
    run_sections(__doc__, [autoregressive, mixed, peers, binary, adult, widths])
