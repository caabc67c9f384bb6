"""What restricted Boltzmann machines share, whatever their visible units."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_array

from ..._backend import Array, Backend
from ..._data.codecs.unit_interval import is_identity, to_input_units, unit_map
from ..._data.rows import Rows
from ..._inference.gibbs import sample_above
from ..._model.network import Network, free_energy
from ..._model.perceptron import Perceptron
from ..._model.units import Units, visible_units
from ..._training.defaults import resolve
from ..._training.generative import train
from ..._training.loop.journal import Journal
from ..._training.options import Options
from ..._training.starts import adopted_state, initial_state
from ..._training.state import State
from ..common.base import BlockFunction
from ..common.lazy import lazy_on_dask
from ..common.option_checks import check_count, check_options
from ..common.validation import draw_seed
from .undirected import UndirectedModel


class RestrictedModel(UndirectedModel):
    """One hidden layer of binary units. Options are described on `BernoulliRBM`."""

    components_: Array
    intercept_visible_: Array
    intercept_hidden_: Array
    h_samples_: Array

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        algorithm: str = "pcd",
        n_gibbs_steps: int | str = "auto",
        n_temperatures: int = 16,
        optimizer: str = "sgd",
        momentum: float = 0.0,
        schedule: str = "auto",
        l1_decay: float = 0.0,
        l2_decay: float = 0.0,
        sparsity_target: float | None = None,
        sparsity_cost: float = 1.0,
        dropout: float = 0.0,
        center: bool = True,
        shuffle: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 20,
        warm_start: bool = False,
        device: str = "cpu",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.algorithm = algorithm
        self.n_gibbs_steps = n_gibbs_steps
        self.n_temperatures = n_temperatures
        self.optimizer = optimizer
        self.momentum = momentum
        self.schedule = schedule
        self.l1_decay = l1_decay
        self.l2_decay = l2_decay
        self.sparsity_target = sparsity_target
        self.sparsity_cost = sparsity_cost
        self.dropout = dropout
        self.center = center
        self.shuffle = shuffle
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    @lazy_on_dask
    def free_energy(self, X: Any) -> Array:
        """Compute F(x), where p(x) = exp(-F(x)) / Z.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        free_energy : ndarray of shape (n_samples,)
        """
        energy = self._free_energy(self._read(X))
        energy += self._log_volume()
        return energy

    def gibbs(self, v: Any) -> Array:
        """Take one Gibbs step: draw hidden states given ``v``, then visible ones.

        Parameters
        ----------
        v : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to start from.

        Returns
        -------
        v_new : ndarray of shape (n_samples, n_features)
            In the input's units; boolean for binary units on data in [0, 1].
        """
        rows = self._read(v)
        ops = self._backend(self._dtype)
        ops.seed(self._sampling_stream(None))
        rbm = self._network().copy_to(ops)

        def step(visible: Array) -> Array:
            return sample_above(ops, rbm.flipped(), sample_above(ops, rbm, visible))

        states = rows.apply(ops.on_numpy(step), self._dtype, rbm.sizes[1])
        if is_identity(self.input_range_) and not self._is_real:
            return states.astype(bool)
        return to_input_units(states, self.input_range_)

    @classmethod
    def _adopt(
        cls,
        components: Any,
        visible: Any,
        hidden: Any,
        means: Any,
        precision: Any = None,
    ) -> Self:
        floats = [np.float64, np.float32]
        components = check_array(components, dtype=floats, input_name="components")
        n_hidden, n_features = components.shape
        biases = [
            _check_row(visible, "intercept_visible", n_features),
            _check_row(hidden, "intercept_hidden", n_hidden),
        ]
        if precision is not None:
            precision = _check_row(precision, "precision", n_features)
            if precision.min() <= 0:
                raise ValueError("precision must be positive.")
        if means is not None:
            means = _check_row(means, "visible_mean", n_features)
            if precision is None and (means.min() < 0 or means.max() > 1):
                raise ValueError("visible_mean must lie in [0, 1].")

        rbm = cls(n_hidden, random_state=0)
        network = Network([components.T], biases, [visible_units(precision), Units()])
        state = adopted_state(network, means, draw_seed(rbm._start_streams()))
        rbm.n_features_in_, rbm.input_range_ = n_features, unit_map(n_features)
        rbm._is_real = network.is_gaussian
        rbm._store_network(state, components.dtype.type)
        rbm._store(state, [])
        return rbm

    def _check_layers(self) -> tuple[list[int], list[Options]]:
        n_hidden = check_count(self.n_components, "n_components")
        return [n_hidden], [check_options(self.get_params())]

    def _train(
        self,
        rows: Rows,
        dtype: type,
        journal: Journal,
        *,
        resume: bool,
        streaming: bool,
        start: Callable[[Rows, int, int], State] = initial_state,
        grey: bool | None = None,
        **finishing: Any,
    ) -> None:
        """Train; an outer estimator may say how to finish, by fields of `Options`."""
        (n_hidden,), (options,) = self._check_layers()
        if resume:
            state = self._state().having_seen(rows, add=streaming)
        else:
            state = start(rows, n_hidden, draw_seed(self._start_streams()))
        options = resolve(options, state, streaming, rows.observed_share)
        options = replace(options, **finishing)

        def store(model: Self, state: State) -> None:
            model._store_network(state, dtype)
            model._store(state, journal.history, options)

        keep = self._keeping(journal, store)
        keep(train(state, rows, [options], journal, streaming=streaming, grey=grey))

    def _holding(self, state: State, dtype: type) -> Self:
        """Copy the model, with a state that was trained elsewhere."""
        model = copy.copy(self)
        model._store_network(state, dtype)
        model._store(state, getattr(self, "history_", []))
        return model

    def _store_network(self, state: State, dtype: type) -> None:
        (weights,), (visible, hidden) = state.network.weights, state.network.biases
        self.components_ = np.array(weights, dtype, order="C").T
        self.intercept_visible_ = np.array(visible[0], dtype)
        self.intercept_hidden_ = np.array(hidden[0], dtype)
        self.h_samples_ = np.array(state.chains[1], dtype)
        self._store_precision(state.network, dtype)

    def _state(self) -> State:
        state = super()._state()
        return replace(state, chains=[state.chains[0], self.h_samples_])

    def _network(self) -> Network:
        biases = [self.intercept_visible_, self.intercept_hidden_]
        return self._layered_network([self.components_.T], biases)

    def _unrolled(self) -> Perceptron:
        return Perceptron([self.components_.T], [self.intercept_hidden_[None]])

    def _on_backend(
        self, function: Callable[[Backend, Network, Array], Array]
    ) -> Callable[[Backend], BlockFunction]:
        return lambda ops: partial(function, ops, self._network().copy_to(ops))

    def _free_energy(self, rows: Rows) -> Array:
        return self._evaluate(rows, self._on_backend(free_energy), takes_sparse=True)

    def _log_numerators(self, rows: Rows) -> Array:
        energy = self._free_energy(rows)
        return np.negative(energy, out=energy)

    @property
    def _hidden_biases(self) -> list[Array]:
        return [self.intercept_hidden_]

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def _check_row(values: Any, name: str, size: int) -> Array:
    row: Array = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    if row.shape != (size,):
        raise ValueError(
            f"{name} has shape {row.shape}, but components calls for ({size},). "
            "components has one row for each hidden unit."
        )
    return row[None]
