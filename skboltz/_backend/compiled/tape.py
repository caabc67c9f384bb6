"""Recording one step's kernel calls, and replaying them with no Python in between."""

from array import array
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.types import NamedUniTuple, int64, void
from numpy.lib.array_utils import byte_bounds

from ..arrays import Array
from ..random import KEY_STEP
from . import team
from .jit import entry_point, primitive
from .machine import atomic_read, atomic_write, integers, pause, words
from .matrix import ABSENT, Kernel, Task, share
from .vectors import LINE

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

_task_type = NamedUniTuple(int64, len(Task._fields), Task)


class Call(NamedTuple):
    """A kernel with its matrices and integer ``settings``, and what it takes to run."""

    kernel: Kernel
    operands: Sequence[Array | None]
    n_tasks: int
    work: int
    scratch_floats: int = 0
    settings: Sequence[int] = ()
    by_columns: bool = False
    draws: bool = False
    # How many entries it writes that all threads will read.
    shared_writes: int = 0


class Tape:
    """Kernel calls to repeat for each slice of some streams; with none, to run once.

    The tape is a row of int64. A call has its kernel, its number of tasks, how they
    divide the work, its key, and its counts of words; then its operands and settings.
    """

    def __init__(self, streams: Sequence[Array] = ()) -> None:
        self._first_slices = [byte_bounds(stream[:1]) for stream in streams]
        self._operands: list[Array] = []  # The tape holds bare addresses of these.
        self._words = array("q")
        # Places on the tape that change with each step: keys, and addresses in streams.
        self._keys: list[int] = []
        self._stream_places: list[tuple[int, int]] = []
        self._n_calls = self._work = self._longest_call = self._scratch_floats = 0
        self._work_per_thread = _WORK_PER_THREAD

    def record(self, call: Call) -> None:
        tape, kernel = self._words, _compiled(call.kernel).address
        tape.extend([kernel, call.n_tasks, int(call.by_columns)])
        if call.draws:
            self._keys.append(len(tape))
        tape.extend([0, len(ABSENT) * len(call.operands), len(call.settings)])
        for operand in call.operands:
            tape.extend(ABSENT if operand is None else self._describe(operand))
        tape.extend(map(int, call.settings))
        self._n_calls += 1
        self._work += call.work + _WORK_PER_CALL
        self._work_per_thread += call.shared_writes * _WORK_PER_SHARED_WRITE
        self._longest_call = max(self._longest_call, call.work)
        self._scratch_floats = max(self._scratch_floats, call.scratch_floats)

    def play(self, streams: Sequence[Array], key: int, max_threads: int) -> int:
        """Run the calls with the random keys after ``key``; return the last one."""
        n_steps, moves = len(streams[0]) if streams else 1, self._moves(streams, key)
        patience = _MIN_PAUSES + self._longest_call // _WORK_PER_PAUSE
        replay = _compiled(_replay).ctypes

        def work(
            owned: object, shared: Array, goal: int, ranks: range, n_ranks: int
        ) -> bool:
            tape = np.frombuffer(self._words, np.int64).copy()
            scratch = np.empty(LINE + self._scratch_floats, np.float32)
            addresses = [each.ctypes.data for each in (tape, moves, shared, scratch)]
            sizes = self._n_calls, len(moves), goal, patience
            replay(*addresses, *sizes, ranks.start, ranks.stop, n_ranks)
            return not shared[_STALLED]

        if self._work * n_steps < _WORK_PER_TEAM:
            max_threads = 1
        n_threads = min(max_threads, max(1, self._work // self._work_per_thread))
        stretch = max(1, _WORK_PER_STRETCH // self._work)
        # Each thread holds the arrays behind the addresses for as long as it runs.
        owned = self._operands, streams
        for done in range(0, n_steps, stretch):
            shared = np.full(_APART * (1 + n_threads), done * self._n_calls, np.int64)
            shared[_STALLED] = 0
            goal = min(done + stretch, n_steps)
            team.run(partial(work, owned, shared, goal), n_threads)
        return (key + n_steps * len(self._keys) * KEY_STEP) % 2**64

    def _moves(self, streams: Sequence[Array], key: int) -> Array:
        """List each place that changes, its first value, and what a step adds."""
        moves = [
            (place, key + count * KEY_STEP, len(self._keys) * KEY_STEP)
            for count, place in enumerate(self._keys, start=1)
        ]
        for place, index in self._stream_places:
            first = self._words[place] + streams[index].ctypes.data
            moves.append((place, first, streams[index].strides[0]))
        return np.array([[each % 2**64 for each in move] for move in moves], np.uint64)

    def _describe(self, operand: Array) -> tuple[int, ...]:
        """Get the fields of a `Matrix`."""
        address = operand.ctypes.data
        for index, (low, high) in enumerate(self._first_slices):
            if low <= address < high:
                self._stream_places.append((len(self._words), index))
                address -= low
                break
        else:
            self._operands.append(operand)
        (rows, columns), (row_stride, column_stride) = operand.shape, operand.strides
        column_stride = column_stride if columns > 1 else operand.itemsize
        return address, rows, columns, row_stride * (rows > 1), column_stride


@cache
def _compiled(function: Callable[..., None]) -> Any:
    arguments = [int64] * 11 if function is _replay else [_task_type]
    return entry_point(function, *arguments)


@primitive(void(int64, _task_type))
def _call_kernel(builder: IRBuilder, address: Value, task: Value) -> None:
    signature = ir.FunctionType(ir.VoidType(), [task.type])
    builder.call(builder.inttoptr(address, signature.as_pointer()), [task])


def _replay(
    tape: int,
    moves: int,
    shared_address: int,
    scratch: int,
    n_calls: int,
    n_moves: int,
    goal: int,
    patience: int,
    first_rank: int,
    last_rank: int,
    n_ranks: int,
) -> None:
    """Do some ranks' share of each call, until ``goal`` steps are done.

    A rank always gets the same share, so its data stays in one core's cache. A call
    starts when all ranks have finished the one before. If that takes too long, some
    thread has lost its core: all then return, rather than spin against it.
    """
    shared, scratch, start = words(shared_address), -(-scratch // LINE) * LINE, goal
    for rank in range(first_rank, last_rank):
        start = min(start, shared[_APART * (1 + rank)] // n_calls)
    for step in range(start, goal):
        for move in range(n_moves):
            place, value, change = integers(moves + 8 * 3 * move, 3)
            words(tape)[place] = value + step * change
        call = tape
        for position in range(step * n_calls, (step + 1) * n_calls):
            kernel, n_tasks, by_columns, key, n_words, n_settings = integers(call, 6)
            operands = call + 8 * 6
            settings = operands + 8 * n_words
            call = settings + 8 * n_settings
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
                    first, last = share(n_tasks, rank, n_ranks)
                    for number in range(first, last):
                        given = n_tasks, by_columns, key, operands, settings, scratch
                        _call_kernel(kernel, Task(number, *given))
                    atomic_write(shared, _APART * (1 + rank), position + 1)
