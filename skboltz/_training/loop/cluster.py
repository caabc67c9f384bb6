"""Data-parallel training on a Dask cluster.

In each round, every worker trains a replica on some of the rows in its own blocks, and
the client averages the replicas. Only parameters, chains and row numbers travel.
"""

import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import joblib
import numpy as np

from ..._backend import Array, Backend, backend_for, compiled_backend
from ..._data.ordering import draw_windows
from ..._data.rows import Rows
from ..._data.selection import Selection
from ..._data.shards import Shards
from ..._data.storage import Block
from ..learners.base import Learner
from ..options import Options
from .passes import Passes

# Long rounds hide the cost of talking, and short ones keep the replicas together.
# On MNIST, 390 updates against 195 save 3 to 10% of the time, and lose up to 0.8 nats.
MAX_UPDATES_PER_ROUND, _MIN_ROUNDS = 250, 60
# An average moves only as far as one replica, which saw a part of the rows. This much
# momentum between rounds doubles that. With much more, the weights outrun the chains.
_MOMENTUM = 0.5


@dataclass(frozen=True)
class _Recipe:
    """What all rounds share; a worker gets it once."""

    make_learner: Callable[[Backend], Learner]
    reader: Rows
    options: Options


@dataclass(frozen=True)
class _Round:
    """A replica's work: rows as `Shards.locate` gives them, and where it starts."""

    places: list[Array]
    order: Array
    done: Array
    share: float
    n_updates: int
    seed: int
    shared: list[Array]
    private: list[Array]


class ClusterPasses:
    """Runs epochs as `Passes` does, and leaves the results in the client's learner."""

    def __init__(
        self,
        learner: Learner,
        make_learner: Callable[[Backend], Learner],
        rows: Rows,
        options: Options,
        n_updates: int = 0,
        mean_weight: float | None = None,
    ) -> None:
        self._learner, self._rows, self._options = learner, rows, options
        self._shards: Shards = rows.table
        recipe = _Recipe(make_learner, replace(rows, table=None, weight=None), options)
        # As a task's result it can be made again; scattered data dies with its worker.
        self._recipe = self._shards.submit(lambda: recipe)
        self._n_draws = (
            len(rows) if mean_weight is None else rows.total_weight / mean_weight
        )
        # Each worker's own arrays are kept here, so that a worker can be lost.
        self._private: dict[str, list[Array]] = {}
        self._workers: dict[int, str] = {}  # By block.
        self._moves: list[Array | float] = [0.0] * len(learner.shared)
        self.n_updates = 0 if learner.optimizer.is_fresh else n_updates

    def run(self, epoch: int, share: float, rng: np.random.Generator) -> None:
        options, learner, holdings = self._options, self._learner, self._holdings()
        weights = np.array([self._weight_in(spans) for spans in holdings.values()])
        weights /= weights.sum()
        private = list(map(learner.ops.fetch, learner.private))
        self._private = {each: self._private.get(each, private) for each in holdings}
        # All replicas take as many steps, and then count by their rows. Steps in
        # proportion to the rows would count a large worker's rows twice over.
        rows, n_draws = self._rows, self._n_draws / len(holdings)
        orders = [
            np.concatenate(
                list(draw_windows(rows, rng, n_draws / weight, options.shuffle, spans))
            )
            for spans, weight in zip(holdings.values(), weights, strict=True)
        ]
        n_batches = math.ceil(n_draws / options.batch_size)
        n_rounds = max(n_batches / MAX_UPDATES_PER_ROUND, _MIN_ROUNDS / options.n_iter)
        n_rounds = min(math.ceil(n_rounds), n_batches)
        shared, size = list(map(learner.ops.fetch, learner.shared)), options.batch_size
        for batches in np.array_split(np.arange(n_batches), n_rounds):
            parts = [
                each[batches[0] * size : (batches[-1] + 1) * size] for each in orders
            ]
            done = (epoch + batches / n_batches) / options.n_iter
            results = self._train(parts, done, share, self._ahead_of(shared), rng)
            average: list[Any] = [
                sum(map(np.multiply, weights.astype(np.float32), each))
                for each in zip(*results, strict=True)
            ]
            self._moves, shared = list(map(np.subtract, average, shared)), average
            self.n_updates += len(batches)
        _assign(learner, learner.shared, shared)
        _assign(
            learner, learner.private, list(self._private.values())[weights.argmax()]
        )

    def _ahead_of(self, shared: list[Array]) -> list[Array]:
        """Carry the parameters on along their last round's move."""
        learner, momentum = self._learner, _MOMENTUM if len(self._private) > 1 else 0
        moving = set(map(id, learner.parameters))
        return [
            values + momentum * move if id(array) in moving else values
            for array, values, move in zip(
                learner.shared, shared, self._moves, strict=True
            )
        ]

    def _holdings(self) -> dict[str, Array]:
        """Find the spans of rows that each worker trains on."""
        shards, spans = self._shards, defaultdict(list)
        edges, holders = list(pairwise(shards.edges)), shards.holders()
        # A block keeps its worker while that lives. Dask copies a stolen task's blocks
        # and later drops either copy, so following them could empty a worker.
        alive = shards.client.nthreads()
        for block, worker in self._workers.items():
            if worker in alive:
                holders[block] = [worker]
        self._workers = _deal(holders, [self._weight_in([each]) for each in edges])
        for block, worker in sorted(self._workers.items()):
            spans[worker].append(edges[block])
        return {worker: np.array(each) for worker, each in spans.items()}

    def _weight_in(self, spans: Iterable[Sequence[int]]) -> float:
        weight = self._rows.weight
        return float(
            sum(
                stop - start if weight is None else weight[start:stop].sum()
                for start, stop in spans
            )
        )

    def _train(
        self,
        orders: list[Array],
        done: Array,
        share: float,
        shared: list[Array],
        rng: np.random.Generator,
    ) -> list[list[Array]]:
        """Run a round; return each replica's shared arrays."""
        shards, futures = self._shards, []
        for (worker, private), rows in zip(self._private.items(), orders, strict=True):
            owners, places, order = shards.locate(rows)
            seed = int(rng.integers(2**63))
            work = _Round(
                places, order, done, share, self.n_updates, seed, shared, private
            )
            futures.append(
                shards.submit(
                    partial(_train_replica, work),
                    self._recipe,
                    *(shards.blocks[each] for each in owners),
                    key=f"skboltz-round-{uuid.uuid4().hex}",
                    workers=[worker] if worker else None,
                    allow_other_workers=bool(worker),
                )
            )
        results = shards.client.gather(futures)
        self._private = {
            worker: own for worker, (_, own) in zip(self._private, results, strict=True)
        }
        return [values for values, _ in results]


