"""The plain array code on PyTorch's tensors, replayed as CUDA graphs on a GPU."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike

from .arrays import Backend

# Launching a kernel takes longer than most of them run, so a graph holds many steps.
_STEPS_PER_GRAPH = 8
_SHARE_FOR_ROWS, _HOST_BYTES = 0.5, 2**28


class TorchBackend(Backend):
    """Arrays are tensors, and nothing waits for the device until `fetch`."""

    xp = torch

    def __init__(self, dtype: DTypeLike, device: str) -> None:
        super().__init__(dtype)
        self._device = _checked_device(device)
        self._float = getattr(torch, self.dtype.name)
        self._generator = torch.Generator(self._device)
        # The arrays that a running step has made, or is handed again.
        self._made: list[Any] | None = None
        self._reused: Iterator[Any] | None = None
        self.device_memory = _HOST_BYTES
        if self._device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(self._device)
            self.device_memory = max(1, int(_SHARE_FOR_ROWS * free))

    def seed(self, rng: np.random.Generator) -> None:
        self._generator = torch.Generator(self._device)
        self._generator.manual_seed(int(rng.integers(2**63)))

    def zeros(self, n_rows: int, n_columns: int) -> Any:
        return self._allocate(
            lambda: torch.zeros(
                n_rows, n_columns, dtype=self._float, device=self._device
            )
        )

    def copy(self, values: Any) -> Any:
        return self._allocate(
            lambda: torch.atleast_2d(self.load(values)).to(
                self._float, copy=True, memory_format=torch.contiguous_format
            )
        )

    def load(self, values: Any) -> Any:
        if isinstance(values, torch.Tensor):
            return values
        # PyTorch takes neither read-only memory nor negative strides.
        return torch.from_numpy(np.array(values, order="C")).to(self._device)

    def fetch(self, values: Any) -> Any:
        return values.to("cpu", copy=True).numpy()

    def scanner(
        self, step: Callable[..., None], by_units: bool = False
    ) -> Callable[..., None]:
        replays: dict[tuple[Any, ...], _Replay] = {}

        def scan(*given: Any) -> None:
            streams = [self.load(stream) for stream in given]
            if not len(streams[0]):
                return
            layout = tuple(
                (each.shape[1:], each.dtype, _is_constant(each) and each.data_ptr())
                for each in streams
            )
            if layout not in replays:
                repeat = self._first_step(step, [stream[0] for stream in streams])
                replays[layout] = _Replay(repeat, streams, self._capture)
                streams = [stream[1:] for stream in streams]
            replays[layout].play(streams)

        return scan

    def matmul(self, out: Any, a: Any, b: Any, add: Any = None) -> None:
        if add is None:
            torch.mm(a, b, out=out)
        else:
            torch.addmm(add, a, b, out=out)

    def _count_below(self, values: Any, limits: Any) -> Any:
        return torch.searchsorted(values.sort().values, limits.contiguous())

    def _indices(self, values: Any) -> Any:
        return self._allocate(lambda: self.load(values))

    def _sigmoid(self, x: Any) -> Any:
        return torch.sigmoid(x)

    def _softplus(self, x: Any) -> Any:
        return torch.nn.functional.softplus(x, threshold=40)

    def _noise(self, shape: tuple[int, ...]) -> Any:
        return self._random(torch.rand, shape)

    def _normal(self, shape: tuple[int, ...]) -> Any:
        return self._random(torch.randn, shape)

    def _random(self, draw: Callable[..., Any], shape: tuple[int, ...]) -> Any:
        return draw(
            shape, generator=self._generator, dtype=self._float, device=self._device
        )

    def _allocate(self, make: Callable[[], Any]) -> Any:
        if self._reused is not None:
            return next(self._reused)
        array = make()
        if self._made is not None:
            self._made.append(array)
        return array

    def _first_step(
        self, step: Callable[..., None], slices: Sequence[Any]
    ) -> Callable[..., None]:
        """Run a step, and return one that reuses its arrays and so uploads nothing."""
        self._made = made = list[Any]()
        try:
            step(*slices)
        finally:
            self._made = None

        def repeat(*slices: Any) -> None:
            self._reused = iter(made)
            try:
                step(*slices)
            finally:
                self._reused = None

        return repeat

    def _capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Record work as a graph without doing it; return the function that does."""
        if self._device.type != "cuda":
            return work
        with torch.cuda.device(self._device):
            graph = torch.cuda.CUDAGraph()
            graph.register_generator_state(self._generator)
            # Other threads may be fitting other classes on the same card.
            with torch.cuda.graph(
                graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"
            ):
                work()
        replay: Callable[[], None] = graph.replay
        return replay


class _Replay:
    """Repeats a step on fixed buffers, through which the streams' slices pass."""

    def __init__(
        self,
        step: Callable[..., None],
        streams: Sequence[Any],
        capture: Callable[[Callable[[], None]], Callable[[], None]],
    ) -> None:
        self._step, self._capture = step, capture
        self._buffers = [
            stream[:1].expand(_STEPS_PER_GRAPH, *stream.shape[1:])
            if _is_constant(stream)
            else stream.new_empty((_STEPS_PER_GRAPH, *stream.shape[1:]))
            for stream in streams
        ]
        self._graphs: dict[int, Callable[[], None]] = {}

    def play(self, streams: Sequence[Any]) -> None:
        done, n_steps = 0, len(streams[0])
        while done < n_steps:
            count = _STEPS_PER_GRAPH if n_steps - done >= _STEPS_PER_GRAPH else 1
            pairs = [
                (buffer[:count], stream[done : done + count])
                for buffer, stream in zip(self._buffers, streams, strict=True)
                if not _is_constant(buffer)
            ]
            for buffer, part in pairs:
                buffer.copy_(part)
            self._graph(count)()
            for buffer, part in pairs:  # A step may write to its slices.
                part.copy_(buffer)
            done += count

    def _graph(self, n_steps: int) -> Callable[[], None]:
        def work() -> None:
            for index in range(n_steps):
                self._step(*(buffer[index] for buffer in self._buffers))

        if n_steps not in self._graphs:
            self._graphs[n_steps] = self._capture(work)
        return self._graphs[n_steps]


def _is_constant(stream: Any) -> bool:
    """Say whether a stream is one array repeated, as the training rows are."""
    return bool(stream.stride(0) == 0)


def _checked_device(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise RuntimeError(
            f"device={name!r}, but PyTorch {torch.__version__} finds "
            f"{torch.cuda.device_count()} CUDA GPUs. Install a CUDA build of PyTorch "
            "and NVIDIA's driver, or set device='cpu'."
        )
    return device
