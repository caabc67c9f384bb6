"""Plain float64 code, but for two operations that `transform` waits for."""

from typing import cast

import numpy as np
from scipy import sparse

from .arrays import Array, Backend, Factor, Operand, Out, sigmoid


class Float64Backend(Backend):
    def matmul(self, out: Array, a: Array, b: Factor, add: Array | None = None) -> None:
        if sparse.issparse(a) and out.size:
            from .compiled.doubles import multiply_csr  # Dense rows need no numba.

            multiply_csr(out, a, cast(Array, b), add)
        else:
            super().matmul(out, a, b, add)

    def activate(
        self,
        field: Array,
        gain: Operand = 1.0,
        *,
        mean: Out = None,
        sample: Out = None,
    ) -> None:
        if sample is None and np.ndim(gain) == 0 and gain == 1:
            sigmoid(field, mean)  # With no temporary arrays.
        else:
            super().activate(field, gain, mean=mean, sample=sample)
