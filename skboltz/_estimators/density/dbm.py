"""The deep Boltzmann machine."""

from dataclasses import dataclass

import numpy as np

from ..._checks import check_mean_field_steps
from ..._machines.undirected import Undirected
from ..._recipes.deep import DBMRecipe
from .deep import DeepModel


@dataclass(eq=False, repr=False, kw_only=True)
class DBMTransformer(DeepModel):
    """Deep Boltzmann machine: each hidden layer depends on those below and above.

    The layers are pretrained as RBMs that make up for their missing neighbours, and
    then trained jointly, with mean-field for the data and persistent chains for the
    model. The features are mean-field means.

    The first four options are the ones most often changed.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(512, 256)
        Units in each hidden layer, from the bottom up. Each unit gives a feature.
    output : {"all", "last"}, default="all"
        Whether `transform` returns all hidden layers side by side, or the top one.
    n_iter : int, sequence of int or "auto", default="auto"
        Passes over the rows, for all layers or for each.
    column_types : dict, default=None
        What some columns of a table hold, as on `MixedRBM`.
    passthrough : bool or "auto", default="auto"
        Whether the coded input follows them, as on `MixedRBM`. The hidden units are
        then centred and scaled. With ``output="all"``, "auto" is True for mixed units,
        and for input of only 0 and 1 that is no wider than the hidden layers together,
        or than four times that if under one value in twenty is 1.
    visible : {"auto", "bernoulli", "gaussian", "mixed", "counts"}, default="auto"
        The visible units: those of `BernoulliRBM`, `GaussianRBM`, `MixedRBM` or
        `ReplicatedSoftmaxRBM`, or a choice as on `RBMClassifier`. With "counts" there
        is no likelihood.
    init : {"layerwise", "rbm"}, default="layerwise"
        "layerwise" pretrains every layer, which suits features. "rbm" pretrains the
        first as a plain RBM and leaves the others to joint training, so that the
        likelihood bound starts at that RBM's.
    n_mean_field_steps : int, default=10
        Sweeps of mean-field updates, in training and in `transform`; at most 10,000.
    n_joint_iter : int or "auto", default="auto"
        Epochs of joint training. "auto" is the first layer's ``n_iter`` if that is
        a number, and otherwise half of what it resolves to; for pixels, a tenth.
    joint_learning_rate : float or "auto", default="auto"
        The rate of joint training. "auto" is a fiftieth of what an RBM would use.
    learning_rate, batch_size, algorithm, n_gibbs_steps, n_temperatures, optimizer, \
momentum, schedule, l1_decay, l2_decay, sparsity_target, sparsity_cost, dropout, \
center, shuffle, early_stopping, validation_fraction, n_iter_no_change
        Options for pretraining, as on `BernoulliRBM`. Each is one value for all
        layers, or a sequence with one for each. Joint training keeps each layer's
        decay and sparsity, has no dropout, and takes the rest from the first layer.
        "cd" applies to pretraining alone, and "pt" to joint training alone.
    warm_start : bool, default=False
        Whether `fit` goes on with the joint training of the fitted model.
    balance, device, verbose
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
    stages_ : list of dict
        As on `BernoulliRBM`, with one for each stage.
    column_types_ : dict
        What each column holds, as on `MixedRBM`.
    visible_ : str
        The kind of visible units.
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

    n_mean_field_steps: int = 10

    def __skboltz_recipe__(self) -> DBMRecipe:
        return DBMRecipe(**self._deep_fields())

    def __skboltz_model__(self) -> Undirected:
        n_steps = check_mean_field_steps(self.n_mean_field_steps)
        fields = self._network_fields(self.coefs_, self.intercepts_)
        return Undirected(n_mean_field=n_steps, **fields)

    def __skboltz_hold__(self, model: Undirected) -> None:
        super().__skboltz_hold__(model)
        network, dtype = model.network, model.dtype
        self.coefs_ = [np.array(each, dtype) for each in network.weights]
        self.intercepts_ = [np.array(each[0], dtype) for each in network.biases]
        self._hold_state(model, network.units[0])
