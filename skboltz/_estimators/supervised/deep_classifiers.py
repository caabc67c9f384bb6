"""The classifiers that fine-tune a DBN or a DBM."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._machines.tuned import Tuned
from ..density.dbm import DBMTransformer
from .base import Classifier
from .fine_tuned import FineTuned
from .labels import ClassWeight


@dataclass(eq=False, repr=False, kw_only=True)
class DBNClassifier(Classifier, FineTuned):
    """A deep belief network under a softmax layer, tuned by backpropagation.

    Parameters
    ----------
    estimator : DBNTransformer, RBM or FrozenEstimator of one, default=None
        The model to pretrain on all rows, which is cloned. A frozen one is used as it
        is and never changed. None is a default `DBNTransformer`.
    learning_rate : float or "auto", default="auto"
        The rate of fine-tuning. "auto" is 0.003 for Adam and 0.3 for SGD.
    batch_size : int or "auto", default="auto"
        Rows in a minibatch. "auto" is 10 to 128, growing with the labelled rows.
    n_iter : int or "auto", default="auto"
        Epochs over the labelled rows. "auto" is 30, more for small data and fewer for
        very large; with early stopping, up to 200.
    optimizer : {"auto", "adam", "sgd"}, default="auto"
        How gradients become steps. "auto" is Adam. But if ``learning_rate`` is "auto"
        too, and a classifier has labels for under a tenth as many rows as it was
        pretrained on, it is "sgd", which keeps more of the pretraining.
    momentum : float, default=0.0
        In [0, 1). Only for "sgd".
    schedule : {"auto", "constant", "linear", "cosine"}, default="auto"
        As on `BernoulliRBM`: a given ``learning_rate`` is constant unless this says so.
    l2_decay : float, default=0.0
        The penalty ``l2_decay * w**2 / 2`` on each weight, against the mean loss.
    dropout : float, default=0.2
        The chance that a hidden unit is silenced for one row of an update.
    input_dropout : float, default=0.0
        The same for an input. About 0.2 helps on images.
    early_stopping : bool, default=False
        Whether `fit` holds labelled rows out of fine-tuning, and keeps the weights
        with the least loss on them.
    validation_fraction : float, default=0.1
        The share of the labelled rows to hold out.
    n_iter_no_change : int, default=5
        After this many epochs with no lower loss, training returns to the best weights
        and goes on at a third of the rate. The fourth time, it stops.
    class_weight : dict or "balanced", default=None
        Multiplies each labelled row's weight, in fine-tuning alone.
    unlabeled : int or str, default=None
        The label, usually -1, of rows that have none. They join only the pretraining.
        With None, -1 is a class like any other.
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
        The tuned weights, those of the output layer last.
    intercepts_ : list of ndarray
        The biases of each hidden layer, and of the output layer.
    learning_rate_ : float
        The rate at the start of the last call.
    batch_size_ : int
        The batch size of the last call.
    n_iter_ : int
        Epochs of fine-tuning so far.
    history_ : list of dict
        The epochs of pretraining, and then those with ``stage`` "fine-tuning". They
        have ``loss``, the log loss on a fixed sample of the rows; early stopping adds
        ``validation_score``, which is minus that of the held-out rows.
    stages_ : list of dict
        The stages of the last call, each with the values that "auto" took.
    visible_ : str
        The kind of visible units.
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
    unlabeled: int | str | None = None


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
    learning_rate, batch_size, n_iter, optimizer, momentum, schedule, l2_decay, \
dropout, input_dropout, early_stopping, validation_fraction, n_iter_no_change, \
class_weight, unlabeled, warm_start, device, verbose, random_state
        As on `DBNClassifier`, with the same defaults. ``input_dropout`` also applies
        to the top-down input.

    Attributes
    ----------
    estimator_ : DBMTransformer
        The pretrained model, which supplies the top-down input.
    top_down_coefs_ : list of ndarray of shape (n_above, n_below)
        The tuned weights of that input, for each hidden layer but the last.
    classes_, coefs_, intercepts_, learning_rate_, batch_size_, n_iter_, history_, \
n_features_in_, feature_names_in_, stages_, visible_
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
    unlabeled: int | str | None = None

    _kinds = (DBMTransformer,)

    def __skboltz_hold__(self, model: Tuned) -> None:
        super().__skboltz_hold__(model)
        top_down = model.state.network.top_down
        self.top_down_coefs_: Any = [np.array(each, model.dtype) for each in top_down]
