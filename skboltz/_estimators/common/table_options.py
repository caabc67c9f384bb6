"""What the models that are made for tables share: options, and views of the coding."""

from typing import cast

import numpy as np

from ..._backend import Array
from ..._checks import check_count, check_flag
from ..._data.codecs import Mixed
from .transformer import Transformer, model_of


class TableOptions(Transformer):
    """They are described on `MixedRBM`."""

    categorical_features: object
    n_bins: int
    max_categories: int
    passthrough: bool

    @property
    def visible_names_(self) -> Array:
        return np.array(self._coding.unit_names(self._input_names()), object)

    @property
    def is_categorical_(self) -> Array:
        return np.array([each is not None for each in self.categories_])

    @property
    def categories_(self) -> list[list[object] | None]:
        codec = self._coding
        return [
            list(map(field.shown, own.tolist()))
            if (own := getattr(column, "own_levels", None)) is not None
            else None
            for column, field in zip(codec.columns, codec.fields, strict=True)
        ]

    @property
    def bin_edges_(self) -> list[Array | None]:
        return [getattr(each, "edges", None) for each in self._coding.columns]

    @property
    def _coding(self) -> Mixed:
        return cast(Mixed, model_of(self).codec)

    def _table_options(self) -> dict[str, object]:
        self._passes_through()  # Check it before the work.
        return {
            "differences": True,
            "categorical_features": self.categorical_features,
            "n_bins": check_count(self.n_bins, "n_bins", 2),
            "max_categories": check_count(self.max_categories, "max_categories", 2),
        }

    def _passes_through(self) -> bool:
        return check_flag(self.passthrough, "passthrough")
