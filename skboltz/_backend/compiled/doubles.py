"""The one float64 operation for which NumPy and SciPy have no fast code."""

import numpy as np
from scipy import sparse

from ..arrays import Array
from . import team
from .kernels.csr_products import csr_matmul_doubles_kernel
from .operands import checked, csr_parts
from .tape import Tape

_WORK = 16  # For each product, counted as in `tape`.


def multiply_csr(out: Array, a: sparse.csr_array, b: Array, add: Array | None) -> None:
    """Compute ``a @ b + add``, where ``add`` may be one row, or ``out``."""
    (rows, columns), n_threads = out.shape, team.thread_limit()
    start = (
        np.zeros(columns) if add is None else np.require(add, np.float64, ["C", "A"])
    )
    operands = [
        checked(out, out.shape, np.float64),
        np.broadcast_to(start, out.shape),
        checked(
            np.require(b, np.float64, ["C", "A"]), (a.shape[1], columns), np.float64
        ),
        *csr_parts(a, rows, np.float64),
    ]
    tape, work = Tape(), (a.nnz + rows) * columns * _WORK
    tape.record(csr_matmul_doubles_kernel, operands, min(n_threads, rows), work)
    tape.play((), 0, n_threads)
