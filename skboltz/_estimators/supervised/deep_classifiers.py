"""The classifiers that fine-tune a DBN or a DBM."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._machines.tuned import Tuned
from ..density.dbm import DBMTransformer
from .base import Classifier
from .fine_tuned import FineTuned
from .labels import ClassWeight, Mark


@dataclass(eq=False, repr=False, kw_only=True)
class DBNClassifier(Classifier, FineTuned):
    """A deep belief network under a softmax layer, tuned by backpropagation.

    By default the tuning stops on rows that it does not learn from. On small data five
    networks each leave out a different fifth of the rows, and are averaged.

    The first four options are the ones most often changed.

    Parameters
    ----------
    estimator : DBNTransformer, RBM or FrozenEstimator of one, default=None
        The model to pretrain on all rows, which is cloned. A frozen one is used as it
        is and never changed. None is a `DBNTransformer` that is not balanced; for a
        table it has two layers of 128 units, each trained for three epochs.
    n_networks : int or "auto", default="auto"
        How many networks are tuned; their predictions are averaged.
        With early stopping each holds out one of that many folds. "auto" is then 5 on
        small data, such as a table of up to 20,000 rows; otherwise it is 1.
    dropout : float, default=0.2
        The chance that a hidden unit is silenced for one row of an update.
    class_weight : dict or "balanced", default=None
        Multiplies each labelled row's weight, in fine-tuning alone.
    learning_rate : float or "auto", default="auto"
        The rate of fine-tuning. "auto" is 0.003 for Adam and 0.3 for SGD. With early
        stopping Adam's is 0.004, and 0.008 on a table.
    batch_size : int or "auto", default="auto"
        Rows in a minibatch. "auto" is 10 to 128, growing with the labelled rows.
    n_iter : int or "auto", default="auto"
        Epochs over the labelled rows. "auto" is up to 200 with early stopping. Without
        it, "auto" is 30, more for small data and fewer for very large.
    optimizer : {"auto", "adam", "sgd"}, default="auto"
        How gradients become steps. "auto" is Adam. But if ``learning_rate`` is "auto"
        too, and a classifier has labels for under a tenth as many rows as it was
        pretrained on, it is "sgd", which keeps more of the pretraining. A table always
        gets Adam.
    momentum : float, default=0.0
        In [0, 1). Only for "sgd".
    schedule : {"auto", "constant", "linear", "cosine"}, default="auto"
        As on `BernoulliRBM`: a given ``learning_rate`` is constant unless this says so.
        With early stopping, "auto" is constant too.
    l2_decay : float, default=0.0
        The penalty ``l2_decay * w**2 / 2`` on each weight, against the mean loss.
    input_dropout : float or "auto", default="auto"
        The same for an input. "auto" is 0.2 if a classifier stops early on 64 or more
        columns of continuous values, such as pixels, and otherwise 0.
    early_stopping : bool or "auto", default="auto"
        Whether each network holds labelled rows out of fine-tuning, and keeps the
        running average of its weights that has the least loss on them. "auto" does so
        in `fit`, if ``n_iter`` is "auto" and there are ten rows to hold out, unless
        ``optimizer="auto"`` has become "sgd".
    validation_fraction : float, default=0.1
        The share of each class that a single network holds out.
    n_iter_no_change : int or "auto", default="auto"
        A network stops after this many epochs that have not lowered that loss by
        0.0005. "auto" is 100 updates, and at least 5 epochs.
    unlabeled : int, str or NaN, default=None
        The label, usually -1, of rows that have none. They join only the pretraining.
        NaN stands for any missing label. With None, -1 is a class like any other.
    column_types : dict, default=None
        What some columns of a table hold, as on `MixedRBM`.
    warm_start : bool, default=False
        Whether `fit` goes on with the fine-tuning, as later calls of `partial_fit` do.
    device : str, default="cpu"
        As on `BernoulliRBM`. Any other than "cpu" also holds for ``estimator``.
    verbose : int or bool, default=0
        Whether to show the progress of pretraining and fine-tuning.
    random_state : int, RandomState or Generator, default=None
        Seeds both stages. With None, a seed that ``estimator`` has is kept.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the probability columns.
    estimator_ : DBNTransformer or RBM
        The pretrained model, as it was before fine-tuning. Its ``input_range_`` maps
        the input.
    coefs_ : list of ndarray of shape (n_below, n_above)
        The tuned weights of the first network, those of the output layer last.
        `transform` gives that network's top hidden layer.
    intercepts_ : list of ndarray
        The biases of each hidden layer, and of the output layer.
    learning_rate_ : float
        The rate at the start of the last call.
    batch_size_ : int
        The batch size of the last call.
    n_iter_ : int
        Epochs of fine-tuning so far, until the last network stopped.
    history_ : list of dict
        The epochs of pretraining, and then those with ``stage`` "fine-tuning". They
        have ``loss``, the log loss on a fixed sample of the rows; early stopping adds
        ``validation_score``, which is minus the mean of the networks' held-out losses.
    stages_ : list of dict
        The stages of the last call, each with the values that "auto" took.
    visible_ : str
        The kind of visible units.
    column_types_ : dict
        What each column holds, as on `MixedRBM`.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the input had any.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.frozen import FrozenEstimator
    >>> from skboltz import DBNClassifier, DBNTransformer
    >>> X, y = load_digits(return_X_y=True)
    >>> dbn = DBNTransformer((64, 32), n_iter=20, random_state=0).fit(X / 16)
    >>> model = DBNClassifier(FrozenEstimator(dbn), random_state=0)
    >>> model.fit(X[::2] / 16, y[::2]).score(X[1::2] / 16, y[1::2]) > 0.94
    True
    """

    class_weight: ClassWeight = None
    unlabeled: Mark = None


@dataclass(eq=False, repr=False, kw_only=True)
class DBMClassifier(Classifier, FineTuned):
    """A deep Boltzmann machine under a softmax layer, tuned by backpropagation.

    Each hidden layer but the last also reads the pretrained DBM's mean-field means of
    the layer above it. So the network starts from the DBM's own features, and learns
    how much that top-down input is worth.

    Parameters
    ----------
    estimator : DBMTransformer or FrozenEstimator of one, default=None
        The model to pretrain, as on `DBNClassifier`.
    n_networks, dropout, class_weight, learning_rate, batch_size, n_iter, optimizer, \
