"""The RBM over features and a label."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array, Backend
from ..._data.codecs.unit_interval import to_input_units
from ..._data.rows import Rows
from ..._inference.label_posterior import LabelPosterior
from ..._inference.sampling import draw_rows
from ..._model.network import Network
from ..._model.units import LabelUnits, Units
from ..._training.defaults import resolve_supervised
from ..._training.learners.hybrid import HybridUpdate
from ..._training.loop.journal import Journal
from ..._training.starts import initial_labelled_state
from ..._training.state import State
from ..._training.supervised import train_on_labels
from ..._training.targets import Targets
from ..common.base import BlockFunction
from ..common.memory import check_memory
from ..common.option_checks import (
    check_choice,
    check_count,
    check_number,
    check_options,
)
from ..common.scaled import ScaledInput
from ..common.validation import draw_seed, float_type
from ..density.default_models import fitting_rbm_type
from ..density.flaws import find_flaw_of_classes, warn_of_flaw
from ..density.gaussian_rbm import GaussianRBM
from .base import NetworkClassifier

_OBJECTIVES = "hybrid", "generative", "discriminative"
_FOR_BETTER_SAMPLES = (
    "To draw rows, use GenerativeBayesClassifier, or objective='generative' with "
    "more n_gibbs_steps."
)


class RBMClassifier(NetworkClassifier, ScaledInput):
    """One RBM whose visible units are the features and a one-of-K label.

    The hidden units can be summed out for each class, so p(y | x) is exact.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units.
    objective : {"hybrid", "generative", "discriminative"}, default="hybrid"
        What training raises: log p(y | x) for "discriminative", log p(x, y) for
        "generative", or the first plus ``generative_weight`` times the second.
    generative_weight : float, default=0.01
        Only for "hybrid". More gives better samples, and suits few labels.
    visible : {"auto", "bernoulli", "gaussian"}, default="auto"
        The units for the features: those of `BernoulliRBM` or of `GaussianRBM`. "auto"
        is binary if many values are 0 or at an end of their column's range, unless X
        is a table with many columns of measurements.
    learning_rate, batch_size, n_iter, optimizer, momentum, schedule, l2_decay, \
