"""Estimators that map the input to the scale of their visible units."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array
from ..._data.codecs.standard import (
    apply_standard_map,
    column_moments,
    merged,
    standard_map,
    standard_rows,
    warn_if_crushed,
)
from ..._data.codecs.unit_interval import apply_map, extend_map, learn_map
from ..._data.rows import Rows
from ..._model.network import Network
from ..._model.units import Units, visible_units
from .base import START_ANEW, Estimator
from .validation import check_table


class ScaledInput(Estimator):
    input_range_: Array
    # Whether the visible units are Gaussian, and then what `input_range_` comes from.
    _is_real = False
    _moments: Array | None = None
    # A mask of the columns that have had only NaN so far, if there are any.
    _unseen: Array | None = None

    def _wants_real_units(self) -> bool:
        return False

    def _visible_units(self) -> Units:
        return visible_units(self.precision_ if self._is_real else None)

    def _store_precision(self, network: Network, dtype: type) -> None:
        self.__dict__.pop("precision_", None)
        if network.is_gaussian:
            self.precision_: Array = np.array(network.units[0].parameters[0][0], dtype)

    def _check_kept(self, fitted: list[int], wanted: list[int]) -> None:
        """Refuse to go on training a model whose layers' options have changed."""
        if wanted != fitted:
            name = (
                "n_components"
                if hasattr(self, "n_components")
                else "hidden_layer_sizes"
            )
            raise ValueError(
                f"{name} is now {getattr(self, name)!r}, but the model was trained "
                f"with {', '.join(map(str, fitted))} hidden units. {START_ANEW}"
            )
        if self._wants_real_units() != self._is_real:
            raise ValueError(
                f"visible has changed since the model was trained. {START_ANEW}"
            )

    def _learn_scale(
        self,
        X: Any,
        weight: Array | None,
        *,
        resume: bool,
        streaming: bool,
        gaps: bool = False,
        wider: Array | float = 0.0,
        chosen: bool = False,
    ) -> Rows:
        """Set ``input_range_``, and map the rows. For real units, chunks refine it.

        ``chosen`` says that an estimator, and not the user, picked the kind of units.
        """
        was_unseen = self._unseen if resume else np.full(X.shape[1], gaps)
        self._unseen = new = None
        if was_unseen is not None and was_unseen.any():
            seen = Rows(X, X.shape[1], weight=weight).observed_counts() > 0
            new, unseen = was_unseen & seen, was_unseen & ~seen
            self._unseen = unseen if unseen.any() else None
        if resume and not (streaming and self._is_real and self._moments is not None):
            if new is not None and new.any():
                self._extend_scale(X, weight, new)
            return self._apply_scale(X, weight, gaps=gaps, training=True)
        self._is_real = self._wants_real_units()
        if not self._is_real:
            self.input_range_, rows = learn_map(X, weight, gaps=gaps, chosen=chosen)
            return rows
        moments = column_moments(X, weight, gaps=gaps)
        warn_if_crushed(X, weight, moments)
        before = self._moments if resume else None
        self._moments = moments if before is None else merged(before, moments)
        self.input_range_ = standard_map(self._moments, wider)
        return standard_rows(X, self.input_range_, weight)

    def _extend_scale(self, X: Any, weight: Array | None, new: Array) -> None:
        """Map the columns that get their first values; the others keep their map."""
        if not self._is_real:
            self.input_range_ = extend_map(X, self.input_range_, weight, new)
        elif self._moments is not None:
            moments = column_moments(X, weight, gaps=True)
            self._moments = np.where(new, moments, self._moments)
            self.input_range_ = standard_map(self._moments)

    def _apply_scale(
        self,
        X: Any,
        weight: Array | None = None,
        *,
        gaps: bool = False,
        training: bool = False,
    ) -> Rows:
        apply = apply_standard_map if self._is_real else apply_map
        return apply(X, self.input_range_, weight, gaps=gaps, training=training)

    def _read(self, X: Any) -> Rows:
        check_is_fitted(self)
        return self._apply_scale(check_table(self, X, reset=False))
