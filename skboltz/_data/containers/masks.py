"""Masked arrays, in which masked means missing. scikit-learn would drop the mask."""

from typing import Any

import numpy as np


def with_nan_for_masked(X: Any) -> Any:
    if not (np.ma.isMaskedArray(X) and np.ma.is_masked(X)):
        return X
    if X.dtype.kind in "biu":
        X = X.astype(np.float64)
    # Blank text and NaT are missing too.
    blanks = {"f": np.nan, "O": np.nan, "M": "NaT", "m": "NaT"}
    return np.where(X.mask, np.array(blanks.get(X.dtype.kind, ""), X.dtype), X.data)


def check_unmasked(values: object, name: str) -> None:
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(
            f"{name} has masked values, but none may be missing. Leave those rows "
            f"out, or choose a value for them with {name}.filled(value)."
        )
