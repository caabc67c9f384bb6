"""Held-out likelihood on binary data sets, with one recipe for all of them.

Every candidate gets a short run. The best two on ``valid`` are then trained again for
longer, and the best of all is scored once on ``test``. Choices use the worse of AIS
and reverse AIS, from a long annealing wherever a short one is unreliable.
Figures are negative log-likelihoods, in nats a row.
"""

import time
import warnings
from pathlib import Path

import numpy as np
from common import SPLITS, load, run_sections
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from skboltz import BernoulliRBM, BoltzmannMachine

# Fetched if the folder has no sets of its own.
USUAL_SETS = "nltcs kdd plants baudio accidents dna msweb book cwebkb ad mushrooms nips"
BATCH_SIZE, SHORT_UPDATES, LONG_UPDATES = 100, 3000, 15_000
DEFAULTS = "RBM, stopped early"
MAX_UNRESTRICTED_FEATURES = 300  # Its cost grows with their square.

# Both estimates are printed, and a candidate that has collapsed simply loses.
warnings.simplefilter("ignore", ConvergenceWarning)


def candidates(X: np.ndarray, n_updates: int) -> dict[str, BaseEstimator]:
    n_rows, n_features = X.shape
    is_long = n_updates > SHORT_UPDATES
    usual = {
        "batch_size": BATCH_SIZE,
        "n_iter": max(1, round(n_updates * BATCH_SIZE / n_rows)),
        "schedule": "linear",
        "balance": False,
        "random_state": 0,
    }
    rbm = usual | {"n_gibbs_steps": 10 if is_long else 5}
    grid = {
        "RBM, L1 1/n": BernoulliRBM(l1_decay=1 / n_rows, **rbm),
        "RBM, L1 3/n": BernoulliRBM(l1_decay=3 / n_rows, **rbm),
        "RBM, L2 3/n": BernoulliRBM(l2_decay=3 / n_rows, **rbm),
        "RBM, Adam": BernoulliRBM(optimizer="adam", l1_decay=1 / n_rows, **rbm),
        "RBM, CD-10": BernoulliRBM(
            algorithm="cd", n_gibbs_steps=10, l2_decay=1 / n_rows, **usual
        ),
        DEFAULTS: BernoulliRBM(early_stopping=True, random_state=0),
    }
    if is_long:
        grid[DEFAULTS].set_params(n_gibbs_steps=10, n_iter_no_change=40)
    if n_features <= MAX_UNRESTRICTED_FEATURES:
        full = usual | {"n_components": 8, "n_gibbs_steps": 3 if is_long else 1}
        adam = full | {"optimizer": "adam", "learning_rate": 0.03}
        grid |= {
            "RBM, tempered": BernoulliRBM(
                algorithm="pt", l1_decay=0.3 / n_rows, **usual
            ),
            "unrestricted, Adam, L1 1/n": BoltzmannMachine(l1_decay=1 / n_rows, **adam),
            "unrestricted, Adam, L1 4/n": BoltzmannMachine(l1_decay=4 / n_rows, **adam),
            "unrestricted, SGD": BoltzmannMachine(l1_decay=0.3 / n_rows, **full),
        }
    return grid


def losses(model: BaseEstimator, X: np.ndarray, n_steps: int) -> tuple[float, float]:
    """Return the loss by AIS, and by reverse AIS from rows of X."""
    found = model.log_partition(n_steps=n_steps, X=X)
    numerator = model.log_likelihood(X, log_partition=0).mean(dtype=float)
    return found.estimate - numerator, found.pessimistic - numerator


def validation_loss(model: BaseEstimator, X: np.ndarray) -> float:
    """Short annealing flatters a model that has a mode which its chains miss."""
    short = model.log_partition(n_steps=2000, X=X)
    is_reliable = short.stderr < 0.3 and abs(short.pessimistic - short.estimate) < 1
    return max(losses(model, X, 2000 if is_reliable else 16_000))


def independent_loss(train: np.ndarray, test: np.ndarray) -> float:
    rates = (train.sum(axis=0, dtype=float) + 0.5) / (len(train) + 1)
    return -np.mean(test @ np.log(rates) + (1 - test) @ np.log1p(-rates))


def sets(folder: Path) -> None:
    """every .npz file in the folder's density/"""
    names = sorted(path.stem for path in (folder / "density").glob("*.npz"))
    print(
        "| Set | Independent | Defaults, stopped early | Tuned: AIS | RAISE | Model |"
    )
    for name in names or USUAL_SETS.split():
        start, data = time.perf_counter(), load(folder, f"density/{name}")
        train, valid, test = (data[split].astype(np.float32) for split in SPLITS)
        models = candidates(train, SHORT_UPDATES)
        scores = {
            label: validation_loss(model.fit(train), valid)
            for label, model in models.items()
        }
        for label in sorted(scores, key=scores.get)[:2]:
            longer = candidates(train, LONG_UPDATES)[label].fit(train)
            models[f"{label}, long"] = longer
            scores[f"{label}, long"] = validation_loss(longer, valid)
        label = min(scores, key=scores.get)
        default = max(losses(models[DEFAULTS], test, 8000))
        forward, reverse = losses(models[label], test, 16_000)
        print(
            f"| {name} | {independent_loss(train, test):.2f} | {default:.2f} | "
            f"{forward:.2f} | {reverse:.2f} | {label} | "
            f"{time.perf_counter() - start:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    run_sections(__doc__, [sets])
