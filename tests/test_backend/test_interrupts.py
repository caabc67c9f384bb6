"""No helper thread outlives a fit, or the arrays that it uses."""

import gc
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skboltz import BernoulliRBM
from skboltz._backend import compiled_backend
from skboltz._backend.compiled import tape, team

pytestmark = pytest.mark.versions

X = np.float32(np.random.default_rng(0).random((256, 200)) < 0.3)


@pytest.fixture(autouse=True)
def _two_threads(monkeypatch):
    monkeypatch.setattr(team, "thread_limit", lambda: 2)
    monkeypatch.setattr(team, "_n_cores", lambda: 2)
    monkeypatch.setattr(team, "_alone_until", 0.0)
    monkeypatch.setattr(team, "_BACKOFF", 0)
    monkeypatch.setattr(tape, "_WORK_PER_TEAM", 0)
    # A job that a shell starts in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def fit():
    return BernoulliRBM(200, n_iter=2, batch_size=64, random_state=0).fit(X)


def send():
    signal.raise_signal(signal.SIGINT)


def throw():
    """Raise as the handler of another signal may."""
    raise KeyboardInterrupt


@pytest.mark.parametrize("interrupt", [send, throw])
@pytest.mark.parametrize("places", [["start"], ["join"], ["start", "join", "join"]])
def test_a_late_helper_is_waited_for(monkeypatch, interrupt, places):
    left, ended = list(places), []
    start, join = threading.Thread.start, threading.Thread.join

    def reach(place):
        if place in left:
            left.remove(place)
            interrupt()

    def late_start(thread):
        if left:
            run = thread.run
            thread.run = lambda: (time.sleep(0.2), run(), ended.append(thread))
        start(thread)
        reach("start")

    monkeypatch.setattr(threading.Thread, "start", late_start)
    monkeypatch.setattr(threading.Thread, "join", lambda t: (reach("join"), join(t)))
    with pytest.raises(KeyboardInterrupt):
        fit()
    assert ended
    assert "skboltz" not in [thread.name for thread in threading.enumerate()]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_waits_until_the_work_is_whole():
    done = []

    def work(ranks, n_ranks):
        if ranks == range(1):
            send()
        done.append(ranks)
        return len(ranks) == n_ranks  # A stall, so that this thread must finish.

    with pytest.raises(KeyboardInterrupt):
        team.run(work, 2)
    assert set(done) == {range(1), range(1, 2), range(2)}


def test_work_owns_its_arrays(monkeypatch):
    ops, held = compiled_backend(), []
    monkeypatch.setattr(team, "run", lambda work, _: held.append(work))
    out, stream = np.zeros((4, 4), np.float32), np.ones((2, 4, 4), np.float32)
    ops.scanner(lambda each, out=out: ops.multiply_add(out, each, 2.0))(stream)
    arrays = weakref.ref(out), weakref.ref(stream)
    del out, stream
    gc.collect()
    assert all(each() is not None for each in arrays)


def test_the_users_own_handler_is_called_and_kept():
    calls = []

    def handler(number, frame):
        calls.append(number)

    def work(ranks, n_ranks):
        if ranks == range(1):
            send()
        return True

    signal.signal(signal.SIGINT, handler)
    team.run(work, 2)
    assert calls == [signal.SIGINT]
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_fit_outside_the_main_thread_needs_no_handler():
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(fit).result()
    np.testing.assert_array_equal(found.components_, fit().components_)
