"""A pretrained model, unrolled into a perceptron and tuned by backpropagation."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array, Backend
from ..._data.rows import Rows
from ..._messages import warn
from ..._model.perceptron import Perceptron
from ..._training.defaults import resolve_supervised
from ..._training.learners.backpropagation import Backpropagation, Tuning
from ..._training.loop.journal import Journal
from ..._training.options import Options
from ..._training.supervised import train_on_labels
from ..._training.targets import Targets
from ..common.base import START_ANEW, BlockFunction
from ..common.memory import check_memory
from ..common.option_checks import check_options
from ..common.validation import draw_seed, float_type
from ..density.dbn import DBNTransformer
from ..density.default_models import fitting_rbm_type
from ..density.gaussian_rbm import GaussianRBM
from ..density.rbm import BernoulliRBM
from .base import SupervisedNetwork

_FEWEST_PRETRAINING_ROWS = 100


class FineTuned(SupervisedNetwork):
    """Options are described on `DBNClassifier`."""

    # The models that can be the estimator; the first is the default.
    _kinds: ClassVar[tuple[type, ...]] = DBNTransformer, BernoulliRBM, GaussianRBM
    estimator_: Any
    coefs_: list[Array]
    intercepts_: list[Array]
    n_iter_: int
    learning_rate_: float
    batch_size_: int
    _progress: dict[str, Any]

    def __init__(
        self,
        estimator: Any = None,
        *,
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        optimizer: str = "adam",
        momentum: float = 0.0,
        schedule: str = "auto",
        l2_decay: float = 0.0,
        dropout: float = 0.2,
        input_dropout: float = 0.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        device: str = "cpu",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.optimizer = optimizer
        self.momentum = momentum
        self.schedule = schedule
        self.l2_decay = l2_decay
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def _train(
        self,
        X: Any,
        weight: Array | None,
        labelled: Callable[[Rows], Rows],
        targets: Targets,
        journal: Journal,
        *,
        resume: bool,
        streaming: bool,
    ) -> None:
        options = check_options(self.get_params(deep=False))
        if resume:
            self._check_estimator_kept()
            self._check_memory(self.estimator_, targets, options)
            rows = labelled(self._mapped_to_train(X, weight))
            state = Tuning(self._network(), **self._progress)
        else:
            self._check_memory(self._template(), targets, options)
            rng = self._start_streams()
            rows = labelled(self._pretrain(X, weight, rng, journal, streaming))
            state = Tuning(self._unrolled(targets.table.shape[1]), draw_seed(rng))
        if journal.is_interrupted:
            rows = rows.few()
        state = replace(
            state,
            n_rows=len(rows) + streaming * state.n_rows,
            total_weight=rows.total_weight + streaming * state.total_weight,
        )
        n_weights = sum(each.size for each in state.network.parameters)
        options = resolve_supervised(options, max(len(rows), 1), n_weights, streaming)
        dtype = float_type(*self._hidden_biases) if resume else float_type(X)

        def store(model: Self, state: Tuning) -> None:
            model._store_network(state.network, dtype)
            model._progress = {k: v for k, v in vars(state).items() if k != "network"}
            model.n_iter_, model.history_ = state.n_epochs, journal.history
            model.learning_rate_ = options.learning_rate
            model.batch_size_ = options.batch_size

        def tune() -> Tuning:
            if journal.is_interrupted or not len(rows):
                return state
            return train_on_labels(
                state,
                lambda ops: Backpropagation(ops, state, targets, options),
                self._training_rows(rows),
                targets,
                options,
                journal.for_stage("fine-tuning"),
                streaming=streaming,
            )

        self._keeping(journal, store)(journal.see_through(tune))

    def _pretrain(
        self,
        X: Any,
        weight: Array | None,
        rng: np.random.Generator,
        journal: Journal,
        streaming: bool,
    ) -> Rows:
        """Set ``estimator_``, and return the rows as it maps them."""
        template = self._template()
        if isinstance(self.estimator, FrozenEstimator):
            self._check_same_columns(template)
            self.estimator_ = copy.deepcopy(template)
            return self._mapped_to_train(X, weight)
        if streaming and X.shape[0] < _FEWEST_PRETRAINING_ROWS:
            warn(
                f"partial_fit pretrains on its first chunk alone, which has only "
                f"{X.shape[0]} rows. Start with a larger one, or pretrain the "
                "estimator yourself and pass it in a FrozenEstimator."
            )
        if template is None:
            is_real = fitting_rbm_type(X, predicts=True) is GaussianRBM
            template = self._kinds[0](visible="gaussian" if is_real else "bernoulli")
        self.estimator_ = inner = self._inner(template, rng)
        inner._check_memory(X.shape[1])
        rows: Rows = inner._learn_scale(
            X, weight, resume=False, streaming=streaming, chosen=self.estimator is None
        )
        # In full even on a chunk: later ones cannot add to the pretraining.
        inner._train_as_part(
            rows, inner.input_range_, float_type(X), journal, streaming=False
        )
        if hasattr(self, "feature_names_in_"):
            inner.feature_names_in_ = self.feature_names_in_
        return rows

    def _check_memory(self, inner: Any, targets: Targets, options: Options) -> None:
        """Refuse what fine-tuning cannot hold, before pretraining takes its time."""
        hidden = (self._kinds[0]() if inner is None else inner)._check_layers()[0]
        sizes = [self.n_features_in_, *hidden, targets.table.shape[1]]
        check_memory(sizes, sum(map(math.prod, pairwise(sizes))), options)

    def _template(self) -> Any:
        template = self.estimator
        if isinstance(template, FrozenEstimator):
            check_is_fitted(template := template.estimator)
        if template is not None and not isinstance(template, self._kinds):
            kinds = " or ".join(kind.__name__ for kind in self._kinds)
            raise TypeError(
                f"estimator must be skboltz's {kinds}, or a FrozenEstimator of one; "
                f"got {template!r}."
            )
        return template

    def _check_same_columns(self, frozen: Any) -> None:
        if frozen.n_features_in_ != self.n_features_in_:
            raise ValueError(
                f"X has {self.n_features_in_} features, but the frozen estimator was "
                f"fitted on {frozen.n_features_in_}."
            )
        ours, theirs = (getattr(m, "feature_names_in_", None) for m in (self, frozen))
        if ours is not None and theirs is not None and list(ours) != list(theirs):
            raise ValueError(
                "The feature names of X are not those that the frozen estimator was "
                "fitted on, in the same order."
            )

    def _check_estimator_kept(self) -> None:
        template = self._template()
        if template is not None:
            self._resumed(self.estimator_, template)._check_shape_kept()
        if isinstance(self.estimator, FrozenEstimator):
            old, new = (
                each._unrolled().weights for each in (self.estimator_, template)
            )
            if not all(map(np.array_equal, old, new)):
                raise ValueError(
                    "The frozen estimator is no longer the one that fine-tuning "
                    f"started from. {START_ANEW}"
                )

    def _unrolled(self, n_outputs: int) -> Perceptron:
        """Put an output layer of zeros on the pretrained hidden layers."""
        hidden: Perceptron = self.estimator_._unrolled()
        output = np.zeros((hidden.weights[-1].shape[1], n_outputs))
        return replace(
            hidden,
            weights=[*hidden.weights, output],
            biases=[*hidden.biases, output[:1]],
        )

    def _network(self) -> Perceptron:
        return Perceptron(self.coefs_, [each[None] for each in self.intercepts_])

    def _store_network(self, network: Perceptron, dtype: type) -> None:
        self.coefs_ = [np.array(each, dtype) for each in network.weights]
        self.intercepts_ = [np.array(each[0], dtype) for each in network.biases]

    def _training_rows(self, rows: Rows) -> Rows:
        return rows

    def _layers(self, ops: Backend) -> Callable[[Array], list[Array]]:
        return partial(self._network().converted(ops.copy).forward, ops)

    def _mapped(self, X: Any) -> Rows:
        rows: Rows = self.estimator_._apply_scale(X)
        return rows

    def _mapped_to_train(self, X: Any, weight: Array | None) -> Rows:
        rows: Rows = self.estimator_._apply_scale(X, weight, training=True)
        return rows

    def _encoder(self, ops: Backend) -> BlockFunction:
        layers = self._layers(ops)
        return lambda visible: layers(visible)[-2]

    def _output(self, ops: Backend) -> BlockFunction:
        layers = self._layers(ops)
        return lambda visible: layers(visible)[-1]

    @property
    def _hidden_biases(self) -> list[Array]:
        return self.intercepts_[:-1]
