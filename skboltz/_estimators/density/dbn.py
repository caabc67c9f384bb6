"""The deep belief network."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..._backend import Array, Backend
from ..._data.codecs.unit_interval import unit_map
from ..._data.rows import Rows, blocks
from ..._evaluation.bounds import belief_bound
from ..._evaluation.partition import LogPartition
from ..._inference.gibbs import sample_above
from ..._inference.mean_field import pass_down, pass_up
from ..._model.network import Network
from ..._model.perceptron import Perceptron
from ..._model.units import Units
from ..._training.balancing import is_grey
from ..._training.defaults import is_pretrained, resolve_up_down
from ..._training.learners.up_down import Untied, train_up_down
from ..._training.loop.journal import Journal
from ..._training.options import Options
from ..._training.pretraining import train_layers
from ..._training.starts import mirrored_state
from ..._training.state import State
from ..common.base import START_ANEW, BlockFunction
from ..common.option_checks import (
    LAYER_OPTIONS,
    check_auto_or_count,
    check_auto_or_rate,
    check_choice,
)
from ..common.validation import draw_seed
from .base import DensityModel
from .deep import HiddenLayers, PerLayer
from .flaws import find_flaw
from .gaussian_rbm import GaussianRBM
from .rbm import BernoulliRBM
from .restricted import RestrictedModel

_UNTIED = (
    "recognition_coefs_",
    "recognition_intercepts_",
    "generative_coefs_",
    "generative_intercepts_",
    "precision_",
    "_n_up_down_epochs",
)


class DBNTransformer(HiddenLayers, DensityModel):
    """Deep belief network: RBMs trained one at a time, each on the one below.

    The result is a directed sigmoid network under a top RBM, and `sample` draws
    from it as such.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(512, 256)
        Units in each hidden layer, from the bottom up.
    output : {"all", "last"}, default="all"
        Whether `transform` returns all hidden layers side by side, or the top one.
    visible : {"bernoulli", "gaussian"}, default="bernoulli"
        The visible units: those of `BernoulliRBM`, or of `GaussianRBM` for real values.
    init : {"layerwise", "rbm"}, default="layerwise"
        "layerwise" starts each RBM from random weights, which suits features. "rbm"
        starts it as the one below upside down, so that the likelihood bound rises
        from that RBM's; each layer must be as large as the one two below it,
        and the visible units binary.
    fine_tune : {None, "up-down"}, default=None
        "up-down" then tunes all layers together by wake-sleep. Below the top RBM, it
        unties the recognition weights, which `transform` uses, from the generative
        ones, which `inverse_transform` and `sample` use. It takes its other options
        from the top layer; with ``algorithm="cd"`` dreams start at the data.
        `partial_fit` turns to it once the top layer has had 1,500 updates.
    n_joint_iter : int or "auto", default="auto"
        Epochs of up-down. "auto" is as many as the top layer gets.
    joint_learning_rate : float or "auto", default="auto"
        The rate of up-down. "auto" is a tenth of the top layer's.
    learning_rate, batch_size, n_iter, algorithm, n_gibbs_steps, n_temperatures, \
