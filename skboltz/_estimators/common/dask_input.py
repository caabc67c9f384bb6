"""A fit on a Dask collection that is itself a task of the cluster."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import joblib

from ..._data.shards import is_dask

Method = TypeVar("Method", bound=Callable[..., Any])


def freeing_worker_thread(fit: Method) -> Method:
    """Let a fit that is itself a task leave its thread to the tasks it waits for."""

    @functools.wraps(fit)
    def wrapper(self: object, X: object, *others: object, **options: object) -> object:
        if not (is_dask(X) and _is_in_a_task()):
            return fit(self, X, *others, **options)
        from distributed import worker_client

        # joblib's Dask backend would give up the same thread again, and raise.
        with worker_client(), joblib.parallel_config("threading"):
            return fit(self, X, *others, **options)

    return cast(Method, wrapper)


def _is_in_a_task() -> bool:
    if (distributed := sys.modules.get("distributed")) is None:
        return False
    try:
        distributed.get_worker()
    except ValueError:
        return False
    return True
