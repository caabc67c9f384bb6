"""Send SIGINT at random moments of short fits on two threads, and check what is left.

Another process sends the signals, so they also arrive while this one holds the GIL.
A crash ends the script with a traceback from ``faulthandler``. It needs POSIX.
"""

import argparse
import faulthandler
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections import Counter

import numpy as np

from skboltz import BernoulliRBM, DBMTransformer, DBNClassifier, DBNTransformer
from skboltz._backend.compiled import tape, team

# Each line has the pauses before the signals to send; it answers when they are sent.
SENDER = """
import os, signal, sys, time
for line in sys.stdin:
    for pause in line.split():
        time.sleep(float(pause))
        os.kill(os.getppid(), signal.SIGINT)
    print(flush=True)
"""
TWICE_SHARE = 0.25


class Handler:
    """Raises as Python's own does, but only during a fit."""

    is_armed = False

    def __call__(self, number: int, frame: object) -> None:
        if self.is_armed:
            raise KeyboardInterrupt


def insist_on_two_threads() -> Counter[str]:
    """Use a helper whatever the size of the work and the load, and count its runs."""
    team.thread_limit = team._n_cores = lambda: 2
    team._BACKOFF = tape._WORK_PER_TEAM = tape._WORK_PER_SHARED_WRITE = 0
    counts, run = Counter(), threading.Thread.run

    def counted(thread: threading.Thread) -> None:
        counts[thread.name] += 1
        run(thread)

    threading.Thread.run = counted
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("n_interrupts", nargs="?", type=int, default=1000)
    n_interrupts = parser.parse_args().n_interrupts
    faulthandler.enable()
    warnings.simplefilter("ignore")
    helpers, rng = insist_on_two_threads(), np.random.default_rng(0)
    X, y = np.float32(rng.random((256, 200)) < 0.3), np.arange(256) % 2
    options = {"n_iter": 4, "batch_size": 64, "random_state": 0}
    models = [
        BernoulliRBM(200, **options),
        DBNTransformer((130, 130), **options),
        DBMTransformer((130, 130), **options),
        DBNClassifier(BernoulliRBM(200, **options), **options),
    ]
    signal.signal(signal.SIGINT, handler := Handler())
    sender = subprocess.Popen(
        [sys.executable, "-c", SENDER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
    )
    # Each fit replaces a model of other rows, which shows whether it changed anything.
    saved = [pickle.dumps(model.fit(1 - X, y)) for model in models]
    before = [model.transform(X[:8]) for model in models]
    lengths = []
    for model in models:
        start = time.perf_counter()
        model.fit(X, y)
        lengths.append(time.perf_counter() - start)

    found, n_threads, started = Counter(), threading.active_count(), time.perf_counter()
    while found["interrupted fits"] < n_interrupts:
        kind = found["fits"] % len(models)
        model, n_helpers = pickle.loads(saved[kind]), helpers["skboltz"]
        pauses = [rng.uniform(0, lengths[kind])]
        pauses += [rng.uniform(0, 0.003)] * (rng.random() < TWICE_SHARE)
        print(*pauses, file=sender.stdin)
        try:
            try:
                handler.is_armed = True
                model.fit(X, y)
            finally:
                handler.is_armed = False
            is_interrupted = False
        except KeyboardInterrupt:
            is_interrupted = True
        found["failed: a thread was left"] += threading.active_count() != n_threads
        found["failed: another handler"] += signal.getsignal(signal.SIGINT) != handler
        sender.stdout.readline()
        found["fits"] += 1
        if not is_interrupted:
            continue
        found["interrupted fits"] += 1
        found["with a second signal"] += len(pauses) > 1
        found["after a helper had run"] += helpers["skboltz"] > n_helpers
        features = model.transform(X[:8])
        found["left as they were"] += np.array_equal(features, before[kind])
        after = model.partial_fit(X[:64], y[:64]).transform(X[:8])
        found["failed: not usable"] += not np.isfinite([features, after]).all()
    sender.communicate()

    for name, count in found.items():
        print(f"{name:28}{count:6}")
    print(f"{helpers['skboltz']} helper threads, {time.perf_counter() - started:.0f} s")
    has_failed = any(count for name, count in found.items() if "failed" in name)
    sys.exit(has_failed or not found["after a helper had run"])


if __name__ == "__main__":
    main()
