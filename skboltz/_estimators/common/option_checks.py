"""Checks of the estimators' options."""

import math
import re
from collections.abc import Sequence
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar

from ..._data.codecs import CODECS, Codec
from ..._training.optimizers import SCHEDULES
from ..._training.options import Options

# What a deep model takes once, or once for each layer.
_NAMES = [each.name for each in fields(Options)]
LAYER_OPTIONS = _NAMES[: _NAMES.index("input_dropout")]
# Ctrl-C waits for a whole run of mean-field, which settles in tens of steps.
_MAX_MEAN_FIELD_STEPS = 10_000


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer; got {value!r}.")
    return int(check_scalar(value, name, Integral, min_val=minimum))


def check_mean_field_steps(value: Any) -> int:
    if (count := check_count(value, "n_mean_field_steps")) > _MAX_MEAN_FIELD_STEPS:
        raise ValueError(
            f"n_mean_field_steps must be at most {_MAX_MEAN_FIELD_STEPS}; got {count}. "
            "Mean-field usually settles in tens of steps."
        )
    return count


def check_number(
    value: Any, name: str, *, positive: bool = False, below: float = math.inf
) -> float:
    """Check a finite number that is at least 0."""
    number = check_finite(value, name)
    if not 0 <= number < below or (positive and number == 0):
        interval = f"{'(' if positive else '['}0, {below:g})"
        raise ValueError(f"{name} must be in {interval}; got {value!r}.")
    return number


def check_finite(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite; got {value!r}.")
    return float(value)


def check_choice(value: Any, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")
    return value


def check_visible(value: Any) -> type[Codec] | None:
    """Get the kind of codec, or None if the data is to choose."""
    names = [name for name, kind in CODECS.items() if kind.is_a_choice]
    return CODECS.get(check_choice(value, "visible", ["auto", *names]))


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_verbose(value: Any) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    return check_count(value, "verbose", 0) > 0


def check_device(value: Any) -> str:
    if not re.fullmatch(r"cpu|torch-cpu|cuda(:\d+)?", str(value)):
        raise ValueError(
            "device must be 'cpu', 'cuda', 'cuda:N' for one of several GPUs, or "
            f"'torch-cpu'; got {value!r}."
        )
    return str(value)


def check_auto_or_count(value: Any, name: str, minimum: int = 1) -> Any:
    return value if _is_auto(value, name) else check_count(value, name, minimum)


def check_auto_or_rate(value: Any, name: str) -> Any:
    return value if _is_auto(value, name) else check_number(value, name, positive=True)


def _is_auto(value: Any, name: str) -> bool:
    if isinstance(value, str) and value != "auto":
        raise ValueError(f"{name} must be 'auto' or a number; got {value!r}.")
    return isinstance(value, str)


def check_options(estimator: BaseEstimator, **of_layer: Any) -> Options:
    """Check one layer's training options; those that it lacks keep their defaults."""
    values = {k: getattr(estimator, k, v) for k, v in vars(Options()).items()}
    values |= of_layer

    def checked(name: str, check: Any, *arguments: Any, **limits: Any) -> Any:
        return check(values[name], name, *arguments, **limits)

    options = Options(
        learning_rate=checked("learning_rate", check_auto_or_rate),
        batch_size=checked("batch_size", check_auto_or_count),
        n_iter=checked("n_iter", check_auto_or_count, 0),
        algorithm=checked("algorithm", check_choice, ["cd", "pcd", "pt"]),
        n_gibbs_steps=checked("n_gibbs_steps", check_auto_or_count),
        n_temperatures=checked("n_temperatures", check_count, 2),
        optimizer=checked("optimizer", check_choice, ["auto", "sgd", "adam"]),
        momentum=checked("momentum", check_number, below=1),
        schedule=checked("schedule", check_choice, ["auto", *SCHEDULES]),
        l1_decay=checked("l1_decay", check_number),
        l2_decay=checked("l2_decay", check_number),
        sparsity_target=None
        if values["sparsity_target"] is None
        else checked("sparsity_target", check_number, positive=True, below=1),
        sparsity_cost=checked("sparsity_cost", check_number),
        dropout=checked("dropout", check_number, below=1),
        input_dropout=checked("input_dropout", check_number, below=1),
        center=checked("center", check_flag),
        shuffle=checked("shuffle", check_flag),
        early_stopping=checked("early_stopping", check_flag),
        validation_fraction=checked(
            "validation_fraction", check_number, positive=True, below=1
        ),
        n_iter_no_change=checked("n_iter_no_change", check_count),
        n_mean_field_steps=check_mean_field_steps(values["n_mean_field_steps"]),
        device=check_device(values["device"]),
    )
    if options.dropout and options.algorithm == "pt":
        raise ValueError("dropout cannot be combined with algorithm='pt'.")
    return options


def check_layer_sizes(sizes: Any) -> list[int]:
    listed = list(sizes) if _is_sequence(sizes) else [sizes]
    if not listed:
        raise ValueError("hidden_layer_sizes must have at least one layer.")
    return [check_count(size, "Each of hidden_layer_sizes") for size in listed]


def check_sizes(
    value: Any, name: str, default: str | None, most: int
) -> tuple[int, ...] | None:
    """Check one size or a few. The option's default gives None."""
    if isinstance(value, type(default)) and value == default:
        return None
    sizes = list(value) if _is_sequence(value) else [value]
    if isinstance(value, str) or not 0 < len(sizes) <= most:
        raise ValueError(
            f"{name} must be {default!r}, or up to {most} integers; got {value!r}."
        )
    return tuple(check_count(size, f"Each of {name}") for size in sizes)


def options_by_layer(estimator: BaseEstimator, n_layers: int) -> list[Options]:
    """Check training options that are given once, or once for each layer."""
    layers: list[dict[str, Any]] = [{} for _ in range(n_layers)]
    for name in LAYER_OPTIONS:
        value = getattr(estimator, name)
        values = list(value) if _is_sequence(value) else [value] * n_layers
        if len(values) != n_layers:
            raise ValueError(
                f"{name} has {len(values)} values, but hidden_layer_sizes has "
                f"{n_layers} layers. Give one value, or one for each layer."
            )
        for layer, each in zip(layers, values, strict=True):
            layer[name] = each
    return [check_options(estimator, **layer) for layer in layers]


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or np.ndim(value) > 0
