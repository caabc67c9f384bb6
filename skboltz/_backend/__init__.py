"""Array operations: plain array code, and compiled kernels that compute the same."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .arrays import Anchor, Array, Backend, Factor, Layout, Operand, Out, StepRule
from .groups import Groups
from .windows import Windows

__all__ = [
    "Anchor",
    "Array",
    "Backend",
    "Groups",
    "Layout",
    "Operand",
    "Out",
    "StepRule",
    "Windows",
    "backend_at_hand",
    "backend_for",
    "compiled_backend",
]


def compiled_backend(n_threads: int | None = None) -> Backend:
    """Get the float32 kernels; numba is imported only now."""
    import numba

    if numba.config.DISABLE_JIT:
        return Backend(np.float32)
    from .compiled.backend import CompiledBackend

    return CompiledBackend(n_threads)


class Float64Backend(Backend):
    """Plain code, but for the sparse product that `transform` waits for."""

    def matmul(self, out: Array, a: Array, b: Factor, add: Array | None = None) -> None:
        if sparse.issparse(a) and out.size:
            start = None if add is None else np.require(add, float, ["C", "A"])
            compiled_backend().matmul(out, a, np.require(b, float, ["C", "A"]), start)
        else:
            super().matmul(out, a, b, add)


def backend_for(dtype: DTypeLike = np.float32, device: str = "cpu") -> Backend:
    """Get the fastest backend that computes in this precision, on this device."""
    if device == "cpu":
        return compiled_backend() if dtype == np.float32 else Float64Backend(dtype)
    try:
        from .tensors import TorchBackend
    except ImportError as error:
        raise ImportError(
            f"device={device!r} needs PyTorch. Install skboltz's extra 'gpu' (or "
            "torch), or set device='cpu'."
        ) from error
    return TorchBackend(dtype, device.removeprefix("torch-"))


def backend_at_hand(dtype: DTypeLike, device: str) -> Backend:
    """Fall back on the CPU, so that a fitted model works on any machine."""
    try:
        return backend_for(dtype, device)
    except (ImportError, RuntimeError):
        return backend_for(dtype)
