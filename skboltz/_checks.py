"""Checks of the estimators' options."""

import math
import re
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Literal, TypeGuard

import numpy as np
from sklearn.utils import check_scalar

# Ctrl-C waits for a whole run of mean-field, which settles in tens of steps.
_MAX_MEAN_FIELD_STEPS = 10_000


def check_count(value: object, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer; got {value!r}.")
    return int(check_scalar(value, name, Integral, min_val=minimum))


def check_mean_field_steps(value: object, name: str = "n_mean_field_steps") -> int:
    if (count := check_count(value, name)) > _MAX_MEAN_FIELD_STEPS:
        raise ValueError(
            f"{name} must be at most {_MAX_MEAN_FIELD_STEPS}; got {count}. "
            "Mean-field usually settles in tens of steps."
        )
    return count


def check_number(
    value: object, name: str, *, positive: bool = False, below: float = math.inf
) -> float:
    """Check a finite number that is at least 0."""
    number = check_finite(value, name)
    if not 0 <= number < below or (positive and number == 0):
        interval = f"{'(' if positive else '['}0, {below:g})"
        raise ValueError(f"{name} must be in {interval}; got {value!r}.")
    return number


def check_finite(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite; got {value!r}.")
    return float(value)


def check_choice(value: object, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")
    return value


def check_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_auto_or_flag(value: object, name: str) -> bool | Literal["auto"]:
    if isinstance(value, str) and value != "auto":
        raise ValueError(f"{name} must be 'auto', True or False; got {value!r}.")
    return "auto" if isinstance(value, str) else check_flag(value, name)


def check_verbose(value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    return check_count(value, "verbose", 0) > 0


def check_device(value: object, name: str = "device") -> str:
    if not re.fullmatch(r"cpu|torch-cpu|cuda(:\d+)?", str(value)):
        raise ValueError(
            f"{name} must be 'cpu', 'cuda', 'cuda:N' for one of several GPUs, or "
            f"'torch-cpu'; got {value!r}."
        )
    return str(value)


def is_auto(value: object) -> bool:
    """Compare with "auto" an option that may also be an array."""
    return isinstance(value, str) and value == "auto"


def check_auto_or_count(
    value: object, name: str, minimum: int = 1
) -> int | Literal["auto"]:
    return "auto" if _is_auto(value, name) else check_count(value, name, minimum)


def check_auto_or_rate(value: object, name: str) -> float | Literal["auto"]:
    return "auto" if _is_auto(value, name) else check_number(value, name, positive=True)


def _is_auto(value: object, name: str) -> bool:
    if isinstance(value, str) and value != "auto":
        raise ValueError(f"{name} must be 'auto' or a number; got {value!r}.")
    return isinstance(value, str)


def check_layer_sizes(sizes: object, name: str = "hidden_layer_sizes") -> list[int]:
    listed = list(sizes) if is_sequence(sizes) else [sizes]
    if not listed:
        raise ValueError(f"{name} must have at least one layer.")
    return [check_count(size, f"Each of {name}") for size in listed]


def check_sizes(
    value: object, name: str, default: str | None, most: int
) -> tuple[int, ...] | None:
    """Check one size or a few. The option's default gives None."""
    if isinstance(value, type(default)) and value == default:
        return None
    sizes = list(value) if is_sequence(value) else [value]
    if isinstance(value, str) or not 0 < len(sizes) <= most:
        raise ValueError(
            f"{name} must be {default!r}, or up to {most} integers; got {value!r}."
        )
    return tuple(check_count(size, f"Each of {name}") for size in sizes)


def is_sequence(value: object) -> TypeGuard[Sequence[object]]:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
