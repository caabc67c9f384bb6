"""The unrestricted Boltzmann machine."""

from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array, Backend
from ..._data.rows import Rows
from ..._model.network import Network
from ..._model.units import CoupledUnits
from ..._training.defaults import resolve
from ..._training.generative import train
from ..._training.loop.journal import Journal
from ..._training.options import Options
from ..._training.starts import initial_coupled_state
from ..._training.state import State
from ..common.base import BlockFunction
from ..common.option_checks import check_count, check_mean_field_steps, check_options
from ..common.validation import draw_seed
from .undirected import UndirectedModel


class BoltzmannMachine(UndirectedModel):
    """Boltzmann machine in which every unit is joined to every other.

    Chains update one unit at a time, and the features are mean-field means. With no
    hidden units it fits an Ising model.

    Parameters
    ----------
    n_components : int, default=64
        Number of hidden units; 0 is allowed.
    n_mean_field_steps : int, default=10
        Sweeps over the hidden units, in training and in `transform`; at most 10,000.
    learning_rate, batch_size, n_iter, algorithm, n_gibbs_steps, n_temperatures, \
optimizer, momentum, schedule, l1_decay, l2_decay, center, shuffle, early_stopping, \
validation_fraction, n_iter_no_change, warm_start, device, verbose, random_state
        As on `BernoulliRBM`. Adam with some ``l1_decay`` often gives the best density.

    Attributes
    ----------
    weights_ : ndarray of shape (n_units, n_units)
        Symmetric with a zero diagonal, visible units first. They are for states 0
        and 1; between spins of -1 and +1 the couplings are a quarter as large.
    intercept_ : ndarray of shape (n_units,)
        The biases.
    history_ : list of dict
        As on `BernoulliRBM`, without ``pseudo_likelihood``.
    input_range_, learning_rate_, batch_size_, n_iter_, random_state_, n_features_in_, \
feature_names_in_
        As on `BernoulliRBM`.

    Examples
    --------
    >>> from skboltz import BoltzmannMachine
    >>> X = [[0, 0], [0, 0], [0, 1], [1, 0], [1, 1], [1, 1]] * 100
    >>> ising = BoltzmannMachine(0, random_state=0).fit(X)
    >>> print(ising.weights_[0, 1].round())  # log(4)
    1.0
    """

    weights_: Array
    intercept_: Array

    def __init__(
        self,
        n_components: int = 64,
        *,
        n_mean_field_steps: int = 10,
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
        self.n_mean_field_steps = n_mean_field_steps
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
        self.center = center
        self.shuffle = shuffle
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def inverse_transform(self, X: Any) -> Array:
        """Compute the mean input that goes with hidden features, by mean-field.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_components)
            Features as `transform` returns them.

        Returns
        -------
        X_original : ndarray of shape (n_samples, n_features)
            In the input's units.
        """
        check_is_fitted(self)
        if not self._n_features_out:
            raise ValueError("With n_components=0 there are no features to invert.")
        return super().inverse_transform(X)

    def _check_layers(self) -> tuple[list[int], list[Options]]:
        n_hidden = check_count(self.n_components, "n_components", 0)
        return [n_hidden], [check_options(self.get_params())]

    def _n_weights(self, sizes: list[int]) -> int:
        return sum(sizes) ** 2

    def _train(
        self,
        rows: Rows,
        dtype: type,
        journal: Journal,
        *,
        resume: bool,
        streaming: bool,
    ) -> None:
        ((n_hidden,), (options,)), n_steps = self._check_layers(), self._n_steps()
        if resume:
            state = self._state().having_seen(rows, add=streaming)
        else:
            seed = draw_seed(self._start_streams())
            state = initial_coupled_state(rows, n_hidden, seed)
        options = resolve(options, state, streaming)

        def store(model: Self, state: State) -> None:
            network, n_visible = state.network, rows.n_features
            weights = block_diag(*(units.parameters[0] / 2 for units in network.units))
            if n_hidden:
                weights[:n_visible, n_visible:] = network.weights[0]
            model.weights_ = (weights + weights.T).astype(dtype)
            model.intercept_ = np.hstack(network.biases)[0].astype(dtype)
            model._store(state, journal.history, options)

        keep = self._keeping(journal, store)
        keep(
            train(
                state,
                rows,
                [options],
                journal,
                streaming=streaming,
                n_mean_field=n_steps,
            )
        )

    def _n_steps(self) -> int:
        return check_mean_field_steps(self.n_mean_field_steps)

    def _network(self) -> Network:
        visible, hidden = slice(self.n_features_in_), slice(self.n_features_in_, None)
        layers = [visible, hidden] if self._n_features_out else [visible]
        return Network(
            [self.weights_[visible, each] for each in layers[1:]],
            [self.intercept_[None, each] for each in layers],
            [CoupledUnits(weights=self.weights_[each, each]) for each in layers],
        )

    def _encoder(self, ops: Backend) -> BlockFunction:
        if not self._n_features_out:
            return lambda visible: ops.zeros(visible.shape[0], 1)[:, :0]
        return super()._encoder(ops)

    @property
    def _hidden_biases(self) -> list[Array]:
        return [self.intercept_[self.n_features_in_ :]]

    @property
    def _n_features_out(self) -> int:
        return len(self._hidden_biases[0])
