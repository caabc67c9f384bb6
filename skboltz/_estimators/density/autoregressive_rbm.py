"""The density of tables that has an exact likelihood."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import cast

import numpy as np

from ..._checks import check_layer_sizes
from ..._data.codecs import Mixed
from ..._data.containers.column_types import ColumnTypes
from ..._machines.autoregressive import Autoregressive
from ..._machines.state import Progress
from ..._machines.streams import Seed
from ..._model.conditioner import Conditioner
from ..._recipes.autoregressive import AutoregressiveRecipe, autoregressive_options
from ..common.table_options import TableOptions
from .base import DensityModel


@dataclass(eq=False, repr=False)
class AutoregressiveRBM(TableOptions, DensityModel):
    """Density of a table by the chain rule, with exact likelihoods and draws.

    One network learns to predict any of a row's columns from any others. With one
    hidden layer that is a pass of an RBM's mean-field, with untied weights. The density
    is an even mixture of up to eight orders of the columns, so it needs no chain and no
    partition function. It reads and returns tables as `MixedRBM` does.

    Parameters
    ----------
    n_components : int or sequence of int, default=(256, 256)
        Units in the hidden layer, or in each of several.
    column_types, categorical_features, n_bins, max_categories, passthrough
        As on `MixedRBM`, but ``n_bins`` is 32 and ``max_categories`` 100.
    learning_rate : float or "auto", default="auto"
        Adam's rate. "auto" falls from 0.006 to zero over ``n_iter``.
    batch_size : int or "auto", default="auto"
        Rows in a minibatch. "auto" is 128, and 32 in `partial_fit`.
    n_iter : int or "auto", default="auto"
        The most epochs. "auto" is 200, more for tiny data and fewer for large.
    l2_decay : float or "auto", default="auto"
        The penalty ``l2_decay * w**2 / 2``. "auto" is 2 over the number of rows.
    dropout : float, default=0.0
        The chance that a hidden unit is silenced for one row of an update.
    early_stopping : bool or "auto", default="auto"
        Whether `fit` holds rows out, and keeps the weights that predict them best.
        "auto" is True for 50 rows or more, and False in `partial_fit`.
    validation_fraction : float, default=0.1
        The share of the rows to hold out, but at most 1,024.
    n_iter_no_change : int or "auto", default="auto"
        As on `BernoulliRBM`. "auto" is the epochs of 150 updates, and at least 3.
    warm_start, device, verbose, random_state
        As on `BernoulliRBM`. Only training and `transform` run on a device.

    Attributes
    ----------
    coefs_ : list of ndarray of shape (n_below, n_above)
        The weights into each hidden layer, and last those back to the visible units.
    intercepts_ : list of ndarray
        The biases that go with them.
    history_ : list of dict
        For each epoch: ``epoch``, ``learning_rate`` and ``loss``, which estimates minus
        the log-probability of a training row's bins and categories. Early stopping adds
        ``validation_score``, the log-probability of a held-out row's.
    column_types_, visible_names_, is_categorical_, categories_, bin_edges_, \
input_range_
        As on `MixedRBM`.
    learning_rate_, batch_size_, n_iter_, random_state_, n_features_in_, \
feature_names_in_, stages_, visible_
        As on `BernoulliRBM`.

    Examples
    --------
    >>> import pandas as pd
    >>> from skboltz import AutoregressiveRBM
    >>> X = pd.DataFrame({"pet": ["cat", "dog"] * 100, "kg": [4, 20, 5, 30] * 50})
    >>> model = AutoregressiveRBM(16, random_state=0).fit(X)
    >>> set(model.sample(20, given={"kg": slice(10, None)})["pet"])
    {'dog'}
    """

    n_components: int | Sequence[int] = (256, 256)
    _: KW_ONLY
    column_types: ColumnTypes = None
    categorical_features: object = "from_dtype"
    n_bins: int = 32
    max_categories: int = 100
    passthrough: bool = True
    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    n_iter: int | str = "auto"
    l2_decay: float | str = "auto"
    dropout: float = 0.0
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int | str = "auto"
    warm_start: bool = False
    device: str = "cpu"
    verbose: int = 0
    random_state: Seed = None

    _visible = "mixed"
    # It is never asked to predict the columns that it has seen.
    _reconstructs = False

    def __skboltz_recipe__(self) -> AutoregressiveRecipe:
        sizes = check_layer_sizes(self.n_components, "n_components")
        return AutoregressiveRecipe(
            sizes=sizes,
            layers=[autoregressive_options(self)] * len(sizes),
            codec=Mixed,
            codec_options=self._table_options(),
            **self._recipe_fields("n_components"),
        )

    def __skboltz_model__(self) -> Autoregressive:
        biases = [each[None] for each in self.intercepts_]
        network = Conditioner(self.coefs_, biases, self._centre)
        return Autoregressive(
            state=Progress(network, **self._progress),
            moments=self._moments,
            **self._model_fields(cast(Mixed, self._fitted_codec()), biases[0]),
        )

    def __skboltz_hold__(self, model: Autoregressive) -> None:
        super().__skboltz_hold__(model)
        network, dtype = model.network, model.dtype
        self.coefs_ = [np.array(each, dtype) for each in network.weights]
        self.intercepts_ = [np.array(each[0], dtype) for each in network.biases]
        self._centre, self._moments = np.array(network.centre, dtype), model.moments
        self.n_iter_, self._progress = model.state.n_epochs, model.state.saved()
        self._hold_input(model)
