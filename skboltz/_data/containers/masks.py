"""Masked arrays, in which masked means missing. scikit-learn would drop the mask."""

from typing import Any

import numpy as np


def with_nan_for_masked(X: Any) -> Any:
    if not (np.ma.isMaskedArray(X) and np.ma.is_masked(X)):
        return X
    if X.dtype.kind != "f":
        X = X.astype(object if X.dtype.kind in "OU" else np.float64)
    return np.ma.filled(X, np.nan)


def check_unmasked(values: object, name: str) -> None:
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(
            f"{name} has masked values, but none may be missing. Leave those rows "
            f"out, or choose a value for them with {name}.filled(value)."
        )