optimizer, momentum, schedule, l1_decay, l2_decay, sparsity_target, sparsity_cost, \
dropout, center, shuffle, early_stopping, validation_fraction, n_iter_no_change
        As on `BernoulliRBM`, with the same defaults. Each is one value for all
        layers, or a sequence with one for each.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted layers; after up-down, with that alone.
    device, verbose
        As on `BernoulliRBM`.
    random_state : int, RandomState or Generator, default=None
        Seeds training and sampling.

    Attributes
    ----------
    rbms_ : list of BernoulliRBM or GaussianRBM
        The layers from the bottom up, each with its resolved options. Up-down changes
        only the top one.
    recognition_coefs_, generative_coefs_ : list of ndarray of shape (n_below, n_above)
        After up-down, the weights of each layer under the top RBM.
    recognition_intercepts_, generative_intercepts_ : list of ndarray
        With them, the biases of the units above, and of those below.
    precision_ : ndarray of shape (n_features,)
        After up-down with Gaussian visible units, as on `GaussianRBM`.
    n_iter_ : int
        Epochs of up-down if there are any, and otherwise of the layer that had most.
    history_ : list of dict
        The layers' histories, with ``stage`` set to "layer 1", "layer 2" and so on,
        and then that of "up-down".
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
    >>> from skboltz import DBNTransformer
    >>> dbn = DBNTransformer((64, 32), n_iter=(10, 5), output="last", random_state=0)
    >>> dbn.fit_transform(load_digits().data / 16).shape
    (1797, 32)
    """

    rbms_: list[RestrictedModel]
    recognition_coefs_: list[Array]
    recognition_intercepts_: list[Array]
    generative_coefs_: list[Array]
    generative_intercepts_: list[Array]
    n_iter_: int
    _n_up_down_epochs = 0

    def __init__(
        self,
        hidden_layer_sizes: PerLayer[int] = (512, 256),
        *,
        output: str = "all",
        visible: str = "bernoulli",
        init: str = "layerwise",
        fine_tune: str | None = None,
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
        self.fine_tune = fine_tune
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
        n_iter = check_auto_or_count(self.n_joint_iter, "n_joint_iter", 0)
        rate = check_auto_or_rate(self.joint_learning_rate, "joint_learning_rate")
        if tunes := self.fine_tune is not None:
            check_choice(self.fine_tune, "fine_tune", ["up-down"])
        if not resume:
            for name in _UNTIED:
                self.__dict__.pop(name, None)
        if self._is_untied and not tunes:
            raise ValueError(
                f"The model was tuned by up-down, but fine_tune is None. {START_ANEW}"
            )
        if not self._is_untied:
            self._pretrain(rows, dtype, journal, resume, streaming)
        if not tunes or len(sizes) == 1:  # One RBM has nothing to untie.
            return

        top = self.rbms_[-1]._state()
        if streaming and not (self._is_untied or is_pretrained(top)):
            return
        options = resolve_up_down(layers[-1], rate, n_iter, top, streaming)
        offsets = [rbm._state().offsets[0] for rbm in self.rbms_]
        dbn = Untied(
            self._networks("up")[:-1], self._networks("down")[:-1], top, offsets
        )
        keep = self._keeping(
            journal, partial(type(self)._store_untied, dtype=dtype, journal=journal)
        )
        tune = partial(
            train_up_down,
            dbn,
            rows,
            options,
            journal.for_stage("up-down"),
            n_epochs=self._n_up_down_epochs,
            streaming=streaming,
        )
        keep(journal.see_through(tune))

    def _pretrain(
        self, rows: Rows, dtype: type, journal: Journal, resume: bool, streaming: bool
    ) -> None:
        sizes, layers = self._check_layers()
        if self._starts_as_rbm() and rows.is_real:
            raise ValueError("init='rbm' cannot mirror Gaussian visible units.")
        pairs = zip([rows.n_features, *sizes], sizes[1:], strict=False)
        if self._starts_as_rbm() and any(low > high for low, high in pairs):
            raise ValueError(
                "init='rbm' needs each layer to be as large as the one two below it, "
                f"but the sizes from the input up are {[rows.n_features, *sizes]}."
            )
        if resume:
            starts = self.rbms_
        else:
            rng = self._start_streams()
            first = GaussianRBM if rows.is_real else BernoulliRBM
            starts = [
                (BernoulliRBM if index else first)(size, random_state=draw_seed(rng))
                for index, size in enumerate(sizes)
            ]

        grey = is_grey(rows)

        def store(model: Self, rbms: list[RestrictedModel]) -> None:
            model.rbms_, model.history_ = rbms, journal.history
            model.n_iter_ = max(rbm.n_iter_ for rbm in rbms)

        def train_layer(
            below: Sequence[RestrictedModel], rows: Rows, stage: Journal
        ) -> RestrictedModel:
            how: dict[str, Any] = {"streaming": streaming, "grey": grey}
            # Rows are drawn from the top RBM, or if some values are given, the first.
            if 0 < len(below) < len(sizes) - 1:
                how["balances"] = False
            if below and self._starts_as_rbm():
                how["start"] = partial(mirrored_state, below[-1]._state())
            rbm = _with_options(starts[len(below)], layers[len(below)])
            if len(below) == len(sizes) - 1:  # From here on, the model is whole.
                self._keeping(
                    journal,
                    lambda model, top: store(model, [*below, rbm._holding(top, dtype)]),
                )
            input_range = unit_map(rows.n_features) if below else self.input_range_
            return rbm._train_as_part(rows, input_range, dtype, stage, **how)

        store(
            self,
            train_layers(rows, layers, journal, train_layer, RestrictedModel._network),
        )

    def _store_untied(
        self, result: tuple[Untied, int], *, dtype: type, journal: Journal
    ) -> None:
        dbn, self._n_up_down_epochs = result
        self.rbms_ = [*self.rbms_[:-1], self.rbms_[-1]._holding(dbn.top, dtype)]
        self.recognition_coefs_ = [np.array(up.weights[0], dtype) for up in dbn.up]
        self.recognition_intercepts_ = [
            np.array(up.biases[1][0], dtype) for up in dbn.up
        ]
        self.generative_coefs_ = [
            np.array(down.weights[0], dtype, order="C") for down in dbn.down
        ]
        self.generative_intercepts_ = [
            np.array(down.biases[0][0], dtype) for down in dbn.down
        ]
        self._store_precision(dbn.down[0], dtype)
        self.n_iter_ = self._n_up_down_epochs or self.n_iter_
        self.history_ = journal.history

    @property
    def _is_untied(self) -> bool:
        return hasattr(self, "recognition_coefs_")

    def _networks(self, way: str, ops: Backend | None = None) -> list[Network]:
        """List the layers from the bottom, with the weights for "up" or "down"."""
        networks = [rbm._network() for rbm in self.rbms_]
        if self._is_untied:
            weights = self.recognition_coefs_ if way == "up" else self.generative_coefs_
            for index, each in enumerate(weights):
                below, above = self.generative_intercepts_, self.recognition_intercepts_
                networks[index] = Network(
                    [each], [below[index][None], above[index][None]]
                )
            networks[0] = replace(networks[0], units=[self._visible_units(), Units()])
        return networks if ops is None else [each.copy_to(ops) for each in networks]

    def _unrolled(self) -> Perceptron:
        up = self._networks("up")
        return Perceptron(
            [each.weights[0] for each in up], [each.biases[1] for each in up]
        )

    def _encoder(self, ops: Backend) -> BlockFunction:
        up = self._networks("up", ops)
        return lambda visible: self._select(pass_up(ops, up, visible), ops.xp)

    def _decoder(self, ops: Backend) -> BlockFunction:
        down = self._networks("down", ops)
        if self._outputs_all():
            return lambda features: pass_down(
                ops, down[:1], self._first_layer(features)
            )
        return lambda top: pass_down(ops, down, top)

    def _numerator(self, ops: Backend) -> BlockFunction:
        up, down = self._networks("up", ops), self._networks("down", ops)
        return partial(belief_bound, ops, up, down)

    def _normalizer(self, rough: bool = False) -> LogPartition:
        top = copy.copy(self.rbms_[-1])  # It shares its cache with the original.
        top.verbose, top.device = self.verbose, self.device
        return top._normalizer(rough)

    def _bottom_state(self) -> State:
        return self.rbms_[0]._state()

    def _flaw(self, conditional: bool = False) -> str | None:
        first, top = self.rbms_[0], self.rbms_[-1]
        if conditional:
            return first._flaw()
        descent = [each.flipped() for each in self._networks("down")[-2::-1]]
        return find_flaw(
            self._backend(), top._state(), top._log_partitions, descent, first._state()
        )

    def _draw(
        self, ops: Backend, out: Array, n_steps: int, given: Array | None
    ) -> None:
        if given is not None:
            self.rbms_[0]._draw(ops, out, n_steps, given)
            return
        top, descent = self.rbms_[-1], self._networks("down", ops)[-2::-1]
        drawn = np.empty(
            (len(out), top.n_features_in_), np.uint8 if descent else out.dtype
        )
        top._draw(ops, drawn, n_steps, None)
        for part in blocks(len(out), sum(rbm.n_features_in_ for rbm in self.rbms_)):
            states = ops.copy(drawn[part])
            for layer in descent:
                states = sample_above(ops, layer.flipped(), states)
            out[part] = ops.fetch(states)

    @property
    def _hidden_biases(self) -> list[Array]:
        return [rbm.intercept_hidden_ for rbm in self.rbms_]


def _with_options(rbm: RestrictedModel, options: Options) -> RestrictedModel:
    values = {name: getattr(options, name) for name in [*LAYER_OPTIONS, "device"]}
    changed: RestrictedModel = copy.copy(rbm).set_params(**values)
    return changed