early_stopping, validation_fraction, n_iter_no_change, class_weight, warm_start, \
device, verbose, random_state
        As on `DBNClassifier`, with the same defaults.
    algorithm : {"pcd", "cd"}, default="pcd"
        Whether the generative term's chains persist, or start at the batch's rows.
    n_gibbs_steps : int, default=1
        Their Gibbs steps in an update.
    dropout, input_dropout : float, default=0.0
        The chance that a hidden unit, or an input, is silenced for one row of the
        discriminative term.
    unlabeled : int or str, default=None
        The label, usually -1, of rows that have none. They join the generative term
        as log p(x), and an epoch passes over all rows. With None, -1 is a class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the probability columns.
    class_count_ : ndarray of shape (n_classes,)
        The number of labelled rows seen, by their sample and class weights.
    components_ : ndarray of shape (n_components, n_features)
        The weights between hidden units and features.
    class_components_ : ndarray of shape (n_components, n_classes)
        The weights between hidden units and classes.
    intercept_visible_, intercept_hidden_, intercept_class_ : ndarray
        The biases of the features, the hidden units and the classes.
    precision_ : ndarray of shape (n_features,)
        With Gaussian units, as on `GaussianRBM`.
    input_range_ : ndarray of shape (2, n_features)
        The input values that stand for 0 and for 1 in each column.
    history_ : list of dict
        For each epoch: ``epoch``, ``learning_rate``, and ``loss``, the log loss on a
        fixed sample of the rows. Early stopping adds ``validation_score``.
    random_state_ : RandomState
        The stream that `sample` uses.
    learning_rate_, batch_size_, n_iter_, n_features_in_, feature_names_in_
        As on `DBNClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skboltz import RBMClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = RBMClassifier(64, random_state=0).fit(X[::2] / 16, y[::2])
    >>> model.score(X[1::2] / 16, y[1::2]) > 0.94
    True
    >>> model.sample(y=[3, 8])[0].shape
    (2, 64)
    """

    components_: Array
    class_components_: Array
    intercept_visible_: Array
    intercept_hidden_: Array
    intercept_class_: Array
    class_count_: Array
    n_iter_: int
    learning_rate_: float
    batch_size_: int
    _progress: dict[str, Any]

    def __init__(
        self,
        n_components: int = 256,
        *,
        objective: str = "hybrid",
        generative_weight: float = 0.01,
        visible: str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        algorithm: str = "pcd",
        n_gibbs_steps: int = 1,
        optimizer: str = "adam",
        momentum: float = 0.0,
        schedule: str = "auto",
        l2_decay: float = 0.0,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        unlabeled: int | str | None = None,
        warm_start: bool = False,
        device: str = "cpu",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.objective = objective
        self.generative_weight = generative_weight
        self.visible = visible
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.algorithm = algorithm
        self.n_gibbs_steps = n_gibbs_steps
        self.optimizer = optimizer
        self.momentum = momentum
        self.schedule = schedule
        self.l2_decay = l2_decay
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.unlabeled = unlabeled
        self.warm_start = warm_start
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def sample(
        self,
        n_samples: int = 1,
        *,
        y: Any = None,
        n_steps: int = 1000,
        random_state: Any = None,
    ) -> tuple[Array, Array]:
        """Draw labelled rows from p(x | y), by parallel tempering.

        They resemble the data as far as the objective was generative.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows; with an array as ``y``, it may be left out.
        y : label or array-like of shape (n_samples,), default=None
            The class of all rows, or of each. By default drawn by ``class_count_``.
        n_steps : int, default=1000
            Gibbs steps before a ladder of chains gives its first row.
        random_state : int, RandomState or Generator, default=None
            By default the model's own stream is used, and advances.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            Rows in the input's units.
        y : ndarray of shape (n_samples,)
            Their labels.

        Warns
        -----
        ConvergenceWarning
            If the model's column means are far from its training data's.
        """
        check_is_fitted(self)
        rng = self._sampling_stream(random_state)
        n_steps = check_count(n_steps, "n_steps")
        codes = self._codes_to_draw(n_samples, y, self._class_shares(), rng)
        ops, state = self._backend(), self._state()
        ops.seed(rng)
        rbm = state.network.bottom()
        by_class = [  # A fixed label only shifts the hidden biases.
            replace(rbm, biases=[rbm.biases[0], rbm.biases[1] + shift])
            for shift in self.class_components_.T
        ]
        X = np.empty((len(codes), self.n_features_in_), self.components_.dtype)
        for code in np.unique(codes):
            rows = X[codes == code]
            draw_rows(ops, by_class[code], state.path_rates()[:2], rows, n_steps)
            X[codes == code] = rows
        flaw = find_flaw_of_classes(ops, state, by_class, self._class_shares())
        warn_of_flaw(flaw, remedy=_FOR_BETTER_SAMPLES)
        return to_input_units(X, self.input_range_), self.classes_[codes]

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
        n_hidden = check_count(self.n_components, "n_components")
        n_classes = len(self.classes_)
        check_choice(self.algorithm, "algorithm", ["cd", "pcd"])
        options, terms = check_options(self.get_params()), self._terms()
        sizes = [X.shape[1], n_hidden, n_classes]
        n_weights = n_hidden * (X.shape[1] + n_classes)
        check_memory(sizes, n_weights, options)
        if resume:
            self._check_kept([len(self.intercept_hidden_)], [n_hidden])
        elif self.visible == "auto":
            self._is_real = fitting_rbm_type(X, predicts=True) is GaussianRBM
        rows = self._learn_scale(
            X, weight, resume=resume, streaming=streaming, chosen=self.visible == "auto"
        )
        known = labelled(rows)
        assert known.labels is not None
        counts = np.bincount(known.labels, known.weight, n_classes + 1)[:-1]
        self.class_count_ = counts + (self.class_count_ if resume and streaming else 0)

        others: Rows | None = replace(rows, labels=known.labels).only(
            known.labels == n_classes
        )
        if not (terms["generative"] and others):
            rows, others = known, None
        if not len(rows) and not resume:
            raise ValueError("The first chunk needs a labelled row of some weight.")
        if not len(rows):
            return
        terms["discriminative"] &= bool(len(known))
        if resume:
            state = self._state().having_seen(rows, add=streaming)
        else:
            seed = draw_seed(self._start_streams())
            # One chunk says little about the classes, and biases move slowly.
            even = np.full(n_classes, 1 / n_classes)
            shares = even if streaming else self._class_shares()
            state = initial_labelled_state(rows, n_hidden, shares, seed)
        options = resolve_supervised(options, len(rows), n_weights, streaming)
        dtype = float_type(self.components_ if resume else X)

        def store(model: Self, state: State) -> None:
            model._store_network(state.network, dtype)
            model._progress = state.progress()
            model.n_iter_, model.history_ = state.n_epochs, journal.history
            model.learning_rate_ = options.learning_rate
            model.batch_size_ = options.batch_size

        keep = self._keeping(journal, store)
        learner = partial(
            HybridUpdate,
            state=state,
            options=options,
            has_unlabelled=bool(others),
            **terms,
        )
        keep(
            train_on_labels(
                state,
                learner,
                known,
                targets,
                options,
                journal,
                streaming=streaming,
                unlabelled=others,
            )
        )

    def _terms(self) -> dict[str, Any]:
        objective = check_choice(self.objective, "objective", _OBJECTIVES)
        weight = check_number(self.generative_weight, "generative_weight")
        weights = dict(zip(_OBJECTIVES, [weight, 1.0, 0.0], strict=True))
        return {
            "discriminative": objective != "generative",
            "generative": weights[objective],
        }

    def _wants_real_units(self) -> bool:
        kind = check_choice(self.visible, "visible", ["auto", "bernoulli", "gaussian"])
        return self._is_real if kind == "auto" else kind == "gaussian"

    def _class_shares(self) -> Array:
        """Get the classes' shares; before any label is seen they are even."""
        counts = self.class_count_ if self.class_count_.any() else self.class_count_ + 1
        shares: Array = counts / counts.sum()
        return shares

    def _store_network(self, network: Network, dtype: type) -> None:
        self.components_ = np.array(network.weights[0], dtype, order="C").T
        self.class_components_ = np.array(network.weights[1], dtype)
        self.intercept_visible_, self.intercept_hidden_, self.intercept_class_ = (
            np.array(each[0], dtype) for each in network.biases
        )
        self._store_precision(network, dtype)

    def _state(self) -> State:
        biases = self.intercept_visible_, self.intercept_hidden_, self.intercept_class_
        network = Network(
            [self.components_.T, self.class_components_],
            [each[None] for each in biases],
            [self._visible_units(), Units(), LabelUnits()],
        )
        return State(network, **self._progress)

    def _mapped(self, X: Any) -> Rows:
        return self._apply_scale(X)

    def _posterior(self, ops: Backend) -> Callable[[Array], LabelPosterior]:
        network = self._state().network.copy_to(ops)
        return lambda rows: LabelPosterior(ops, network, network.field_above(ops, rows))

    def _output(self, ops: Backend) -> BlockFunction:
        posterior = self._posterior(ops)
        return lambda visible: posterior(visible).scores

    def _encoder(self, ops: Backend) -> BlockFunction:
        posterior = self._posterior(ops)

        def encode(visible: Array) -> Array:
            found = posterior(visible)
            means = ops.zeros(len(visible), self._n_features_out)
            ops.activate_one_of(found.scores, mean=found.scores)
            found.mix_means(means, found.scores)
            return means

        return encode

    @property
    def _hidden_biases(self) -> list[Array]:
        return [self.intercept_hidden_]
