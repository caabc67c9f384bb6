"""One update on Monte Carlo maximum likelihood, from chains with importance weights.

Chains that cannot move between modes still estimate the model's statistics, if each
has a weight that follows the changes in its energy (Geyer and Thompson 1992; Neal
2001). With statistics ``s`` and log-weights ``w``, a change ``d`` of the parameters
adds to the log-likelihood

    d . mean(s of the rows) - log sum(exp(w + d . s of the chains)) + constant.

The step maximises that less ``|d|**2 / (2 * rate)``. It is the usual gradient step, but
with the weights that the chains have *after* it. So it cannot overshoot, even where a
mode's weight answers a change thousands of times as strongly as anything else does.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ..._backend import Array, Backend
from ..._data.rows import blocks
from ..._evaluation.partition import log_marginals
from ..._inference.gibbs import resample
from ..._machines.state import State
from ..options import Options
from .contrastive import Update

# The share of the chains' weight that Newton's method may leave misplaced.
_TOLERANCE = 0.005
# A bound on its iterations, and on the halvings of any step.
_MAX_ITERATIONS = 30
# A step is halved if this share of the weight is not where the kernel put it, and the
# next one may be longer by a factor.
_TRUSTED, _GROWTH = 0.25, 1.5
# With fewer, the model learns to avoid the chains' own states rather than their modes.
N_GIBBS_STEPS = 10
# Chains are resampled when their effective number falls below this share.
_EVEN_SHARE = 0.5


class ProximalUpdate(Update):
    """The state's chains are draws from the model if they count by ``log_weights``.

    ``bias_speed`` multiplies the rate of the visible biases.
    """

    def __init__(
        self,
        ops: Backend,
        state: State,
        layers: Sequence[Options],
        has_missing: bool,
        log_weights: Array,
        batch_size: int,
        bias_speed: float = 1.0,
    ) -> None:
        plain = replace(
            layers[0],
            batch_size=batch_size,
            algorithm="pcd",
            n_gibbs_steps=N_GIBBS_STEPS,
            optimizer="sgd",
            momentum=0.0,
            dropout=0.0,
            center=True,
            binarizes=True,
            restart_chance=0.0,
        )
        n_chains = len(log_weights)
        layers = [plain, *layers[1:]]
        super().__init__(
            ops, state, layers, has_missing, stays_continuous=True, n_chains=n_chains
        )
        self._log_weights, self._log_shares = log_weights, np.zeros(n_chains)
        self._trusted_rate = np.inf
        # A unit's weights move its field as fast as its neighbours vary. Its bias gets
        # that speed too, or the weights would have to do the bias's work.
        variances = [0, state.visible_variance, *state.spreads, 0]
        self._speeds = [
            1 + below + above
            for below, above in zip(variances, variances[2:], strict=False)
        ]
        self._speeds[0] *= bias_speed
        self._advance = ops.scanner(self._take_gibbs_steps)

    @property
    def chances(self) -> Array:
        """The chains' weights, as they add up to 1."""
        return np.exp(_normalized(self._log_weights))

    def step(self, rows: Array, rate: float) -> None:
        ops, network, size = self.ops, self.network, len(rows)
        self._advance(np.zeros((1, 1), np.uint8))
        self._take_batch(ops.load(rows), ops.load(np.arange(size, dtype=np.int64)))
        for offset, means in zip(self.offsets[1:], self._data[1:], strict=True):
            ops.matmul(offset, ops.copy(np.full(size, 1 / size)), means)

        parts = blocks(size, 4 * len(self._log_weights))
        kernels = (self._kernel([each[part] for each in self._data]) for part in parts)
        pull = sum(each.sum(axis=1, dtype=np.float64) for each in kernels) / size
        kernel = self._kernel(self._model).astype(np.float64)
        old, before = network.copy_to(ops), self._log_marginals()
        # The kernel takes the hidden means as fixed, which holds for short steps only.
        rate = min(rate, self._trusted_rate)
        for _ in range(_MAX_ITERATIONS):
            self._log_shares = implicit_log_shares(
                self._log_weights + rate * pull, rate * kernel, self._log_shares
            )
            self._ascend_with(shares := np.exp(self._log_shares), rate)
            log_weights = _normalized(
                self._log_weights + self._log_marginals() - before
            )
            if _misplaced(log_weights, shares) < _TRUSTED:
                break
            rate /= 2
            for values, start in zip(network.parameters, old.parameters, strict=True):
                values[...] = start
        self._log_weights, self._trusted_rate = log_weights, _GROWTH * rate

    def _take_gibbs_steps(self, _: Array) -> None:
        self._refresh_layouts()
        resample(self.ops, self._for_chains, self.chains, 1)
        self._run_chains()
        # The gradient needs the means under the exact weights.
        resample(self.ops, self.network, self.chains, 1, self._model)

    def resample_if_uneven(self, rng: np.random.Generator) -> None:
        """Copy heavy chains in place of light ones, once few carry most of the weight.

        Chains are picked by the roots of their weights, and keep the other root. So a
        mode that is light for now keeps some chains, and can still grow.
        """
        n_chains = len(self._log_weights)
        if 1 / np.square(self.chances).sum() > _EVEN_SHARE * n_chains:
            return
        roots = self._log_weights / 2
        edges = n_chains * np.cumsum(np.exp(_normalized(roots)))[:-1]
        picks = np.searchsorted(edges, np.arange(n_chains) + rng.random())
        for layer in self.chains:
            layer[...] = self.ops.copy(self.ops.fetch(layer)[picks])
        self._log_weights = self._log_shares = _normalized(roots[picks])

    def _ascend_with(self, shares: Array, rate: float) -> None:
        ops, signs, size = self.ops, self._signs, len(self._data[0])
        signs[:size], signs[size:-1] = 1 / size, ops.copy(-shares[:, None])
        self._ascend(ops.copy(np.full(1, rate)))
        layers = self._tables, self.network.biases, self._speeds
        for table, bias, speed in zip(*layers, strict=True):
            ops.matmul(bias, float(rate * (speed - 1)) * signs.T, table, bias)

    def _log_marginals(self) -> Array:
        """Score the chains, with the odd layers summed out."""
        stride = 2 if self.network.factorizes else 1
        listed = range(0, len(self._model), stride)
        return log_marginals(self.ops, self.network, listed, self._model)

    def _kernel(self, states: Sequence[Array]) -> Array:
        """Multiply each chain's centred statistics by those of each of some states."""
        ops, shape = self.ops, (len(self._log_weights), len(states[0]))
        total, products = ops.zeros(*shape), []
        layers = self.network.units, self._model, states, self.offsets, self._speeds
        for units, left, right, offset, speed in zip(*layers, strict=True):
            products.append(inner := ops.zeros(*shape))
            ops.matmul(inner, left - offset, (right - offset).T)
            ops.multiply_add(total, inner, float(speed), total)
            units.add_parameter_kernel(ops, total, left, right, offset)
        for below, above in pairwise(products):
            ops.multiply_add(total, below, above, total)
        return ops.fetch(total)


