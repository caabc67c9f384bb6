"""Kernels check no bounds, so every operand passes through one of these."""

from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import Array, Operand, Out

Written = TypeVar("Written", bound=Out)


def checked(
    array: Array, shape: tuple[int, ...] | None = None, dtype: DTypeLike = np.float32
) -> Array:
    shape = shape or array.shape
    contiguous_rows = shape[1] == 1 or array.strides[-1] == array.itemsize
    if array.shape != shape or array.dtype != dtype or not contiguous_rows:
        raise ValueError(
            f"A kernel needs {np.dtype(dtype)} rows of shape {shape}, but got "
            f"{array.dtype} of shape {array.shape} with strides {array.strides}."
        )
    return array


def output(
    array: Written, shape: tuple[int, ...] | None = None, dtype: DTypeLike = np.float32
) -> Written:
    """Accept an array to write to, or None where no result is wanted."""
    if array is not None and not checked(array, shape, dtype).flags.writeable:
        raise ValueError("A kernel cannot write to a read-only array.")
    return array


def factor(array: Array, shape: tuple[int, ...]) -> Array:
    """Accept a matrix or a transposed one."""
    if array.strides[1] == array.itemsize or shape[1] == 1:
        return checked(array, shape)
    return checked(array.T, shape[::-1]).T


def rows_or_row(
    array: Array, shape: tuple[int, ...], dtype: DTypeLike = np.float32
) -> Array:
    """Accept a matrix, or one row that stands for all."""
    return checked(array, (1, shape[1]) if len(array) == 1 else shape, dtype)


def broadcast(value: Operand, shape: tuple[int, ...] = (1, 1)) -> Array:
    """Accept a matrix, a row, a column or a number."""
    if not isinstance(value, np.ndarray):
        return np.array([[value]], np.float32)
    return rows_or_row(value, (shape[0], 1) if value.shape[1] == 1 else shape)


def positions(array: Array, shape: tuple[int, ...], size: int, name: str) -> Array:
    """Accept places among ``size`` things, in a matrix or in one row for all."""
    if not 0 <= array.min() <= array.max() < size:
        raise ValueError(f"An index is not one of {size} {name}.")
    return rows_or_row(np.atleast_2d(array), shape, np.int64)
