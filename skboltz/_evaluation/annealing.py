"""Estimating log Z by annealed importance sampling (AIS), and by its reverse.

Forward chains go from independent units to the model, and tend to put log Z too
low. Reverse chains (RAISE) start at the data, and tend to put it too high.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logsumexp

from .._backend import Array, Backend
from .._inference import run_lengths
from .._inference.origins import warped
from .._inference.tempering import TemperedChains
from .._model.network import Network
from .partition import LogPartition

N_CHAINS, _CLUSTER_CHAINS, N_REVERSE_CHAINS = 96, 256, 32
TARGET_STDERR, TARGET_DOUBT = 0.1, 1.0
# A small model gets a smaller error, if a run of about a second can give it.
_FINE_STDERR = 0.01

# The path has stretches; those where chains drift apart get more steps.
_N_STRETCHES, _EVEN_SHARE = 20, 0.2
_STEPS_PER_SCAN = 1000


@dataclass(frozen=True)
class Path:
    """The way between independent units with mean states ``rates`` and a network.

    ``report`` hears the direction, the steps done and the steps in all.
    """

    ops: Backend
    network: Network
    rates: Sequence[Array]
    report: Callable[[str, int, int], None] | None = None

    def anneal(
        self, betas: Array, start: int | Sequence[Array]
    ) -> tuple[Array, Array, list[Array]]:
        """Run ``start`` new chains along rising betas, or given states along falling.

        Return each chain's estimate of log Z, what each stretch added to it, and the
        last states. Forward, the exponential of an estimate has the mean Z.
        """
        ops, is_forward = self.ops, isinstance(start, int)
        n_chains = start if isinstance(start, int) else len(start[0])
        chains = TemperedChains(
            ops, self.network, self.rates, n_chains, stratified=True
        )
        if not isinstance(start, int):
            chains.restart(start)

        def step(beta: Array, harmony: Array) -> None:
            chains.measure(harmony)
            chains.move(beta)

        scan, betas = ops.scanner(step), betas.astype(ops.dtype)
        added, n_steps = np.zeros((_N_STRETCHES, n_chains)), len(betas) - 1
        report = partial(
            self.report or (lambda *_: None), "AIS" if is_forward else "RAISE"
        )
        edges = warped(np.linspace(0, 1, _N_STRETCHES + 1), self.rates)
        report(0, n_steps)
        if not is_forward:
            added[-1] += self._lost_in_rounding(chains.states)
        for first in range(0, n_steps, _STEPS_PER_SCAN):
            part = betas[first : first + _STEPS_PER_SCAN + 1]
            harmony = ops.load(np.zeros((len(part) - 1, n_chains, 1), ops.dtype))
            scan(part[1:].reshape(-1, 1, 1), harmony)
            widths = abs(np.diff(part.astype(np.float64)))
            stretch = np.searchsorted(edges[1:-1], (part[1:] + part[:-1]) / 2)
            np.add.at(added, stretch, widths[:, None] * ops.fetch(harmony)[..., 0])
            report(first + len(widths), n_steps)
        if is_forward:
            added[-1] += self._lost_in_rounding(chains.states)
        return added.sum(axis=0), added, chains.states

    def _lost_in_rounding(self, states: Sequence[Array]) -> Array | float:
        """Take the path's last step, from a quantized network to the true one."""
        if not self.network.is_quantized:
            return 0.0
        true = replace(self.network, layouts=()).harmony(self.ops, states)
        return self.ops.fetch(true - self.network.harmony(self.ops, states))


def estimate_partition(
    path: Path, data_states: Sequence[Array], n_steps: int | None = None
) -> LogPartition:
    """Anneal for ``n_steps``, or ever longer until the estimate can be trusted.

    From a single origin the error falls fastest with the length, unless modes are out
    of reach. So the clusters serve only if a short run shows that they do better.
    """
    lengths: Sequence[int] = run_lengths.DEFAULT.annealing
    if n_steps is not None:  # Short runs still find out where the steps are needed.
        lengths = (*(each for each in lengths if 4 * each <= n_steps), n_steps)
    network = path.network
    work = network.n_parameters + network.units[0].work_per_unit * sum(network.sizes)

    def is_precise(length: int, stderr: float) -> bool:
        is_cheap = 4 * length * work <= run_lengths.DEFAULT.cheap_annealing
        return n_steps is None and stderr <= (
            _FINE_STDERR if is_cheap else TARGET_STDERR
        )

    single = replace(path, rates=[np.atleast_2d(each)[:1] for each in path.rates])
    runs = _runs(single, data_states, lengths, N_CHAINS, is_precise)
    found = next(runs)
    if len(np.atleast_2d(path.rates[0])) > 1 and doubt(found) > TARGET_DOUBT:
        # Chains keep their cluster's weight however long they run, so more must.
        others = _runs(path, data_states, lengths, _CLUSTER_CHAINS, is_precise)
        if doubt(other := next(others)) < doubt(found) / 2:
            runs, found = others, other

    while found.n_steps < lengths[-1]:
        if is_precise(found.n_steps, found.stderr) and doubt(found) <= TARGET_DOUBT:
            break
        found = next(runs)
    return found


def doubt(found: LogPartition) -> float:
    """Measure how far the two directions disagree."""
    return abs(found.pessimistic - found.estimate)


def _runs(
    path: Path,
    data_states: Sequence[Array],
    lengths: Sequence[int],
    n_chains: int,
    is_precise: Callable[[int, float], bool],
) -> Iterator[LogPartition]:
    """Anneal for each length, on a schedule from the run before.

    A run between the first and the last is reversed and yielded only if it is precise.
    """
    shares = np.full(_N_STRETCHES, 1 / _N_STRETCHES)
    picks = np.arange(N_REVERSE_CHAINS) % len(data_states[0])
    start = [each[picks] for each in data_states]
    for length in lengths:
        betas = warped(_schedule(shares, length), path.rates)
        log_weights, added, _ = path.anneal(betas, n_chains)
        estimate = float(logsumexp(log_weights) - np.log(n_chains))
        weights = np.exp(log_weights - estimate)
        stderr = float(weights.std(ddof=1) / np.sqrt(n_chains))
        size = float(n_chains / np.mean(weights**2))
        if length in (lengths[0], lengths[-1]) or is_precise(length, stderr):
            pessimistic = float(path.anneal(betas[::-1], start)[0].mean())
            yield LogPartition(estimate, stderr, size, "ais", pessimistic, length)
        shares = _better_shares(shares, added)


def _schedule(shares: Array, n_steps: int) -> Array:
    """Spread places from 0 to 1, giving each stretch its share of the steps."""
    done = np.concatenate([[0], np.cumsum(shares)])
    places = np.linspace(0, done[-1], n_steps + 1)
    return np.interp(places, done, np.linspace(0, 1, len(done)))


def _better_shares(shares: Array, added: Array) -> Array:
    """Minimise the weights' variance, which in a stretch falls as 1 / its steps."""
    need = added.std(axis=1) * np.sqrt(shares) + np.finfo(float).tiny
    better: Array = (1 - _EVEN_SHARE) * need / need.sum() + _EVEN_SHARE / len(need)
    return better
