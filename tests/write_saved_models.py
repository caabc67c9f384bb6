"""Save a tiny model of each estimator in the current format.

A file that exists is never rewritten, since every later version must load it.
"""

import pickle
from pathlib import Path

import numpy as np
from estimators import (
    DETECTOR,
    ESTIMATORS,
    is_imputer,
    methods,
    name_of,
    with_missing,
)
from sklearn.base import clone

from skboltz._estimators.common.base import FORMAT_VERSION

if __name__ == "__main__":
    y = np.arange(24) % 2
    X = (np.random.default_rng(0).random((24, 5)) + y[:, None]) / 2
    for template in [*ESTIMATORS, DETECTOR]:
        path = (
            Path(__file__).with_name("saved")
            / f"{name_of(template)}-{FORMAT_VERSION}.pickle"
        )
        if not path.exists():
            model = clone(template)
            options = [x for x in model.get_params() if x.endswith("optimizer")]
            model.set_params(**dict.fromkeys(options, "adam")).fit(X, y)
            rows = with_missing(X[:4]) if is_imputer(model) else X[:4]
            expected = {
                method.__name__: (rows, method(rows))
                for method in methods(model)
                if method.__name__ != "gibbs"
            }
            path.write_bytes(pickle.dumps((model, X, y, expected), protocol=4))
