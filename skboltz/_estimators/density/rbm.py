"""The restricted Boltzmann machine with binary units."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..._backend import Array
from ..._data.storage import MatrixLike
from ..._model.network import pseudo_likelihood
from ..common.lazy import lazy_on_dask
from ..common.transformer import read
from .restricted import RestrictedModel


class BernoulliRBM(RestrictedModel):
    """Restricted Boltzmann machine with binary units.

    A drop-in replacement for :class:`sklearn.neural_network.BernoulliRBM`. Values
    between 0 and 1 are probabilities. Unless ``learning_rate`` is given, states are
    drawn from them afresh in every epoch.

    The first four options are the ones most often changed.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units, and so of features. More can hold more patterns.
    n_iter : int or "auto", default="auto"
        Number of epochs, or passes over the rows. "auto" gives small data enough
        updates, and bounds the work on large data.
    learning_rate : float or "auto", default="auto"
        The size of a training step. "auto" follows the data, the layer's size, the
        batch size and the optimiser. A number means what it does in scikit-learn.
    early_stopping : bool, default=False
        Whether `fit` holds rows out, and keeps the weights under which they are
        likeliest. Use it for the best likelihood. It also tunes "auto" for that:
        5 Gibbs steps, batches of up to 128, a lower rate, and up to 200 epochs.
    batch_size : int or "auto", default="auto"
        Rows in a minibatch, and the number of persistent chains. "auto" is 10 to
        64, growing with the data; with a number as ``learning_rate`` it is 10, as
        in scikit-learn.
    algorithm : {"pcd", "cd", "pt"}, default="pcd"
        Whether the chains persist between updates, start at the batch's rows, or
        each top a ladder of hotter chains (parallel tempering). Tempering keeps
        distant modes in balance, at ``n_temperatures`` times the cost of the chains.
    n_gibbs_steps : int or "auto", default="auto"
        Gibbs steps in an update: the k of PCD-k and CD-k. "auto" is 1, but see
        ``early_stopping``.
    n_temperatures : int, default=16
        Rungs of a ladder, for "pt". They are respaced after each epoch. Add more if
        ``swap_rate`` in ``history_`` falls below about 0.2.
    optimizer : {"sgd", "adam", "auto"}, default="sgd"
        Adam needs far smaller rates, which ``learning_rate="auto"`` allows for. "auto"
        is Adam for word counts, and otherwise "sgd".
    momentum : float, default=0.0
        In [0, 1). Only for "sgd".
    schedule : {"auto", "constant", "linear", "cosine"}, default="auto"
        How the rate falls to zero over a call of `fit`. "auto" is "linear" if
        ``learning_rate`` is "auto", and otherwise "constant". In `partial_fit` the
        rate is always constant.
    l1_decay, l2_decay : float, default=0.0
        Penalties ``l1_decay * |w|`` and ``l2_decay * w**2 / 2`` on each weight,
        against the mean log-likelihood.
    sparsity_target : float, default=None
        A mean activity in (0, 1) towards which each hidden unit is pulled.
    sparsity_cost : float, default=1.0
        The strength of that pull, against the gradient of the log-likelihood.
    dropout : float, default=0.0
        The chance that a hidden unit is held at its mean for one row of an update.
        It regularises features, at a cost in likelihood.
    center : bool, default=True
        Whether to follow the centred gradient, which learns X and 1 - X alike.
    shuffle : bool, default=True
        Whether each epoch visits the rows in a new order.
    validation_fraction : float, default=0.1
        The share of the rows to hold out. The split depends only on their number.
    n_iter_no_change : int, default=20
        After this many epochs with no better score, training returns to the best
        weights and goes on at a third of the rate. The fourth time, it stops.
    balance : bool or "auto", default="auto"
        Whether training ends by checking the weights of the model's modes, and by
        correcting them if need be, which samples and likelihoods rely on. "auto" does
        that in `fit`, with work in proportion to the training's. It does not after a
        number as ``learning_rate``, early stopping or very few updates. True does it
        in full, after any call.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted model. The schedule starts again.
    device : {"cpu", "cuda", "cuda:N", "torch-cpu"}, default="cpu"
        "cpu" runs compiled kernels, and the others run PyTorch. Where the device is
        missing, `fit` raises an error but a fitted model's methods use the CPU.
    verbose : int or bool, default=0
        Whether to show progress: a bar on a terminal or in a notebook, and otherwise
        a line for each epoch. It changes nothing else.
    random_state : int, RandomState or Generator, default=None
        Seeds training and sampling.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The weights.
    intercept_hidden_ : ndarray of shape (n_components,)
        Biases of the hidden units.
    intercept_visible_ : ndarray of shape (n_features,)
        Biases of the visible units.
    h_samples_ : ndarray of shape (batch_size_, n_components)
        Hidden states of the chains.
    input_range_ : ndarray of shape (2, n_features)
        The input values that stand for 0 and for 1 in each column.
    learning_rate_ : float
        The rate at the start of the last call.
    batch_size_ : int
        The batch size of the last call.
    n_iter_ : int
        Epochs so far; a call of `partial_fit` counts as one.
    history_ : list of dict
        For each epoch: ``epoch``, ``learning_rate`` and, on a fixed sample of the
        rows, ``pseudo_likelihood``, ``reconstruction_error`` (mean squared) and
        ``hidden_activity``. Tempering adds ``swap_rate`` (the mean over neighbouring
        rungs) and ``lowest_swap_rate``; early stopping adds ``validation_score``.
    stages_ : list of dict
        What the last call ran: each ``stage``, the values that "auto" took, and the
        options that were not at their usual values. Balancing has its ``budget``.
    visible_ : str
        The kind of visible units, here "bernoulli".
    random_state_ : RandomState
        The stream that `gibbs` and `sample` use, unless ``random_state`` is None.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the input had any.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skboltz import BernoulliRBM
    >>> X = load_digits().data / 16
    >>> rbm = BernoulliRBM(16, random_state=0).fit(X)
    >>> rbm.transform(X).shape
    (1797, 16)
    >>> rbm.log_partition().method
    'exact'
    """

    _visible = "bernoulli"

    @classmethod
    def from_parameters(
        cls,
        components: ArrayLike,
        intercept_visible: ArrayLike,
        intercept_hidden: ArrayLike,
        *,
        visible_mean: ArrayLike | None = None,
    ) -> Self:
        """Build a fitted model, for example from one that scikit-learn trained.

        Parameters
        ----------
        components : array-like of shape (n_components, n_features)
            The weights.
        intercept_visible : array-like of shape (n_features,)
            Biases of the visible units.
        intercept_hidden : array-like of shape (n_components,)
            Biases of the hidden units.
        visible_mean : array-like of shape (n_features,), default=None
            The training data's column means, where AIS starts. Without them it
            starts from the means of the model's own samples, which is less reliable.

        Returns
        -------
        rbm : BernoulliRBM
            With ``random_state=0``, so that its estimates can be reproduced.
        """
        if visible_mean is not None and np.any(
            abs(np.subtract(visible_mean, 0.5)) > 0.5
        ):
            raise ValueError("visible_mean must lie in [0, 1].")
        return cls._adopt(components, intercept_visible, intercept_hidden, visible_mean)

    @lazy_on_dask
    def score_samples(self, X: MatrixLike) -> Array:
        """Compute each row's log pseudo-likelihood, exactly.

        This is the sum over features of ``log p(x_i | the others)``: the mean of the
        random value that scikit-learn's class returns. It is not a density; for
        that see `log_likelihood`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score. A continuous value x is compared with 1 - x.

        Returns
        -------
        pseudo_likelihood : ndarray of shape (n_samples,)
        """
        model, rows = read(self, X)
        return model.measure(rows, pseudo_likelihood)
