"""The unrestricted Boltzmann machine."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.linalg import block_diag

from ..._checks import check_count, check_mean_field_steps
from ..._data.codecs import UnitInterval
from ..._machines.undirected import Undirected
from ..._model.units import CoupledUnits
from ..._recipes.rbm import UnrestrictedRecipe
from ..._training.options import Options
from ..common.training_options import TrainingOptions
from .base import DensityModel


@dataclass(eq=False, repr=False)
class BoltzmannMachine(TrainingOptions, DensityModel):
    """Boltzmann machine in which every unit is joined to every other.

    Chains update one unit at a time, and the features are mean-field means. With no
    hidden units it fits an Ising model.

    The first three options are the ones most often changed.

    Parameters
    ----------
    n_components : int, default=64
        Number of hidden units. With 0, the weights are couplings between the columns.
    l1_decay : float, default=0.0
        A penalty that pulls weak weights to 0. Try 1 to 4 over the number of rows.
    optimizer : {"sgd", "adam", "auto"}, default="sgd"
        How steps are taken. "adam" with some ``l1_decay`` often gives the best density.
    n_mean_field_steps : int, default=10
        Sweeps over the hidden units, in training and in `transform`; at most 10,000.
    learning_rate, batch_size, n_iter, algorithm, n_gibbs_steps, n_temperatures, \
momentum, schedule, l2_decay, center, shuffle, early_stopping, validation_fraction, \
n_iter_no_change, balance, warm_start, device, verbose, random_state
        As on `BernoulliRBM`.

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
feature_names_in_, stages_, visible_
        As on `BernoulliRBM`.

    Examples
    --------
    >>> from skboltz import BoltzmannMachine
    >>> X = [[0, 0], [0, 0], [0, 1], [1, 0], [1, 1], [1, 1]] * 100
    >>> ising = BoltzmannMachine(0, random_state=0).fit(X)
    >>> print(ising.weights_[0, 1].round())  # log(4)
    1.0
    """

    n_components: int = 64
    _: KW_ONLY
    n_mean_field_steps: int = 10
    balance: bool | str = "auto"

    def __skboltz_recipe__(self) -> UnrestrictedRecipe:
        return UnrestrictedRecipe(
            sizes=[check_count(self.n_components, "n_components", 0)],
            layers=[Options.of(self)],
            codec=UnitInterval,
            **self._recipe_fields("n_components"),
        )

    def __skboltz_model__(self) -> Undirected:
        visible, hidden = slice(self.n_features_in_), slice(self.n_features_in_, None)
        layers = [visible, hidden] if len(self.intercept_[hidden]) else [visible]
        fields = self._network_fields(
            [self.weights_[visible, each] for each in layers[1:]],
            [self.intercept_[each] for each in layers],
            [CoupledUnits(weights=self.weights_[each, each]) for each in layers],
        )
        n_steps = check_mean_field_steps(self.n_mean_field_steps)
        return Undirected(n_mean_field=n_steps, **fields)

    def __skboltz_hold__(self, model: Undirected) -> None:
        super().__skboltz_hold__(model)
        network, n_visible = model.network, self.n_features_in_
        weights = block_diag(*(units.parameters[0] / 2 for units in network.units))
        if network.weights:
            weights[:n_visible, n_visible:] = network.weights[0]
        self.weights_ = (weights + weights.T).astype(model.dtype)
        self.intercept_ = np.hstack(network.biases)[0].astype(model.dtype)
        self._hold_state(model)
