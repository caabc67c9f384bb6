"""The deep belief network."""

from dataclasses import dataclass, replace

import numpy as np

from ..._backend import Array
from ..._checks import check_choice
from ..._machines.belief import Belief
from ..._model.network import Network
from ..._model.units import BinaryUnits
from ..._recipes.deep import DBNRecipe
from ..._training.options import LAYER_OPTIONS
from ..common.transformer import holding, model_of, recipe_of
from .deep import DeepModel
from .restricted import RBMS


@dataclass(eq=False, repr=False, kw_only=True)
class DBNTransformer(DeepModel):
    """Deep belief network: RBMs trained one at a time, each on the one below.

    The result is a directed sigmoid network under a top RBM, and `sample` draws
    from it as such.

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
    learning_rate, batch_size, algorithm, n_gibbs_steps, n_temperatures, optimizer, \
momentum, schedule, l1_decay, l2_decay, sparsity_target, sparsity_cost, dropout, \
center, shuffle, early_stopping, validation_fraction, n_iter_no_change
        As on `BernoulliRBM`, but ``optimizer`` is "auto". Each is one value for all
        layers, or a sequence with one for each.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted layers; after up-down, with that alone.
        If layers were added to ``hidden_layer_sizes``, only those are trained.
    balance, device, verbose
        As on `BernoulliRBM`.
    random_state : int, RandomState or Generator, default=None
        Seeds training and sampling.

    Attributes
    ----------
    rbms_ : list of RBMs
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
    >>> from skboltz import DBNTransformer
    >>> dbn = DBNTransformer((64, 32), n_iter=(10, 5), output="last", random_state=0)
    >>> dbn.fit_transform(load_digits().data / 16).shape
    (1797, 32)
    """

    fine_tune: str | None = None

    _n_up_down_epochs = 0

    def __skboltz_recipe__(self) -> DBNRecipe:
        if unties := self.fine_tune is not None:
            check_choice(self.fine_tune, "fine_tune", ["up-down"])
        return DBNRecipe(unties=unties, **self._deep_fields())

    def __skboltz_model__(self) -> Belief:
        codec = self._fitted_codec()
        model = Belief(
            rbms=list(map(model_of, self.rbms_)),
            seeds=[rbm.random_state for rbm in self.rbms_],
            **self._model_fields(codec, self.rbms_[0].intercept_hidden_),
        )
        if not hasattr(self, "recognition_coefs_"):
            return model
        visible = self._fitted_units(codec)

        def layer(index: int, weights: Array) -> Network:
            biases = self.generative_intercepts_, self.recognition_intercepts_
            units = [BinaryUnits() if index else visible, BinaryUnits()]
            return Network([weights], [each[index][None] for each in biases], units)

        return replace(
            model,
            recognition=[layer(*each) for each in enumerate(self.recognition_coefs_)],
            generative=[layer(*each) for each in enumerate(self.generative_coefs_)],
            n_up_down_epochs=self._n_up_down_epochs,
        )

    def __skboltz_hold__(self, model: Belief) -> None:
        super().__skboltz_hold__(model)
        self.rbms_, layers = [], recipe_of(self).layers
        for rbm, seed, layer in zip(model.rbms, model.seeds, layers, strict=True):
            options = {name: layer.as_given(name) for name in LAYER_OPTIONS}
            blank = RBMS[rbm.codec.name](*rbm.hidden_sizes).set_params(
                **options, balance=self.balance, device=layer.device, random_state=seed
            )
            # Its output is the next layer's input, so it stays plain.
            extras = {"passthrough", "normalize"} & set(blank.get_params())
            blank.set_params(**dict.fromkeys(extras, False))
            self.rbms_.append(holding(blank, rbm))
        self._n_up_down_epochs = model.n_up_down_epochs
        self.n_iter_ = model.n_up_down_epochs or max(rbm.n_iter_ for rbm in self.rbms_)

        up, down = model.recognition, model.generative
        self._hold_input(model, down[0].units[0] if down else None)
        for name, arrays in {
            "recognition_coefs_": [each.weights[0] for each in up],
            "recognition_intercepts_": [each.biases[1][0] for each in up],
            "generative_coefs_": [each.weights[0] for each in down],
            "generative_intercepts_": [each.biases[0][0] for each in down],
        }.items():
            self.__dict__.pop(name, None)
            if copies := [np.array(each, model.dtype, order="C") for each in arrays]:
                setattr(self, name, copies)