def implicit_log_shares(pull: Array, kernel: Array, start: Array) -> Array:
    """Solve ``shares = softmax(pull - kernel @ shares)`` by Newton's method.

    That is the minimum of a convex function, the dual of the step's objective.
    """

    def evaluate(logits: Array) -> tuple[Array, Array, float]:
        shares = np.exp(logs := _normalized(logits))
        push = _times(kernel, shares)
        return logs, pull - push, float(shares @ (logs - pull + push / 2))

    logs, wanted, value = evaluate(start)
    for _ in range(_MAX_ITERATIONS):
        if _misplaced(_normalized(wanted), np.exp(logs)) < _TOLERANCE:
            break
        direction = _newton_direction(kernel, np.exp(logs), wanted - logs)
        for halvings in range(_MAX_ITERATIONS):
            if (trial := evaluate(logs + direction / 2**halvings))[2] <= value:
                break
        logs, wanted, value = trial
    return logs


def _newton_direction(kernel: Array, shares: Array, residual: Array) -> Array:
    """Solve ``(1 + kernel @ C) x = residual`` for the softmax's Jacobian ``C``.

    Splitting ``C = R @ R.T`` makes the system symmetric, for conjugate gradients.
    """
    roots = np.sqrt(shares)

    def root_transposed(values: Array) -> Array:
        product: Array = roots * (values - shares @ values)
        return product

    def kernel_root(values: Array) -> Array:
        return _times(kernel, roots * values - shares * (roots @ values))

    system = LinearOperator(
        kernel.shape, lambda y: y + root_transposed(kernel_root(y)), dtype=float
    )
    solved, _ = cg(
        system, root_transposed(residual), rtol=_TOLERANCE, maxiter=len(roots)
    )
    return residual - kernel_root(solved)


def _times(matrix: Array, vector: Array) -> Array:
    product: Array = np.einsum("ij,j->i", matrix, vector)  # BLAS would wake threads.
    return product


def _misplaced(log_shares: Array, shares: Array) -> float:
    return float(abs(np.exp(log_shares) - shares).sum() / 2)


def _normalized(logits: Array) -> Array:
    shifted: Array = logits - logits.max()
    shifted -= np.log(np.exp(shifted).sum())
    return shifted
