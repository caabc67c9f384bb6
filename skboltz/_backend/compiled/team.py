"""How many threads to use, and running them.

The threads are Python's own and live for one stretch of work. So nothing is left
to break in a forked child, and no setting of numba or BLAS is touched.
"""

import functools
import os
import threading
import time
from collections.abc import Callable

import joblib
from threadpoolctl import ThreadpoolController

from .interrupts import ctrl_c_held

# After losing time to a busy machine, work alone for this many times as long.
_BACKOFF = 20
_MAX_BACKOFF_SECONDS = 1.0

_callers: set[tuple[int, int]] = set()
_alone_until = 0.0


def thread_limit() -> int:
    """Count the threads that the machine, the environment and threadpoolctl allow."""
    limits = [pool.num_threads for pool in _thread_pools().lib_controllers]
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    if requested.strip().isdigit():
        limits.append(int(requested))
    return int(min([_n_cores(), *filter(None, limits)]))


def run(work: Callable[[range, int], bool], n_threads: int) -> None:
    """Have up to ``n_threads`` threads each call ``work(its ranks, all ranks)``.

    If one returns False, for a stall, this thread takes all ranks and finishes.
    ``work`` must own all memory that it touches.
    """
    global _alone_until
    caller = process, _ = os.getpid(), threading.get_ident()
    try:
        _callers.add(caller)
        # Fits in other threads of this process get their share of the cores.
        n_callers = sum(owner == process for owner, _ in _callers.copy())
        n_ranks = min(n_threads, _n_cores() // n_callers)
        if n_ranks <= 1 or time.perf_counter() < _alone_until:
            work(range(1), 1)
            return
        # Interrupted, `Thread.start` and `join` lose track of a running thread.
        with ctrl_c_held():
            smooth, lost, useful = _run_together(work, n_ranks)
            if not smooth or lost > useful:
                _alone_until = time.perf_counter() + min(
                    _BACKOFF * lost, _MAX_BACKOFF_SECONDS
                )
            if not smooth:
                work(range(n_ranks), n_ranks)
    finally:
        _callers.discard(caller)


def _run_together(
    work: Callable[[range, int], bool], n_ranks: int
) -> tuple[bool, float, float]:
    """Return whether all went smoothly, and the seconds lost and spent working."""
    outcomes, helpers = [], []

    def run_rank(rank: int) -> None:
        outcomes.append(work(range(rank, rank + 1), n_ranks))

    started = time.perf_counter()
    try:
        for rank in range(1, n_ranks):
            helper = threading.Thread(target=run_rank, args=(rank,), name="skboltz")
            helpers.append(helper)  # First, since it may run even if `start` raises.
            helper.start()
        working = time.perf_counter()
        run_rank(0)
        useful = time.perf_counter() - working
    finally:
        _join(helpers)
    return sum(outcomes) == n_ranks, time.perf_counter() - started - useful, useful


def _join(helpers: list[threading.Thread]) -> None:
    """Wait for all, even if another signal's handler raises meanwhile."""
    try:
        for helper in helpers:
            if helper.is_alive():
                helper.join()
    except BaseException:
        _join(helpers)
        raise


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@functools.cache
def _n_cores() -> int:
    return int(joblib.cpu_count())
