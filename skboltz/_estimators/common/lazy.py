"""Methods that answer a Dask array with a lazy one."""

import copy
import functools
import uuid
import warnings
from typing import cast

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from ..._data.containers.entry import one_row
from ..._data.containers.libraries import Native
from ..._data.containers.partitions import (
    has_only_numbers,
    in_whole_rows,
    is_dask_frame,
)
from ..._data.containers.series import is_frame
from ..._data.containers.stacks import as_fitted, refuse_a_stack
from ..._data.shards import is_dask
from .dask_input import Method


def lazy_on_dask(method: Method) -> Method:
    """Map a method of rows over the blocks of a Dask array or DataFrame."""

    @functools.wraps(method)
    def wrapper(self: BaseEstimator, X: Native, **options: object) -> object:
        if not is_dask(X):
            return method(self, X, **options)
        import dask

        check_is_fitted(self)
        refuse_a_stack(self, X := as_fitted(self, X))
        takes_missing = self.__skboltz_tables__(fitted=True) != "none"
        if not is_dask_frame(X) or not (takes_missing or has_only_numbers(X)):
            X = in_whole_rows(X)
        with warnings.catch_warnings():
            # One row shows the result's shape, and leaves any log Z in the cache.
            warnings.filterwarnings("ignore", "X has values in")
            empty: Native = method(self, one_row(X, takes_missing), **options)[:0]
        name = f"{method.__name__}-{uuid.uuid4().hex}"
        # A copy, so that a later fit does not change the result.
        model = dask.delayed(copy.copy(self), name=f"model-{name}", traverse=False)
        if is_dask_frame(X) and isinstance(self, OneToOneFeatureMixin):  # An imputer.
            empty = empty.astype(X.dtypes.filter(empty.columns).to_dict())
        else:
            empty = np.asarray(empty)  # `set_output` may have made a DataFrame of it.
        on_block = functools.partial(_on_block, method.__name__, options, empty)
        if is_dask_frame(X):
            on_part = functools.partial(on_block, model=copy.copy(self))
            return X.map_partitions(on_part, meta=empty, enforce_metadata=False)
        return X.map_blocks(
            on_block,
            model,
            chunks=(X.chunks[0], *((size,) for size in empty.shape[1:])),
            drop_axis=[1] * (empty.ndim == 1),
            meta=empty,
            name=name,
        )

    return cast(Method, wrapper)


def _on_block(
    name: str,
    options: dict[str, object],
    empty: Native,
    block: Native,
    model: BaseEstimator,
) -> object:
    if not block.shape[0]:
        return empty
    result = getattr(model, name)(block, **options)
    is_unwanted = is_frame(result) and not is_frame(empty)
    return np.asarray(result, empty.dtype) if is_unwanted else result
