"""Kernels check no bounds, so every operand passes through one of these."""

import numpy as np
from scipy import sparse

from ..arrays import Array, Operand


def checked(array: Array, shape: tuple[int, ...], dtype: type = np.float32) -> Array:
    contiguous_rows = shape[1] == 1 or array.strides[-1] == array.itemsize
    if array.shape != shape or array.dtype != dtype or not contiguous_rows:
        raise ValueError(
            f"A kernel needs {np.dtype(dtype)} rows of shape {shape}, but got "
            f"{array.dtype} of shape {array.shape} with strides {array.strides}."
        )
    return array if array.strides[1] else array[:, 0].reshape(shape)


def output(array: Array, shape: tuple[int, ...] | None = None) -> Array:
    if not array.flags.writeable:
        raise ValueError("A kernel cannot write to a read-only array.")
    return checked(array, shape or array.shape)


def optional(array: Array | None, shape: tuple[int, ...]) -> Array | None:
    return None if array is None else output(array, shape)


def factor(array: Array, shape: tuple[int, ...]) -> Array:
    """Accept a matrix or a transposed one."""
    if array.strides[1] == array.itemsize or shape[1] == 1:
        return checked(array, shape)
    return checked(array.T, shape[::-1]).T


def csr_parts(
    matrix: sparse.csr_array, n_rows: int, dtype: type = np.float32
) -> list[Array]:
    """Get the ends of the rows, the entries' columns, and their values."""
    matrix = matrix.tocsr()
    matrix.check_format(full_check=True)
    ends, columns = (
        np.ascontiguousarray(each, np.int64)[None]
        for each in (matrix.indptr, matrix.indices)
    )
    values: Array = np.ascontiguousarray(matrix.data, dtype)[None]
    return [checked(ends, (1, n_rows + 1), np.int64), columns, values]


def rows_or_row(array: Array, shape: tuple[int, ...]) -> Array:
    """Accept a matrix, or one row that stands for all."""
    if len(array) == 1 and shape[0] > 1:
        return np.broadcast_to(checked(array, (1, shape[1])), shape)
    return checked(array, shape)


def broadcast(value: Operand, shape: tuple[int, ...]) -> Array:
    """Accept a matrix, a row, a column or a number."""
    array = value if isinstance(value, np.ndarray) else np.array([[value]], np.float32)
    if array.shape[1] == 1 and shape[1] > 1:
        return np.broadcast_to(rows_or_row(array, (shape[0], 1)), shape)
    return rows_or_row(array, shape)
