"""What restricted Boltzmann machines share, whatever their visible units."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from ..._backend import Array
from ..._checks import check_count
from ..._data.codecs import CODECS
from ..._data.storage import MatrixLike
from ..._machines.streams import draw_seed, new_streams
from ..._machines.undirected import Undirected
from ..._model.network import Network
from ..._model.units import BinaryUnits
from ..._recipes.rbm import RBMRecipe
from ..._training.options import Options
from ..._training.starts import adopted_state
from ..common.lazy import lazy_on_dask
from ..common.training_options import TrainingOptions
from ..common.transformer import holding, read
from .base import DensityModel

# The RBM for each kind of codec, by the codec's name.
RBMS: dict[str, type["RestrictedModel"]] = {}


@dataclass(eq=False, repr=False)
class RestrictedModel(TrainingOptions, DensityModel):
    """One hidden layer of binary units. Options are described on `BernoulliRBM`."""

    n_components: int = 256
    _: KW_ONLY
    sparsity_target: float | None = None
    sparsity_cost: float = 1.0
    dropout: float = 0.0
    balance: bool | str = "auto"

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        RBMS.setdefault(cls._visible, cls)

    @lazy_on_dask
    def free_energy(self, X: MatrixLike) -> Array:
        """Compute F(x), where p(x) = exp(-F(x)) / Z.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        free_energy : ndarray of shape (n_samples,)
        """
        model, rows = read(self, X)
        energy = model.log_density(rows, 0.0)
        return np.negative(energy, out=energy)

    def gibbs(self, v: MatrixLike) -> Any:
        """Take one Gibbs step: draw hidden states given ``v``, then visible ones.

        Parameters
        ----------
        v : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to start from.

        Returns
        -------
        v_new : ndarray of shape (n_samples, n_features)
            In the input's units; boolean for binary units on data in [0, 1].
        """
        model, rows = read(self, v)
        return model.gibbs(rows, self._sampling_stream(None))

    def __skboltz_recipe__(self) -> RBMRecipe:
        return RBMRecipe(
            sizes=[check_count(self.n_components, "n_components")],
            layers=[Options.of(self)],
            codec=CODECS[self._visible],
            **self._recipe_fields("n_components"),
        )

    def __skboltz_model__(self) -> Undirected:
        biases = [self.intercept_visible_, self.intercept_hidden_]
        chains = [self._progress["chains"][0], self.h_samples_]
        fields = self._network_fields([self.components_.T], biases, chains=chains)
        return Undirected(**fields)

    def __skboltz_hold__(self, model: Undirected) -> None:
        super().__skboltz_hold__(model)
        self._hold_rbm(model)
        self.h_samples_: Array = np.array(model.state.chains[1], model.dtype)

    @classmethod
    def _adopt(
        cls,
        components: ArrayLike,
        visible: ArrayLike,
        hidden: ArrayLike,
        means: ArrayLike | None,
        **own: Any,
    ) -> Self:
        """Build a fitted model; ``own`` has the visible units' parameters."""
        floats = [np.float64, np.float32]
        weights: Array = check_array(components, dtype=floats, input_name="components")
        n_hidden, n_features = weights.shape
        biases = [
            _check_row(visible, "intercept_visible", n_features),
            _check_row(hidden, "intercept_hidden", n_hidden),
        ]
        row = None if means is None else _check_row(means, "visible_mean", n_features)
        codec, (stream, rng) = CODECS[cls._visible].identity(n_features), new_streams(0)
        own = {name: _check_row(each, name, n_features) for name, each in own.items()}
        units = [replace(codec.units, **own), BinaryUnits()]
        network, dtype = Network([weights.T], biases, units), weights.dtype.type
        state = adopted_state(network, row, draw_seed(rng))
        model = Undirected(
            state=state, codec=codec, dtype=dtype, history=[], stream=stream
        )
        return holding(cls(n_hidden, random_state=0), model)


def _check_row(values: ArrayLike, name: str, size: int) -> Array:
    row: Array = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    if row.shape != (size,):
        raise ValueError(
            f"{name} has shape {row.shape}, but components calls for ({size},). "
            "components has one row for each hidden unit."
        )
    return row[None]
