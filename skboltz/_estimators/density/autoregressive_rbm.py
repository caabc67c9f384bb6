"""The density of tables that has an exact likelihood."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, cast

import numpy as np

from ..._backend import Array
from ..._checks import check_layer_sizes, is_auto
from ..._data.codecs import Mixed
from ..._data.containers.column_types import ColumnTypes
from ..._machines.autoregressive import Autoregressive
from ..._machines.state import Progress
from ..._machines.streams import Seed
from ..._model.column_networks import NEVER, ColumnNetworks
from ..._recipes.autoregressive import AutoregressiveRecipe
from ..._training.options import Options
from ..common.table_options import TableOptions
from .base import DensityModel


@dataclass(eq=False, repr=False)
class AutoregressiveRBM(TableOptions, DensityModel):
    """Density of a table by the chain rule, with exact likelihoods and draws.

    Each column has a small network, which learns to predict it from any of the others.
    The density is the product of these predictions in one order of the columns, so it
    needs no Markov chain and no partition function. It reads and returns tables as
    `MixedRBM` does.

    Parameters
    ----------
    n_components : int, sequence of int or "auto", default="auto"
        Units in each network's hidden layer, or in each of several. "auto" is
        (48, 48), but 32 for a tiny table of under 150 rows and (64, 64) from 10,000.
    n_iter : int or "auto", default="auto"
        The most epochs. "auto" is 40, and fewer for a tiny table or over 25,000 rows.
    column_types, categorical_features, n_bins, max_categories, passthrough
        As on `MixedRBM`, but ``n_bins`` is 128 and ``max_categories`` 100.
    learning_rate : float or "auto", default="auto"
        Adam's rate. "auto" is 0.008, or 0.02 for a tiny table. Without early stopping
        it falls to zero.
    batch_size : int or "auto", default="auto"
        Rows in a minibatch. "auto" is from 32 to 256, and 32 in `partial_fit`.
    l2_decay : float or "auto", default="auto"
        The penalty ``l2_decay * w**2 / 2``. "auto" is 2 over the number of rows, or 10
        for a tiny table.
    dropout : float, default=0.0
        The chance that a hidden unit is silenced for one row of an update.
    early_stopping : bool or "auto", default="auto"
        Whether `fit` holds rows out, and each network keeps the averaged weights that
        predict them best. "auto" is True from 150 rows, except in `partial_fit`.
    validation_fraction : float, default=0.1
        The share of the rows to hold out, but at most 1,024.
    n_iter_no_change : int or "auto", default="auto"
        A network stops after so many epochs with no gain. "auto" is the epochs of 300
        updates, and at least 3.
    warm_start, device, verbose, random_state
        As on `BernoulliRBM`. Only training and `transform` run on a device.

    Attributes
    ----------
    coefs_ : list of ndarray of shape (n_networks, n_below, n_above)
        The weights of each layer, in every network. `transform` gives the hidden units
        of the network that is last in the order.
    intercepts_ : list of ndarray of shape (n_networks, n_above)
        The biases that go with them.
    history_ : list of dict
        For each epoch: ``epoch``, ``learning_rate`` and ``loss``, which is the sum of
        the networks' log losses on some training rows. Early stopping adds
        ``validation_score``, which is minus that sum on the held-out rows.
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

    n_components: int | Sequence[int] | str = "auto"
    _: KW_ONLY
    column_types: ColumnTypes = None
    categorical_features: object = "from_dtype"
    n_bins: int = 128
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
        given = self.n_components
        sizes = [] if is_auto(given) else check_layer_sizes(given, "n_components")
        options = Options.of(self, "early_stopping", "n_iter_no_change", "l2_decay")
        return AutoregressiveRecipe(
            sizes=sizes,
            layers=[options.having(optimizer="adam")],
            codec=Mixed,
            codec_options=self._table_options(),
            **self._recipe_fields("n_components"),
        )

    def __skboltz_model__(self) -> Autoregressive:
        networks = ColumnNetworks(self.coefs_, self.intercepts_, **self._networks)
        codec = cast(Mixed, self._fitted_codec())
        return Autoregressive(
            state=Progress(networks, **self._progress),
            moments=self._moments,
            **self._model_fields(codec, self.intercepts_[0]),
        )

    def __skboltz_hold__(self, model: Autoregressive) -> None:
        super().__skboltz_hold__(model)
        networks, dtype = model.network, model.dtype
        self._networks = {x.name: getattr(networks, x.name) for x in fields(networks)}
        self.coefs_, self.intercepts_ = (
            [np.asarray(each, dtype) for each in self._networks.pop(name)]
            for name in ("weights", "biases")
        )
        self.n_iter_, self._progress = model.state.n_epochs, model.state.saved()
        self._moments = model.moments
        self._hold_input(model)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_centre" in state:
            self._copy_shared_network(self.__dict__.pop("_centre"))

    def _copy_shared_network(self, centre: Array) -> None:
        """Format 4 had one network. Each column's is that, with its own outputs."""
        parts = (codec := cast(Mixed, self._fitted_codec())).parts
        count, (slots, is_padding) = len(parts), codec.units.groups.slots
        units = [x.units(np.arange(len(x.shares))).astype(centre.dtype) for x in parts]
        readouts = np.zeros((count, slots.shape[1], slots.shape[1]), centre.dtype)
        for readout, own in zip(readouts, units, strict=True):
            readout[: len(own), : len(own)] = own.T
        rng = np.random.RandomState(self._progress["seed"])
        n_orders = np.clip(1024 // count, 2, 8)

        def copies(values: Array) -> Array:  # They take no memory.
            return np.broadcast_to(values, (count, *values.shape))

        *hidden, output = self.coefs_
        self.coefs_ = [*map(copies, hidden), output[:, slots].swapaxes(0, 1)]
        *hidden, output = self.intercepts_
        self.intercepts_ = [*map(copies, hidden), output[slots]]
        self._progress = self._progress | {"running_sums": {}}
        self._networks = {
            "gates": copies(np.ones(count, centre.dtype)),
            "codes": [
                x - centre[:, y[: len(x)]] for x, y in zip(units, slots, strict=True)
            ],
            "sources": copies(np.arange(centre.size)),
            "readouts": readouts,
            "offsets": NEVER * is_padding,
            "orders": np.array([rng.permutation(count) for _ in range(n_orders)]),
        }
