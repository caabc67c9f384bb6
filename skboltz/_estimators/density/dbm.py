"""The deep Boltzmann machine."""

from functools import partial
from typing import Any, Self

import numpy as np

from ..._backend import Array, Backend
from ..._data.rows import Rows
from ..._inference.mean_field import pass_down
from ..._model.network import Network
from ..._model.perceptron import Perceptron
from ..._training.defaults import resolve_joint
from ..._training.generative import train
from ..._training.loop.journal import Journal
from ..._training.pretraining import pretrain_dbm
from ..._training.starts import with_idle_layer
from ..._training.state import State
from ..common.base import BlockFunction
from ..common.option_checks import (
    check_auto_or_count,
    check_auto_or_rate,
    check_mean_field_steps,
)
from .deep import HiddenLayers, PerLayer
from .undirected import UndirectedModel


class DBMTransformer(HiddenLayers, UndirectedModel):
    """Deep Boltzmann machine: each hidden layer hears the layers below and above.

    The layers are pretrained as RBMs that make up for their missing neighbours, and
    then trained jointly, with mean-field for the data and persistent chains for the
    model. The features are mean-field means.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(512, 256)
        Units in each hidden layer, from the bottom up.
    output : {"all", "last"}, default="all"
        Whether `transform` returns all hidden layers side by side, or the top one.
    visible : {"bernoulli", "gaussian"}, default="bernoulli"
        The visible units: those of `BernoulliRBM`, or of `GaussianRBM` for real values.
    init : {"layerwise", "rbm"}, default="layerwise"
        "layerwise" pretrains every layer, which suits features. "rbm" pretrains the
        first as a plain RBM and leaves the others to joint training, so that the
        likelihood bound starts at that RBM's.
    n_mean_field_steps : int, default=10
        Sweeps of mean-field updates, in training and in `transform`; at most 10,000.
    n_joint_iter : int or "auto", default="auto"
        Epochs of joint training. "auto" is the first layer's ``n_iter`` if that is
        a number, and otherwise half of what it resolves to.
    joint_learning_rate : float or "auto", default="auto"
        The rate of joint training. "auto" is a fiftieth of what an RBM would use.
    learning_rate, batch_size, n_iter, algorithm, n_gibbs_steps, n_temperatures, \
optimizer, momentum, schedule, l1_decay, l2_decay, sparsity_target, sparsity_cost, \
dropout, center, shuffle, early_stopping, validation_fraction, n_iter_no_change
        Options for pretraining, as on `BernoulliRBM`. Each is one value for all
        layers, or a sequence with one for each. Joint training keeps each layer's
        decay and sparsity, has no dropout, and takes the rest from the first layer.
        "cd" applies to pretraining alone, and "pt" to joint training alone.
    warm_start : bool, default=False
        Whether `fit` goes on with the joint training of the fitted model.
    device, verbose
        As on `BernoulliRBM`.
    random_state : int, RandomState or Generator, default=None
        Seeds training and sampling.

    Attributes
    ----------
    coefs_ : list of ndarray of shape (n_below, n_above)
        The weights between neighbouring layers.
    intercepts_ : list of ndarray
        The biases of each layer, the visible one first.
    precision_ : ndarray of shape (n_features,)
        With Gaussian visible units, as on `GaussianRBM`.
    learning_rate_ : float
        The rate at which joint training started.
    batch_size_ : int
        The batch size of joint training.
    n_iter_ : int
        Epochs of joint training so far.
    history_ : list of dict
        For each epoch: ``stage`` ("layer 1", ..., "joint"), ``epoch``,
        ``learning_rate``, ``reconstruction_error`` and ``hidden_activity``.
    input_range_ : ndarray of shape (2, n_features)
        The input values that stand for 0 and for 1 in each column.
    random_state_ : RandomState
        The stream that `sample` uses.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the input had any.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skboltz import DBMTransformer
    >>> dbm = DBMTransformer((64, 32), n_iter=5, random_state=0)
    >>> dbm.fit_transform(load_digits().data / 16).shape
    (1797, 96)
    """

    coefs_: list[Array]
    intercepts_: list[Array]

    def __init__(
        self,
        hidden_layer_sizes: PerLayer[int] = (512, 256),
        *,
        output: str = "all",
        visible: str = "bernoulli",
        init: str = "layerwise",
        n_mean_field_steps: int = 10,
        n_joint_iter: int | str = "auto",
        joint_learning_rate: float | str = "auto",
        learning_rate: PerLayer[float | str] = "auto",
        batch_size: PerLayer[int | str] = "auto",
        n_iter: PerLayer[int | str] = "auto",
        algorithm: PerLayer[str] = "pcd",
        n_gibbs_steps: PerLayer[int | str] = "auto",
        n_temperatures: PerLayer[int] = 16,
        optimizer: PerLayer[str] = "sgd",
        momentum: PerLayer[float] = 0.0,
        schedule: PerLayer[str] = "auto",
        l1_decay: PerLayer[float] = 0.0,
        l2_decay: PerLayer[float] = 0.0,
        sparsity_target: PerLayer[float | None] = None,
        sparsity_cost: PerLayer[float] = 1.0,
        dropout: PerLayer[float] = 0.0,
        center: PerLayer[bool] = True,
        shuffle: PerLayer[bool] = True,
        early_stopping: PerLayer[bool] = False,
        validation_fraction: PerLayer[float] = 0.1,
        n_iter_no_change: PerLayer[int] = 20,
        warm_start: bool = False,
        device: str = "cpu",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.output = output
        self.visible = visible
        self.init = init
        self.n_mean_field_steps = n_mean_field_steps
        self.n_joint_iter = n_joint_iter
        self.joint_learning_rate = joint_learning_rate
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

    def _train(
        self,
        rows: Rows,
        dtype: type,
        journal: Journal,
        *,
        resume: bool,
        streaming: bool,
    ) -> None:
        sizes, layers = self._check_layers()
        n_steps = self._n_steps()
        n_iter = check_auto_or_count(self.n_joint_iter, "n_joint_iter", 0)
        rate = check_auto_or_rate(self.joint_learning_rate, "joint_learning_rate")
        if resume:
            state = self._state().having_seen(rows, add=streaming)
        else:
            rng = self._start_streams()
            depth = 1 if self._starts_as_rbm() else len(sizes)
            state = pretrain_dbm(
                rows, sizes[:depth], layers[:depth], rng, journal, streaming=streaming
            )
            for size in sizes[depth:]:
                state = with_idle_layer(state, size, rng)
        layers = resolve_joint(layers, rate, n_iter, state, streaming)

        def store(model: Self, state: State) -> None:
            network = state.network
            model.coefs_ = [np.array(each, dtype) for each in network.weights]
            model.intercepts_ = [np.array(each[0], dtype) for each in network.biases]
            model._store_precision(network, dtype)
            model._store(state, journal.history, layers[0])

        keep, stage = self._keeping(journal, store), journal.for_stage("joint")
        jointly = partial(
            train, state, rows, layers, stage, streaming=streaming, n_mean_field=n_steps
        )
        keep(journal.see_through(jointly))

    def _unrolled(self) -> Perceptron:
        biases = [each[None] for each in self.intercepts_[1:]]
        return Perceptron(self.coefs_, biases, [each.T for each in self.coefs_[1:]])

    def _n_steps(self) -> int:
        return check_mean_field_steps(self.n_mean_field_steps)

    def _network(self) -> Network:
        return self._layered_network(self.coefs_, self.intercepts_)

    def _encoder(self, ops: Backend) -> BlockFunction:
        _, infer = self._inferrer(ops)
        return lambda visible: self._select(infer(visible)[1:], ops.xp)

    def _decoder(self, ops: Backend) -> BlockFunction:
        if not self._outputs_all():
            return super()._decoder(ops)
        bottom = [self._network().bottom().copy_to(ops)]
        return lambda features: pass_down(ops, bottom, self._first_layer(features))

    @property
    def _hidden_biases(self) -> list[Array]:
        return self.intercepts_[1:]
