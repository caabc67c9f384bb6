"""Estimators that stand for a plain model with hidden units.

Three hooks join the two sides, and `recipe_of`, `model_of` and `holding` call them.
With `tables_of`, they are all that one estimator asks of another.
"""

import copy
from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array
from ..._checks import check_device, check_verbose
from ..._data.codecs import CODECS, Codec
from ..._data.containers.entry import Tables
from ..._data.containers.stacks import as_fitted
from ..._data.rows import Rows, float_type
from ..._data.storage import MatrixLike
from ..._machines.base import TOP_LAYER, Model
from ..._machines.state import State
from ..._machines.undirected import Undirected
from ..._model.network import Network
from ..._model.units import BinaryUnits, Units
from ..._recipes.base import Recipe
from ..._training.stages import Job, run
from .base import Call, Estimator
from .lazy import lazy_on_dask
from .progress import show_annealing
from .validation import check_table

Holder = TypeVar("Holder", bound="Transformer")
Made = TypeVar("Made", covariant=True)
Plain = TypeVar("Plain", bound=Model)


class HasRecipe(Protocol[Made]):
    def __skboltz_recipe__(self) -> Made: ...


class HasModel(Protocol[Made]):
    def __skboltz_model__(self) -> Made: ...

    def __sklearn_is_fitted__(self) -> bool: ...


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    input_range_: Array
    # The codec's name and its other fields, and `Progress.saved`.
    _codec: dict[str, Any]
    _progress: dict[str, Any]
    # As on `Model`. A deep model sets its own, except in formats 1 to 3.
    _hidden_variance = 14.0
    # The name of its codec, unless it has the option `visible`.
    _visible: ClassVar[str] = "bernoulli"

    @property
    def visible_(self) -> str:
        return str(model_of(self).codec.name)

    @lazy_on_dask
    def transform(self, X: MatrixLike) -> Array:
        """Compute the features: by default, each hidden unit's probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows in the units of the training data.

        Returns
        -------
        features : ndarray of shape (n_samples, n_features_out)
            Deterministic, and each row independent of the others. With mixed units,
            the coded input may follow; `get_feature_names_out` names all columns.
        """
        return self._features(*read(self, X))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the hidden units, and then any coded input by its columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names for the input columns; they must match those seen in `fit`.

        Returns
        -------
        feature_names_out : ndarray of str objects
        """
        names: Array = super().get_feature_names_out(input_features)
        if not self._passes_through():
            return names
        coded = model_of(self).codec.unit_names(self._input_names(input_features))
        return np.array([*names, *coded], object)

    @abstractmethod
    def __skboltz_recipe__(self) -> object:
        """Check the options, and turn them into the recipe for a fit."""

    @abstractmethod
    def __skboltz_model__(self) -> Model:
        """View the fitted attributes as a plain model."""

    def __skboltz_tables__(self, *, fitted: bool) -> Tables:
        visible = getattr(self, "visible", self._visible)
        if fitted and hasattr(self, "_codec"):
            visible = self._codec["name"]
        return tables_for(CODECS.get(str(visible)))

    def __skboltz_hold__(self, model: Any) -> None:
        """Assign the fitted attributes from a plain model."""
        self.n_features_in_ = len(model.codec.spans)
        self.history_, self.random_state_ = model.history, model.stream
        self.stages_ = list(model.stages)
        if model.learning_rate is not None:
            self.learning_rate_ = model.learning_rate
            self.batch_size_ = model.batch_size

    def __setstate__(self, state: dict[str, Any]) -> None:
        codec: dict[str, Any]
        if "input_range_" in state and "_codec" not in state:  # Formats 1 and 2.
            state, codec = dict(state), {"name": "bernoulli"}
            moments = state.pop("_moments", None)
            if state.pop("_is_real", False):
                codec = {"name": "gaussian", "moments": moments}
            state["_codec"] = codec
        if "_codec" in state and state.get("_skboltz_format", 5) < 5:
            codec = dict(state["_codec"])
            if "is_grey" in codec:
                codec["is_continuous"] = codec.pop("is_grey")
            if codec["name"] == "mixed":
                codec["has_names_of_format_4"] = True
            state = state | {"_codec": codec}
        super().__setstate__(state)

    def _layers_out(self) -> slice:
        return TOP_LAYER

    def _features(self, model: Model, rows: Rows) -> Array:
        return model.features(rows, self._layers_out(), self._passes_through())

    def _passes_through(self) -> bool:
        """Say whether the coded input follows the hidden units in the output."""
        return False

    def _input_names(self, given: ArrayLike | None = None) -> list[str]:
        return list(OneToOneFeatureMixin.get_feature_names_out(self, given))

    @property
    def _n_features_out(self) -> int:
        return sum(model_of(self).hidden_sizes[self._layers_out()])

    def _preview(self, model: Model) -> dict[str, object]:
        return dict(vars(holding(self, model)))

    def _learn(self, call: Call) -> None:
        recipe = cast(Recipe, recipe_of(self))
        before = model_of(self) if call.resume else None
        job = self._job(recipe, before, call)
        self.__skboltz_hold__(run(recipe.stages(job, before), before, job))

    def _job(self, recipe: Recipe, before: Any, call: Call) -> Job:
        return recipe.job(before, call.X, call.weight, call.journal, call.streaming)

    def _recipe_fields(self, *size_options: str) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in size_options}
        return {"random_state": self.random_state, "size_options": given}

    def _network_fields(
        self,
        weights: list[Array],
        biases: list[Array],
        units: list[Units] | None = None,
        codec: Codec | None = None,
        **progress: Any,
    ) -> dict[str, Any]:
        """Get an `Undirected`'s. By default the codec's units lie under binary ones."""
        codec, rows = codec or self._fitted_codec(), [each[None] for each in biases]
        units = units or [self._fitted_units(codec), *[BinaryUnits()] * len(weights)]
        state = State.restored(Network(weights, rows, units), self._progress | progress)
        fields = self._model_fields(codec, biases[-1])
        return fields | {"state": state, "cache": self._log_partitions}

    def _model_fields(self, codec: Codec, bias: Array) -> dict[str, Any]:
        return {
            "codec": codec,
            "dtype": float_type(bias),
            "history": self.history_,
            "stages": self.stages_,
            "stream": self.random_state_,
            "learning_rate": getattr(self, "learning_rate_", None),
            "batch_size": getattr(self, "batch_size_", None),
            "device": check_device(self.device),
            "hidden_variance": self._hidden_variance,
            "show_annealing": self._show_annealing,
        }

    def _show_annealing(self) -> AbstractContextManager[Any]:
        is_shown = check_verbose(self.verbose)
        return show_annealing(type(self).__name__) if is_shown else nullcontext()

    def _fitted_codec(self) -> Codec:
        fields = dict(self._codec)
        return CODECS[fields.pop("name")](self.input_range_, **fields)

    def _fitted_units(self, codec: Codec) -> Units:
        """Give the codec's units their parameters: ``precision_`` is ``precision``."""
        own = (getattr(self, f"{name}_")[None] for name in codec.units.parameter_names)
        return codec.units.converted(lambda _: next(own))

    def _hold_input(self, model: Model, units: Units | None = None) -> None:
        """Assign the codec, and the visible units' own parameters."""
        if hasattr(self, "_codec"):
            for name in self._fitted_codec().units.parameter_names:
                self.__dict__.pop(f"{name}_", None)
        self._codec = {"name": model.codec.name, **model.codec.saved()}
        self.input_range_ = self._codec.pop("input_range")
        if names := model.codec.column_names:  # A part takes the table as it is.
            self.feature_names_in_ = np.array(names, object)
        for name in units.parameter_names if units else ():
            setattr(self, f"{name}_", np.array(getattr(units, name)[0], model.dtype))

    def _hold_rbm(self, model: Undirected) -> None:
        """Assign the parameters of the first two layers, by scikit-learn's names."""
        network, dtype = model.network, model.dtype
        self.components_ = np.array(network.weights[0], dtype, order="C").T
        self.intercept_visible_ = np.array(network.biases[0][0], dtype)
        self.intercept_hidden_ = np.array(network.biases[1][0], dtype)
        self._hold_state(model, network.units[0])

    def _hold_state(self, model: Undirected, units: Units | None = None) -> None:
        """Assign all of a Boltzmann machine but its weights and biases."""
        self._hold_input(model, units)
        self.n_iter_, self._progress = model.state.n_epochs, model.state.saved()
        self._log_partitions = model.cache


