"""Tables larger than memory, and Dask workers. Linux only."""

import math
import multiprocessing
import os
import resource
import signal
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
from common import load, race, run_sections, seconds
from distributed import Client, futures_of, wait
from threadpoolctl import threadpool_limits

from skboltz import BernoulliRBM

# Chains must mix for a likelihood to be measured well enough to compare.
CAREFUL = {
    "balance": False,
    "n_gibbs_steps": 5,
    "learning_rate": 0.05,
    "batch_size": 64,
    "schedule": "linear",
    "random_state": 0,
}
N_COPIES, CAP = 26, 10**9
N_TURNS = 3


def binarised(folder: Path, split: str = "train") -> tuple[np.ndarray, np.ndarray]:
    data = load(folder, "mnist")
    noise = np.random.default_rng(0).random(data[split].shape)
    return (noise < data[split] / 255).astype(np.float32), data[f"{split}_labels"]


def likelihood(rbm: BernoulliRBM, X: np.ndarray) -> str:
    found = rbm.log_partition(n_steps=8000)
    score = rbm.log_likelihood(X, log_partition=found.estimate).mean()
    return (
        f"{score:.2f} by AIS, {score + found.estimate - found.pessimistic:.2f} by RAISE"
    )


def fit_file(path: Path, in_memory: bool) -> tuple[BernoulliRBM, float]:
    if not in_memory:  # This limit counts all memory but that of read-only files.
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    X = np.load(path, mmap_mode="r")
    if in_memory:
        X = X[np.random.default_rng(0).permutation(len(X))]
    rbm = BernoulliRBM(200, n_iter=1, **CAREFUL)
    return rbm, seconds(partial(rbm.fit, X))


def memmap(folder: Path) -> None:
    """4 GB of rows sorted by class under a cap of 1 GB, against a shuffled copy"""
    data, rng = load(folder, "mnist"), np.random.default_rng(1)
    rows = np.repeat(np.argsort(data["train_labels"]), N_COPIES)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "X.npy")
        X = np.lib.format.open_memmap(path, "w+", np.float32, (len(rows), 784))
        for part in np.array_split(np.arange(len(rows)), 100):
            noise = rng.random((len(part), 784), np.float32)
            X[part] = 255 * noise < data["train"][rows[part]]
        X.flush()
        print(f"{X.shape}: {X.nbytes / 1e9:.2f} GB")
        for name, in_memory in ("memmap", False), ("memory", True):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                rbm, taken = pool.submit(fit_file, path, in_memory).result()
            score = likelihood(rbm, binarised(folder, "test")[0])
            print(f"{name}: {taken:.0f} s, {score}", flush=True)


def cluster(n_workers: int) -> Client:
    return Client(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
    )


def placed(client: Client, X: np.ndarray, n_blocks: int = 8) -> da.Array:
    """Give each worker one stretch of the rows, so that sorted classes stay apart."""
    workers, blocks = sorted(client.nthreads()), []
    for index, part in enumerate(np.array_split(X, n_blocks)):
        worker = workers[index * len(workers) // n_blocks]
        # Made from packed bits by a task, so that the scheduler can make it again.
        block = client.submit(
            unpacked,
            np.packbits(part > 0, axis=1),
            workers=worker,
            allow_other_workers=True,
        )
        wait(block)
        blocks.append(da.from_delayed(block, part.shape, np.float32))
    return da.concatenate(blocks)


def unpacked(bits: np.ndarray) -> np.ndarray:
    return np.unpackbits(bits, axis=1).astype(np.float32)


def quality(folder: Path) -> None:
    """test log-likelihood after 20 epochs of 50,000 rows, with 200 hidden units"""
    (X, y), X_test = binarised(folder), binarised(folder, "test")[0]
    rbm = BernoulliRBM(200, n_iter=20, **CAREFUL)
    print("one process:", likelihood(rbm.fit(X), X_test), flush=True)
    with cluster(2) as client:
        for name, rows in ("shuffled", X), ("sorted", X[np.argsort(y)]):
            rbm.fit(placed(client, rows))
            print(f"two workers, {name}:", likelihood(rbm, X_test), flush=True)
        lazy, victim = placed(client, X), min(client.run(os.getpid).values())
        threading.Timer(4, os.kill, [victim, signal.SIGKILL]).start()
        taken = seconds(partial(rbm.fit, lazy))
        assert victim not in client.run(os.getpid).values()
        print(f"one killed after 4 of {taken:.0f} s:", likelihood(rbm, X_test))


def speed(folder: Path) -> None:
    """50,000 rows and 500 hidden units: one worker, two, and two that never talk"""
    X, rbm = (
        binarised(folder)[0],
        BernoulliRBM(500, batch_size=64, balance=False, random_state=0),
    )

    def together(client: Client) -> float:
        lazy = placed(client, X)
        BernoulliRBM(8, n_iter=1).fit(lazy)  # Load the kernels everywhere.
        return seconds(partial(rbm.fit, lazy))

    def apart(client: Client) -> float:
        """Fit a model to each half: what the machine allows, with Dask running."""
        halves = futures_of(placed(client, X, 2))
        return seconds(lambda: client.gather(client.map(rbm.fit, halves)))

    with threadpool_limits(1):
        epoch = race({"epoch": partial(rbm.set_params(n_iter=1).fit, X)})["epoch"]
        rbm.set_params(n_iter=max(30, math.ceil(75 / epoch)))  # Over a minute.
        print(f"Seconds for {rbm.n_iter} epochs")
        times = np.zeros((N_TURNS, 3))
        for turn in times:
            with cluster(1) as client:
                turn[0] = together(client)
            with cluster(2) as client:
                turn[1:] = together(client), apart(client)
            print("one {:.1f}, two {:.1f}, two apart {:.1f}".format(*turn), flush=True)
    # Where the machine's speed drifts, a ratio of best times is mostly luck.
    for name, column in ("two", 1), ("two apart", 2):
        ratios = times[:, 0] / times[:, column]
        print(
            f"{name}: {times[:, 0].sum() / times[:, column].sum():.2f}x in total, "
            f"{ratios.min():.2f} to {ratios.max():.2f} by turns"
        )


def traffic(folder: Path) -> None:
    """a round's bytes on the loopback interface, for 784 x 500 and two workers"""

    def measure(X: da.Array, n_rounds: int) -> np.ndarray:
        # At 250 updates of 4 rows a round, an epoch has one for each 2,000 rows.
        rbm = BernoulliRBM(
            500, batch_size=4, balance=False, n_iter=n_rounds * 2000 // len(X)
        )
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        start = time.perf_counter()
        rbm.fit(X)
        sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before
        return np.array([sent, time.perf_counter() - start])

    X = binarised(folder)[0]
    with cluster(2) as client:
        for n_rows in 4000, 40_000:
            lazy = placed(client, X[:n_rows])
            measure(lazy, 20)
            sent, taken = (measure(lazy, 120) - measure(lazy, 60)) / 60
            print(
                f"{n_rows} rows: {sent / 1e6:.2f} MB and {taken:.3f} s a round",
                flush=True,
            )


if __name__ == "__main__":
    run_sections(__doc__, [memmap, quality, speed, traffic])
