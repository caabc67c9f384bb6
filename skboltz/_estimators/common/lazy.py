"""Methods that answer a Dask array with a lazy one."""

import copy
import functools
import uuid
import warnings
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._data.shards import is_dask
from ..._data.tables.reading import is_frame
from .dask_input import Method, blank_row, in_whole_rows, with_names
from .stacks import as_fitted, refuse_a_stack


def lazy_on_dask(method: Method) -> Method:
    """Map a method of rows over the blocks of a Dask array."""

    @functools.wraps(method)
    def wrapper(self: Any, X: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, **options)
        import dask

        check_is_fitted(self)
        X, columns = as_fitted(self, X), getattr(X, "columns", None)
        refuse_a_stack(self, X)
        X = in_whole_rows(X, self.__skboltz_tables__(fitted=True))
        with warnings.catch_warnings():
            # One row shows the result's shape, and leaves any log Z in the cache.
            warnings.filterwarnings("ignore", "X has values in")
            empty = method(self, blank_row(X, columns), **options)[:0]
        if is_frame(empty):  # A filled table.
            empty = np.empty(empty.shape, object if X.dtype == object else float)
        name = f"{method.__name__}-{uuid.uuid4().hex}"
        # A copy, so that a later fit does not change the result.
        model = dask.delayed(copy.copy(self), name=f"model-{name}", traverse=False)
        return X.map_blocks(
            functools.partial(_on_block, method.__name__, options, columns, empty),
            model,
            chunks=(X.chunks[0], *((size,) for size in empty.shape[1:])),
            drop_axis=[1] * (empty.ndim == 1),
            meta=empty,
            name=name,
        )

    return cast(Method, wrapper)


def _on_block(
    name: str, options: dict[str, Any], columns: Any, empty: Any, block: Any, model: Any
) -> Any:
    if not block.shape[0]:
        return empty
    result = getattr(model, name)(with_names(block, columns), **options)
    # `set_output` may have made a DataFrame of it.
    return np.asarray(result, empty.dtype) if is_frame(result) else result