def recipe_of(estimator: HasRecipe[Made]) -> Made:
    return estimator.__skboltz_recipe__()


def model_of(estimator: HasModel[Plain]) -> Plain:
    """Get the plain model of a fitted estimator."""
    if not estimator.__sklearn_is_fitted__():
        check_is_fitted(estimator)  # For its message.
    return estimator.__skboltz_model__()


def tables_for(kind: type[Codec] | Codec | None) -> Tables:
    """None is a kind that is left to the data."""
    return "missing" if kind is None else "all" if kind.reads_tables else "none"


def tables_of(estimator: object, *, fitted: bool = False) -> Tables:
    """Say which inputs an estimator, or a frozen one, reads as tables."""
    if isinstance(estimator, FrozenEstimator):
        estimator, fitted = estimator.estimator, True
    if not isinstance(estimator, Estimator):
        return "none"
    return estimator.__skboltz_tables__(
        fitted=fitted and estimator.__sklearn_is_fitted__()
    )


def holding(estimator: Holder, model: Model) -> Holder:
    """Copy an estimator, and make it the fitted one that stands for a model."""
    (holder := copy.copy(estimator)).__skboltz_hold__(model)
    return holder


def read(estimator: HasModel[Plain], X: MatrixLike) -> tuple[Plain, Rows]:
    """Get the plain model, and check and code rows for it."""
    model = model_of(estimator)
    X = as_fitted(estimator, X)
    return model, model.codec.encode(check_table(estimator, X))
