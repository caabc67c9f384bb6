"""The training options of one layer, each declared with its check."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Self, TypeVar

from .._checks import (
    check_auto_or_count,
    check_auto_or_flag,
    check_auto_or_rate,
    check_choice,
    check_count,
    check_device,
    check_flag,
    check_mean_field_steps,
    check_number,
    is_auto,
    is_sequence,
)

Value = TypeVar("Value")
Check = Callable[[object, str], object]


def _option(default: Value, check: Check, *, by_layer: bool = True) -> Value:
    return field(default=default, metadata={"check": check, "by_layer": by_layer})


def _one_of(*choices: str) -> Check:
    return partial(check_choice, choices=choices)


_share = partial(check_number, below=1)
_inner_share = partial(check_number, positive=True, below=1)


def _inner_share_or_none(value: object, name: str) -> float | None:
    return None if value is None else _inner_share(value, name)


@dataclass(frozen=True)
class Options:
    """Named and meant as on `BernoulliRBM`.

    ``auto`` names those that the user left at "auto". They have the defaults below
    until a recipe chooses their values.
    """

    learning_rate: float = _option(0.0, check_auto_or_rate)
    batch_size: int = _option(64, check_auto_or_count)
    n_iter: int = _option(0, partial(check_auto_or_count, minimum=0))
    algorithm: str = _option("pcd", _one_of("cd", "pcd", "pt"))
    n_gibbs_steps: int = _option(1, check_auto_or_count)
    n_temperatures: int = _option(16, partial(check_count, minimum=2))
    optimizer: str = _option("sgd", _one_of("auto", "sgd", "adam"))
    momentum: float = _option(0.0, _share)
    schedule: str = _option("constant", _one_of("auto", "constant", "linear", "cosine"))
    l1_decay: float = _option(0.0, check_number)
    l2_decay: float = _option(0.0, check_number)
    sparsity_target: float | None = _option(None, _inner_share_or_none)
    sparsity_cost: float = _option(1.0, check_number)
    dropout: float = _option(0.0, _share)
    center: bool = _option(True, check_flag)
    shuffle: bool = _option(True, check_flag)
    early_stopping: bool = _option(False, check_flag)
    validation_fraction: float = _option(0.1, _inner_share)
    n_iter_no_change: int = _option(20, check_count)
    input_dropout: float = _option(0.0, _share, by_layer=False)
    n_mean_field_steps: int = _option(1, check_mean_field_steps, by_layer=False)
    balance: bool = _option(False, check_auto_or_flag, by_layer=False)
    device: str = _option("cpu", check_device, by_layer=False)
    auto: frozenset[str] = frozenset()

    # Not the user's: recipes set these.
    binarizes: bool = True
    warns_of_collapse: bool = True
    restart_chance: float = 0.0
    n_warm_up: int = 1  # The first updates, over which the rate rises to its value.

    def __post_init__(self) -> None:
        if self.dropout and self.algorithm == "pt":
            raise ValueError("dropout cannot be combined with algorithm='pt'.")

    @classmethod
    def of(cls, estimator: object, *may_be_auto: str, **instead: object) -> Self:
        """Check an estimator's options; those that it lacks keep their defaults.

        Some take "auto" on any estimator, and those that ``may_be_auto`` on this one.
        """
        given = {x: getattr(estimator, x) for x in _CHECKS if hasattr(estimator, x)}
        values = {
            name: value
            if name in may_be_auto and is_auto(value)
            else _CHECKS[name](value, name)
            for name, value in (given | instead).items()
        }
        auto = frozenset(name for name, value in values.items() if is_auto(value))
        return cls(auto=auto).having(**{k: values[k] for k in values.keys() - auto})

    @classmethod
    def by_layer(cls, estimator: object, n_layers: int) -> list[Self]:
        """Check options that are given once, or once for each layer."""
        layers: list[dict[str, object]] = [{} for _ in range(n_layers)]
        for name in LAYER_OPTIONS:
            if not is_sequence(values := getattr(estimator, name, None)):
                continue
            if len(values) != n_layers:
                raise ValueError(
                    f"{name} has {len(values)} values, but hidden_layer_sizes has "
                    f"{n_layers} layers. Give one value, or one for each layer."
                )
            for layer, each in zip(layers, values, strict=True):
                layer[name] = each
        return [cls.of(estimator, **layer) for layer in layers]

    def having(self, **values: object) -> Self:
        return replace(self, **values)  # type: ignore[arg-type]

    def where_auto(self, **values: object) -> Self:
        """Take those of the values that are for options left at "auto"."""
        return self.having(**{name: values[name] for name in values.keys() & self.auto})

    def as_given(self, name: str) -> object:
        return "auto" if name in self.auto else getattr(self, name)

    def shown(self) -> dict[str, object]:
        """Get the values that "auto" took, and those that are not the usual ones."""
        return {
            name: value
            for name in _CHECKS
            if name != "balance"  # That is a stage of its own.
            and (
                (value := getattr(self, name)) != getattr(Options, name)
                or name in self.auto | {"batch_size", "n_iter"}
            )
        }


_DECLARED = {each.name: each.metadata for each in fields(Options) if each.metadata}
_CHECKS: dict[str, Check] = {name: each["check"] for name, each in _DECLARED.items()}
LAYER_OPTIONS = [name for name, each in _DECLARED.items() if each["by_layer"]]
