"""Array operations: plain array code, and compiled kernels that compute the same."""

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Anchor, Array, Backend, Layout, Operand, Out, StepRule
from .float64 import Float64Backend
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
    from .compiled.backend import CompiledBackend

    return CompiledBackend(n_threads)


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
