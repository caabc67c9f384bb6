"""Deciding which of a device's steps are recorded as graphs, and replaying those."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from torch import Tensor

Work: TypeAlias = Callable[[], None]

# Launching a kernel takes longer than most of them run, so a graph holds many steps.
# Where one step has many operations, more of them would only lengthen the recording.
_MAX_STEPS_PER_GRAPH, _MAX_OPERATIONS_PER_GRAPH = 8, 2000
# Recording waits for the device and goes through the steps in Python, so it must be
# followed by this many replays. Those of later scans are guessed from earlier ones.
_MIN_REPLAYS, _SHARE_TO_COME = 16, 0.25


class Replay:
    """Repeats a step. Graphs work on fixed buffers, through which the slices pass."""

    def __init__(
        self,
        step: Callable[..., None],
        n_operations: int,
        streams: Sequence[Tensor],
        capture: Callable[[Work], Work],
    ) -> None:
        self._step, self._capture = step, capture
        fitting = _MAX_OPERATIONS_PER_GRAPH // max(n_operations, 1)
        self._length = min(max(fitting, 1), _MAX_STEPS_PER_GRAPH)
        self._buffers = [
            stream[:1].expand(self._length, *stream.shape[1:])
            if is_constant(stream)
            else stream.new_empty((self._length, *stream.shape[1:]))
            for stream in streams
        ]
        self._passing = [
            index for index, stream in enumerate(streams) if not is_constant(stream)
        ]
        # Both go by the number of steps in a run.
        self._graphs: dict[int, Work] = {}
        self._n_runs: Counter[int] = Counter()

    def play(self, streams: Sequence[Tensor]) -> None:
        n_runs = len(streams[0]) // self._length
        cut = n_runs * self._length
        self._play_runs(self._length, [stream[:cut] for stream in streams])
        self._play_runs(1, [stream[cut:] for stream in streams])

    def _play_runs(self, length: int, streams: Sequence[Tensor]) -> None:
        if not (n_runs := len(streams[0]) // length):
            return
        expected = n_runs + _SHARE_TO_COME * self._n_runs[length]
        self._n_runs[length] += n_runs
        if length not in self._graphs:
            if expected < _MIN_REPLAYS:
                self._step_through(streams, n_runs * length)
                return
            self._graphs[length] = self._capture(
                lambda: self._step_through(self._buffers, length)
            )
        for first in range(0, n_runs * length, length):
            pairs = [
                (self._buffers[index][:length], streams[index][first : first + length])
                for index in self._passing
            ]
            for buffer, part in pairs:
                buffer.copy_(part)
            self._graphs[length]()
            for buffer, part in pairs:  # A step may write to its slices.
                part.copy_(buffer)

    def _step_through(self, streams: Sequence[Tensor], n_steps: int) -> None:
        for index in range(n_steps):
            self._step(*(stream[index] for stream in streams))


def is_constant(stream: Tensor) -> bool:
    """Say whether a stream is one array repeated, as the training rows are."""
    return bool(stream.stride(0) == 0)
