"""Stacks of images, which become flat rows for the estimator that takes them."""

import math
from typing import Any

import numpy as np

from ..._backend import Array
from ..images import are_alike
from ..shards import is_dask
from ..storage import MatrixLike


def flattened(
    X: Any, fitted: tuple[int, ...] | None
) -> tuple[MatrixLike, tuple[int, ...]]:
    """Return rows, and the shape of one image if X was a stack of them."""
    if isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) > 1:
        if len(shapes := set(map(np.shape, X))) > 1:
            raise ValueError(
                f"The images of X have different shapes, such as {shapes.pop()} and "
                f"{shapes.pop()}. Resize or pad them to one."
            )
        X = np.asarray(X)
    if len(getattr(X, "shape", ())) < 3:
        return X, ()
    shape = tuple(map(int, X.shape[1:]))
    if len(shape) > 3:
        raise ValueError(
            f"X has shape {tuple(X.shape)}, but a stack of images has shape "
            "(n_samples, height, width) or (n_samples, height, width, channels)."
        )
    if fitted and not (
        shape[0] == fitted[0] if len(fitted) == 1 else are_alike(shape, fitted)
    ):
        raise ValueError(
            f"Each image of X has shape {shape}, but the model was fitted on {fitted}."
        )
    if not is_dask(X):
        return np.asanyarray(X).reshape(len(X), math.prod(shape)), shape
    from dask.array.utils import meta_from_array

    X, axes = X.rechunk(dict.fromkeys(range(1, X.ndim), -1)), range(2, X.ndim)
    chunks = X.chunks[0], (math.prod(shape),)
    meta = _flat(meta_from_array(X))
    return X.map_blocks(_flat, chunks=chunks, drop_axis=list(axes), meta=meta), shape


def as_fitted(estimator: object, X: MatrixLike) -> MatrixLike:
    """Flatten later images for an estimator that was fitted on images."""
    shape = getattr(estimator, "image_shape_", None)
    return flattened(X, shape)[0] if shape else X


def refuse_a_stack(estimator: object, X: object) -> None:
    is_list = isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) > 1
    if is_list or len(getattr(X, "shape", ())) > 2:
        raise ValueError(
            f"X has more than two dimensions, but {type(estimator).__name__} takes "
            "flat rows. For a stack of images use skboltz.ConvolutionalRBM, or pass "
            "X.reshape(len(X), -1)."
        )


def _flat(block: Array) -> Array:
    return block.reshape((len(block), math.prod(block.shape[1:])))