momentum, schedule, l2_decay, input_dropout, early_stopping, validation_fraction, \
n_iter_no_change, unlabeled, column_types, warm_start, device, verbose, random_state
        As on `DBNClassifier`, with the same defaults. ``input_dropout`` also applies
        to the top-down input.

    Attributes
    ----------
    estimator_ : DBMTransformer
        The pretrained model, which supplies the top-down input.
    top_down_coefs_ : list of ndarray of shape (n_above, n_below)
        The tuned weights of that input, for each hidden layer but the last.
    classes_, coefs_, intercepts_, learning_rate_, batch_size_, n_iter_, history_, \
n_features_in_, feature_names_in_, stages_, visible_, column_types_
        As on `DBNClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skboltz import DBMClassifier, DBMTransformer
    >>> X, y = load_digits(return_X_y=True)
    >>> model = DBMClassifier(DBMTransformer((64, 32), n_iter=20), random_state=0)
    >>> model.fit(X[::2] / 16, y[::2]).score(X[1::2] / 16, y[1::2]) > 0.94
    True
    """

    class_weight: ClassWeight = None
    unlabeled: Mark = None

    _kinds = (DBMTransformer,)

    def __skboltz_hold__(self, model: Tuned) -> None:
        super().__skboltz_hold__(model)
        top_down = model.state.network.member(0).top_down
        self.top_down_coefs_: Any = [np.array(each, model.dtype) for each in top_down]
