"""Recording one step's kernel calls, and replaying them with no Python in between."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..arrays import Array
from ..random import KEY_STEP
from . import team
from .jit import address_of, entry_point
from .machine import atomic_read, atomic_write, call_kernel, pause, words
from .matrix import FIRST_OPERAND, MATRIX_WORDS, Kernel, Matrix, share

# A call on the tape is a header, its frame in the first step, and what each
# later step adds to that frame.
_KERNEL, _N_TASKS, _FRAME_SIZE, _HEADER = range(4)
MAX_OPERANDS = 13
_MAX_FRAME = FIRST_OPERAND + MAX_OPERANDS * MATRIX_WORDS
_CALL_WORDS = _HEADER + 2 * _MAX_FRAME

# Threads share a stall flag, then each one's count of calls done, far enough apart
# that they never share a cache line.
_STALLED, _APART = 0, 16

# Work is counted in multiply-adds of a dense product, about 16 to a cycle.
_WORK_PER_CALL = 10_000
_WORK_PER_THREAD = 500_000  # In one step, or waiting costs more than it saves.
_WORK_PER_SHARED_WRITE = 128  # Moving an entry to another core's cache.
_WORK_PER_TEAM = 30_000_000  # In all, to pay for starting threads.
_WORK_PER_STRETCH = 4_000_000_000  # Then Python gets a turn, to notice Ctrl-C.
_WORK_PER_PAUSE = 512
_MIN_PAUSES = 20_000

_ABSENT = Matrix(0, 0, 0, 0, 0)


class Tape:
    """Kernel calls to repeat for each slice of some streams; with none, to run once."""

    def __init__(self, streams: Sequence[Array] = ()) -> None:
        self._first_slices = [byte_bounds(stream[:1]) for stream in streams]
        self._words: list[int] = []
        # Places on the tape that each run fills in: keys, and addresses in streams.
        self._keys: list[int] = []
        self._stream_places: list[tuple[int, int]] = []
        self._operands: list[Array] = []  # The tape holds bare addresses of these.
        self._work = self._longest_call = self._scratch_floats = 0
        self._work_per_thread = _WORK_PER_THREAD

    def record(
        self,
        kernel: Kernel,
        operands: Sequence[Array | None],
        n_tasks: int,
        work: int,
        scratch_floats: int = 0,
        by_columns: bool = False,
        draws: bool = False,
        shared_writes: int = 0,
    ) -> None:
        """Add a call. ``shared_writes`` counts entries that all threads will read."""
        if len(operands) > MAX_OPERANDS:
            raise ValueError(
                f"A frame holds {MAX_OPERANDS} operands, but {kernel.__name__} has "
                f"{len(operands)}. Raise MAX_OPERANDS."
            )
        call, end = self._words, len(self._words) + _CALL_WORDS
        call += (
            address_of(kernel),
            n_tasks,
            FIRST_OPERAND + MATRIX_WORDS * len(operands),
        )
        if draws:
            self._keys.append(len(call))
        call += 0, by_columns
        for array in operands:
            call += _ABSENT if array is None else self._describe(array)
        call += [0] * (end - len(call))
        self._work += work + _WORK_PER_CALL
        self._work_per_thread += shared_writes * _WORK_PER_SHARED_WRITE
        self._longest_call = max(self._longest_call, work)
        self._scratch_floats = max(self._scratch_floats, scratch_floats)

    def play(self, streams: Sequence[Array], key: int, max_threads: int) -> int:
        """Run the calls with the random keys after ``key``; return the last one."""
        n_steps = len(streams[0]) if streams else 1
        calls = self._bind(streams, key)
        n_calls, patience = len(calls) // _CALL_WORDS, _MIN_PAUSES
        patience += self._longest_call // _WORK_PER_PAUSE
        replay = entry_point(_replay)

        def work(
            owned: object, shared: Array, goal: int, ranks: range, n_ranks: int
        ) -> bool:
            scratch = np.empty(2 * _MAX_FRAME + 16 + self._scratch_floats, np.float32)
            addresses = map(_address, (calls, shared, scratch))
            replay(
                *addresses, n_calls, goal, patience, ranks.start, ranks.stop, n_ranks
            )
            return not shared[_STALLED]

        if self._work * n_steps < _WORK_PER_TEAM:
            max_threads = 1
        n_threads = min(max_threads, max(1, self._work // self._work_per_thread))
        stretch = max(1, _WORK_PER_STRETCH // self._work)
        # Each thread holds the arrays behind the addresses for as long as it runs.
        owned = self._operands, streams
        for done in range(0, n_steps, stretch):
            shared = np.full(_APART * (1 + n_threads), done * n_calls, np.int64)
            shared[_STALLED] = 0
            goal = min(done + stretch, n_steps) * n_calls
            team.run(partial(work, owned, shared, goal), n_threads)
        return (key + n_steps * len(self._keys) * KEY_STEP) % 2**64

    @cached_property
    def _calls(self) -> Array:
        return np.array(self._words, np.int64)

    def _bind(self, streams: Sequence[Array], key: int) -> Array:
        calls = self._calls.copy()
        for place, index in self._stream_places:
            calls[place] += _address(streams[index])
            calls[place + _MAX_FRAME] = streams[index].strides[0]
        unsigned = calls.view(np.uint64)
        for count, place in enumerate(self._keys, start=1):
            unsigned[place] = (key + count * KEY_STEP) % 2**64
            unsigned[place + _MAX_FRAME] = len(self._keys) * KEY_STEP % 2**64
        return calls

    def _describe(self, array: Array) -> Matrix:
        address = _address(array)
        for index, (low, high) in enumerate(self._first_slices):
            if low <= address < high:
                self._stream_places.append((len(self._words), index))
                address -= low
                break
        else:
            self._operands.append(array)
        (rows, columns), (row_stride, column_stride) = array.shape, array.strides
        return Matrix(
            address,
            rows,
            columns,
            row_stride if rows > 1 else 0,
            column_stride if columns > 1 or not column_stride else array.itemsize,
        )


def _address(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _replay(
    calls: int,
    shared_address: int,
    frame: int,
    n_calls: int,
    goal: int,
    patience: int,
    first_rank: int,
    last_rank: int,
    n_ranks: int,
) -> None:
    """Do some ranks' share of each call, counted through all steps, up to ``goal``.

    A rank always gets the same share, so its data stays in one core's cache. A call
    starts when all ranks have finished the one before. If that takes too long, some
    thread has lost its core: all then return, rather than spin against it.
    """
    shared, done = words(shared_address), goal
    scratch = (frame + 8 * _MAX_FRAME + 63) // 64 * 64
    for rank in range(first_rank, last_rank):
        done = min(done, shared[_APART * (1 + rank)])
    for position in range(done, goal):
        step = position // n_calls
        call = words(calls + position % n_calls * 8 * _CALL_WORDS)
        for j in range(call[_FRAME_SIZE]):
            words(frame)[j] = call[_HEADER + j] + step * call[_HEADER + _MAX_FRAME + j]
        for rank in range(n_ranks):
            waited = 0
            while atomic_read(shared, _APART * (1 + rank)) < position:
                waited += 1
                if waited > patience or atomic_read(shared, _STALLED):
                    atomic_write(shared, _STALLED, 1)
                    return
                pause()
        for rank in range(first_rank, last_rank):
            if shared[_APART * (1 + rank)] == position:
                first, last = share(call[_N_TASKS], rank, n_ranks)
                for task in range(first, last):
                    call_kernel(call[_KERNEL], frame, task, call[_N_TASKS], scratch)
                atomic_write(shared, _APART * (1 + rank), position + 1)