def _deal(holders: list[list[str]], weights: list[float]) -> dict[int, str]:
    """Give each block that has weight to the one of its holders that has least."""
    loads: dict[str, float] = defaultdict(float)
    workers, blocks = {}, np.flatnonzero(weights).tolist()
    # Those with a choice come last, and the lightest of them even out what is left.
    for block in sorted(blocks, key=lambda each: (len(holders[each]), -weights[each])):
        workers[block] = min(holders[block], key=loads.__getitem__, default="")
        loads[workers[block]] += weights[block]
    return workers


def _train_replica(
    work: _Round, recipe: _Recipe, *blocks: Block
) -> tuple[list[Array], list[Array]]:
    from distributed import get_worker

    options, rng = recipe.options, np.random.default_rng(work.seed)
    n_threads = min(get_worker().state.nthreads, joblib.cpu_count())
    is_compiled = options.device == "cpu"
    ops = (
        compiled_backend(n_threads)
        if is_compiled
        else backend_for(np.float32, options.device)
    )
    ops.seed(rng)
    learner = recipe.make_learner(ops)
    _assign(learner, learner.shared, work.shared)
    _assign(learner, learner.private, work.private)
    learner.constrain()
    if blocks:
        table = Selection(blocks, work.places, work.order)
        passes = Passes(learner, replace(recipe.reader, table=table), options)
        passes.n_updates, order = work.n_updates, np.arange(len(work.order))
        n_batches = math.ceil(len(order) / options.batch_size)
        passes.feed(order, work.done[:n_batches], work.share, rng)
    return list(map(ops.fetch, learner.shared)), list(map(ops.fetch, learner.private))


def _assign(learner: Learner, arrays: list[Array], values: list[Array]) -> None:
    for array, each in zip(arrays, values, strict=True):
        array[...] = learner.ops.load(each)
