"""`DBNAutoencoder` beside PCA, and what pretraining and a second layer add.

Supply the tables as for ``tables.py``. Each gives at most 4,000 shuffled rows, of which
the last quarter is held out.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import load, run_sections
from sets import table_names
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tables import read

from skboltz import DBNAutoencoder

JUDGES = {2: KNeighborsClassifier(10), 8: LogisticRegression(max_iter=1000)}


def squared_error(model: PCA | DBNAutoencoder, X: np.ndarray) -> float:
    return float(
        np.square(model.inverse_transform(model.transform(X)) - X).sum(1).mean()
    )


def beside_pca(
    folder: Path, name: str, width: int, **options: object
) -> dict[str, float]:
    """Both get the same standardised numbers and one-hot categories."""
    table = read(folder, name, 4000)
    y, cut = table.pop("target").cat.codes.to_numpy(), len(table) * 3 // 4
    coder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    train, test = np.split(coder.fit(table[:cut]).transform(table), [cut])
    if train.shape[1] <= width:  # PCA loses nothing.
        return {}
    start = time.process_time()
    ours = DBNAutoencoder(width, random_state=0, **options).fit(train)
    seconds, pca = time.process_time() - start, PCA(width, random_state=0).fit(train)
    own, other = (
        JUDGES[width].fit(m.transform(train), y[:cut]).score(m.transform(test), y[cut:])
        for m in (ours, pca)
    )
    ratio = squared_error(ours, test) / squared_error(pca, test)
    return {"error/PCA's": ratio, "accuracy": own, "PCA's": other, "seconds": seconds}


def report(folder: Path, *, each: bool = False, **options: object) -> None:
    for width in JUDGES:
        found = {
            n: beside_pca(folder, n, width, **options) for n in table_names(folder)
        }
        found = pd.DataFrame(found).T.dropna()
        print(f"{width} codes", options, found.mean().round(3).to_dict(), flush=True)
        if each:
            print(found.round(3).to_string())


def tables(folder: Path) -> None:
    """Held-out error; 10 neighbours on 2 codes, and logistic regression on 8."""
    report(folder, each=True)


def table_variants(folder: Path) -> None:
    """The same from random weights, and with one hidden layer."""
    report(folder, n_pretrain_iter=0)
    report(folder, hidden_layer_sizes=128)


def on_mnist(folder: Path, *models: PCA | DBNAutoencoder) -> None:
    data = load(folder, "mnist")
    train = np.float32(np.vstack([data["train"], data["valid"]]) / 255)
    for model in models:
        start = time.process_time()
        model.set_params(random_state=0).fit(train)
        seconds = time.process_time() - start
        error = squared_error(model, np.float32(data["test"] / 255))
        print(f"{model}: {error:.2f} after {seconds:.0f} s of CPU time", flush=True)


def mnist(folder: Path) -> None:
    """The squared error of a test image, from 30 codes."""
    on_mnist(folder, PCA(30), DBNAutoencoder(30))


def mnist_variants(folder: Path) -> None:
    """The same after 4 epochs: as it is, from random weights, and with one layer."""
    variants = {}, {"n_pretrain_iter": 0}, {"hidden_layer_sizes": 512}
    on_mnist(folder, *(DBNAutoencoder(30, n_iter=4, **each) for each in variants))


if __name__ == "__main__":
    run_sections(__doc__, [tables, table_variants, mnist, mnist_variants])
