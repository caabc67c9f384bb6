"""The plain array code on PyTorch's tensors, replayed as CUDA graphs on a GPU."""

import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from .arrays import Array, Backend

_SHARE_FOR_ROWS, _HOST_BYTES = 0.5, 2**28
# Launching a kernel takes longer than most of them run, which a graph saves. But to
# record one waits for the device, so a step must first have shown that it recurs.
_STEPS_BEFORE_GRAPH = 64
# PyTorch allows no other CUDA work in the process during a capture. So a thread records
# graphs only while it is CUDA's one user, and a newcomer waits for a capture's end.
_CUDA_THREADS: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
_CAPTURE_LOCK = threading.Lock()


class TorchBackend(Backend):
    """Arrays are tensors, and nothing waits for the device until `fetch`."""

    xp = torch

    def __init__(self, dtype: DTypeLike, device: str) -> None:
        super().__init__(dtype)
        self._device = _checked_device(device)
        self.device_memory = _HOST_BYTES
        if self._device.type == "cuda":
            with _CAPTURE_LOCK:
                _CUDA_THREADS.add(threading.current_thread())
            free = _free_cuda_memory(self._device)
            self.device_memory = max(1, int(_SHARE_FOR_ROWS * free))
        self._float = getattr(torch, self.dtype.name)
        self._generator = torch.Generator(self._device)
        # The arrays that a running step has made, and how many it has asked for.
        self._made: list[Tensor] | None = None
        self._n_asked = 0

    def seed(self, rng: np.random.Generator) -> None:
        self._generator = torch.Generator(self._device)
        self._generator.manual_seed(int(rng.integers(2**63)))

    def zeros(self, n_rows: int, n_columns: int) -> Tensor:
        return self._allocate(
            lambda: torch.zeros(
                n_rows, n_columns, dtype=self._float, device=self._device
            )
        )

    def copy(self, values: Array | Tensor) -> Tensor:
        return self._allocate(
            lambda: torch.atleast_2d(self.load(values)).to(
                self._float, copy=True, memory_format=torch.contiguous_format
            )
        )

    def borrow(self, values: Array | Tensor) -> Tensor:
        return self.copy(values)

    def load(self, values: Array | Tensor) -> Tensor:
        if isinstance(values, Tensor):
            return values
        # PyTorch takes neither read-only memory nor negative strides.
        return torch.from_numpy(np.array(values, order="C")).to(self._device)

    def fetch(self, values: Tensor) -> Array:
        return np.asarray(values.to("cpu", copy=True).numpy())

    def scanner(
        self, step: Callable[..., None], by_units: bool = False
    ) -> Callable[..., None]:
        repeats: dict[Hashable, Callable[..., None]] = {}

        def scan(*given: Array | Tensor) -> None:
            streams = [self.load(stream) for stream in given]
            # The training rows are one array repeated, which a graph reads in place.
            fixed = [each.stride(0) == 0 and each.data_ptr() for each in streams]
            layout = (*fixed, *((each.shape[1:], each.dtype) for each in streams))
            if layout not in repeats:
                repeats[layout] = self._repeater(self._reusing(step), fixed)
            for slices in zip(*streams, strict=True):
                repeats[layout](*slices)

        return scan

    def matmul(
        self, out: Tensor, a: Tensor, b: Tensor, add: Tensor | None = None
    ) -> None:
        if add is None:
            torch.mm(a, b, out=out)
        else:
            torch.addmm(add, a, b, out=out)

    def _count_below(self, values: Tensor, limits: Tensor) -> Tensor:
        return torch.searchsorted(values.sort().values, limits.contiguous())

    def _indices(self, values: Array) -> Tensor:
        return self._allocate(lambda: self.load(values))

    def _sigmoid(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        return torch.sigmoid(x, out=out)

    def _softplus(self, x: Tensor) -> Tensor:
        return torch.nn.functional.softplus(x, threshold=40)

    def _noise(self, shape: tuple[int, ...]) -> Tensor:
        return self._random(torch.rand, shape)

    def _normal(self, shape: tuple[int, ...]) -> Tensor:
        return self._random(torch.randn, shape)

    def _random(self, draw: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        return draw(
            shape, generator=self._generator, dtype=self._float, device=self._device
        )

    def _allocate(self, make: Callable[[], Tensor]) -> Tensor:
        if self._made is None:
            return make()
        if self._n_asked == len(self._made):
            self._made.append(make())
        self._n_asked += 1
        return self._made[self._n_asked - 1]

    def _reusing(self, step: Callable[..., None]) -> Callable[..., None]:
        """Hand a step the arrays of its first call again, so it uploads nothing."""
        made: list[Tensor] = []

        def run(*slices: Tensor) -> None:
            self._made, self._n_asked = made, 0
            try:
                step(*slices)
            finally:
                self._made = None

        return run

    def _repeater(
        self, step: Callable[..., None], fixed: Sequence[int]
    ) -> Callable[..., None]:
        """Call a step, later as a graph, whose buffers take the slices that move."""
        n_steps, graph, buffers = 0, None, list[Tensor]()

        def repeat(*slices: Tensor) -> None:
            nonlocal n_steps, graph
            if (n_steps := n_steps + 1) <= _STEPS_BEFORE_GRAPH:
                step(*slices)
                return
            if graph is None:
                given = zip(slices, fixed, strict=True)
                buffers[:] = [each if stays else each.clone() for each, stays in given]
                graph = self._capture(partial(step, *buffers))
            passing = [index for index, stays in enumerate(fixed) if not stays]
            for index in passing:
                buffers[index].copy_(slices[index])
            graph()
            for index in passing:  # A step may write to its slices.
                slices[index].copy_(buffers[index])

        return repeat

    def _capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Record work as a graph without doing it; return the function that does."""
        if self._device.type != "cuda":
            return work
        with _CAPTURE_LOCK, torch.cuda.device(self._device):
            if sum(thread.is_alive() for thread in _CUDA_THREADS) > 1:
                return work
            graph = torch.cuda.CUDAGraph()
            if torch.__version__ < "2.14.dev0":  # Later ones deprecate the call.
                graph.register_generator_state(self._generator)
            # Other libraries' threads, which we cannot count, should not get errors.
            with torch.cuda.graph(
                graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"
            ):
                work()
        replay: Callable[[], None] = graph.replay
        return replay


def _free_cuda_memory(device: torch.device) -> int:
    """Count also the blocks that PyTorch has cached, which the driver sees as used."""
    free, _ = torch.cuda.mem_get_info(device)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(free + cached)


def _checked_device(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise RuntimeError(
            f"device={name!r}, but PyTorch {torch.__version__} finds "
            f"{torch.cuda.device_count()} CUDA GPUs. Install a CUDA build of PyTorch "
            "and NVIDIA's driver, or set device='cpu'."
        )
    return device
