"""What RBMs, DBMs and unrestricted machines share: one network with one energy."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array, Backend
from ..._evaluation import annealing, partition
from ..._evaluation.bounds import undirected_bound
from ..._evaluation.partition import LogPartition
from ..._inference.gibbs import states_near
from ..._inference.mean_field import hidden_means
from ..._inference.sampling import draw_rows
from ..._messages import warn
from ..._model.network import Network
from ..._model.units import Units
from ..._training.loop.journal import Figures
from ..._training.options import Options
from ..._training.state import State
from ..common.base import BlockFunction
from ..common.option_checks import check_auto_or_count, check_choice, check_verbose
from ..common.progress import show_annealing
from ..common.validation import draw_seed
from .base import DensityModel
from .flaws import digest, find_flaw

# An estimate of log Z that stays this uncertain gets a warning.
_POOR_STDERR = 0.3


class UndirectedModel(DensityModel):
    """A density model whose fitted attributes make up one `Network`."""

    def log_partition(
        self,
        method: str = "auto",
        *,
        n_steps: int | str = "auto",
        X: Any = None,
        random_state: Any = None,
    ) -> LogPartition:
        """Compute log Z. The result is kept until the parameters change.

        With ``verbose``, annealing shows its progress.

        Parameters
        ----------
        method : {"auto", "exact", "ais"}, default="auto"
            "exact" goes through all states of at most 25 units: an RBM's smaller
            layer, a DBM's odd or even layers, or all of an unrestricted machine.
            "ais" is annealed importance sampling from the data's base rates, checked
            by its reverse (RAISE). "auto" is "exact" if that takes a few seconds.
        n_steps : int or "auto", default="auto"
            The length of the annealing. "auto" grows from 1,000 to 64,000, until the
            two directions agree within 1 nat and the standard error is 0.1, or for a
            small model 0.01 if that is quick.
        X : {array-like, sparse matrix} of shape (n_samples, n_features), default=None
            Rows of which 32 start the reverse chains. By default training rows do;
            in a model from ``from_parameters``, its own samples.
        random_state : int, RandomState or Generator, default=None
            By default a seed that is fixed in `fit`.

        Returns
        -------
        log_partition : LogPartition
            A named tuple with ``estimate``, ``stderr`` and ``pessimistic``.

        Warns
        -----
        ConvergenceWarning
            If the standard error is over 0.3, or the two directions disagree.
        """
        check_is_fitted(self)
        n_steps = check_auto_or_count(n_steps, "n_steps")
        return self._log_partition(method, n_steps, X, random_state)

    def _log_partition(
        self,
        method: str,
        n_steps: int | str,
        X: Any,
        random_state: Any,
        *,
        warns: bool = True,
    ) -> LogPartition:
        state = self._state()
        if check_choice(method, "method", ["auto", "exact", "ais"]) == "auto":
            is_quick = partition.is_quick_to_enumerate(state.network)
            method = "exact" if is_quick else "ais"
        seed = state.seed if random_state is None else draw_seed(random_state)
        rng, visible = np.random.default_rng([seed, state.n_epochs, 2]), []
        if X is not None:
            rows = self._read(X)
            picks = rng.permutation(len(rows))[: annealing.N_REVERSE_CHAINS]
            visible = [rows.read(picks)]

        key = (
            f"{method} {n_steps} {seed} {digest([*state.network.parameters, *visible])}"
        )
        key += "" if warns or method == "exact" else " unchecked"
        if key not in self._log_partitions:
            if method == "exact":
                found = partition.enumerate_partition(state.network)
            else:
                length = None if n_steps == "auto" else int(n_steps)
                found = self._anneal(state, rng, length, *visible)
                if warns:
                    _warn_if_unreliable(found)
            self._log_partitions[key] = list(found)
        return LogPartition(*self._log_partitions[key])

    @abstractmethod
    def _network(self) -> Network:
        """View the fitted attributes as a network."""

    def _n_steps(self) -> int:
        """Count the sweeps of mean-field."""
        return 1

    def _state(self) -> State:
        return State(self._network(), **self._progress)

    def _store(
        self, state: State, history: list[Figures], options: Options | None = None
    ) -> None:
        """Assign the fitted attributes that are not parameters of the network."""
        self.n_iter_, self.history_ = state.n_epochs, history
        self._progress = state.progress()
        self._log_partitions: dict[str, list[Any]] = {}
        if options is not None:
            self.learning_rate_ = options.learning_rate
            self.batch_size_ = options.batch_size

    def _layered_network(self, weights: list[Array], biases: list[Array]) -> Network:
        visible = self._visible_units()
        rows = [np.atleast_2d(each) for each in biases]
        return Network(weights, rows, [visible, *[Units()] * len(weights)])

    def _inferrer(
        self, ops: Backend, *, downward: bool = False
    ) -> tuple[Network, Callable[[Array], list[Array]]]:
        """Copy the network; build the function from one end to all layers' means."""
        state, n_steps = self._state(), self._n_steps()
        network, start = state.network.copy_to(ops), list(map(ops.copy, state.offsets))
        if downward:
            network, start = network.flipped(), start[::-1]
        return network, lambda end: [
            end,
            *hidden_means(ops, network, end, start, n_steps),
        ]

    def _encoder(self, ops: Backend) -> BlockFunction:
        _, infer = self._inferrer(ops)
        return lambda visible: infer(visible)[-1]

    def _decoder(self, ops: Backend) -> BlockFunction:
        _, infer = self._inferrer(ops, downward=True)
        return lambda top: infer(top)[-1]

    def _numerator(self, ops: Backend) -> BlockFunction:
        network, infer = self._inferrer(ops)
        return lambda visible: undirected_bound(ops, network, infer(visible))

    def _normalizer(self, rough: bool = False) -> LogPartition:
        if rough:
            return self._log_partition(
                "auto", annealing.LENGTHS[0], None, None, warns=False
            )
        return self.log_partition()

    def _bottom_state(self) -> State:
        return self._state()

    def _flaw(self, conditional: bool = False) -> str | None:
        return find_flaw(self._backend(), self._state(), self._log_partitions)

    def _draw(
        self, ops: Backend, out: Array, n_steps: int, given: Array | None
    ) -> None:
        state = self._state()
        draw_rows(ops, state.network, state.path_rates(), out, n_steps, given)

    def _anneal(
        self,
        state: State,
        rng: np.random.Generator,
        n_steps: int | None,
        visible: Array | None = None,
    ) -> LogPartition:
        ops, starts = self._backend(), state.data_states
        ops.seed(rng)
        if visible is not None:
            network, infer = self._inferrer(ops)
            starts = states_near(ops, network, infer(ops.load(visible)))
        network, show = state.network.fixed_on(ops), show_annealing(type(self).__name__)
        with show if check_verbose(self.verbose) else nullcontext() as report:
            path = annealing.Path(ops, network, state.path_rates(), report)
            return annealing.estimate_partition(path, starts, n_steps)


def _warn_if_unreliable(found: LogPartition) -> None:
    gap = abs(found.pessimistic - found.estimate)
    if not (found.stderr <= _POOR_STDERR and gap <= annealing.TARGET_GAP):
        warn(
            f"The estimate of log Z is unreliable: AIS gives {found.estimate:.2f} "
            f"(standard error {found.stderr:.2f}) and reverse AIS "
            f"{found.pessimistic:.2f}, so likelihoods may be too high. Call "
            f"log_partition with n_steps over {found.n_steps}, or train a model "
            "that mixes better: early_stopping=True, algorithm='pt', more "
            "n_gibbs_steps or some l2_decay.",
            ConvergenceWarning,
        )
