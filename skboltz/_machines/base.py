"""What every fitted model can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from .._backend import Array, Backend, backend_at_hand
from .._data.codecs import Codec
from .._data.rows import Rows, float_type

Figures: TypeAlias = dict[str, Any]
BlockFunction: TypeAlias = Callable[[Array], Array]
LayersFunction: TypeAlias = Callable[[Array], list[Array]]

TOP_LAYER, ALL_LAYERS = slice(-1, None), slice(None)
# NumPy serves so few rows as fast as the kernels do, and has nothing to compile.
_FEW_ROWS = 32


@dataclass(frozen=True, kw_only=True)
class Trained:
    """What any stage of training gives. It makes a new one, and changes none."""

    codec: Codec
    dtype: type[np.floating]
    history: list[Figures]
    # What the last training ran.
    stages: Sequence[Figures] = ()
    # For sampling; it advances.
    stream: np.random.RandomState
    # What the last training resolved these options to.
    learning_rate: float | None = None
    batch_size: int | None = None


@dataclass(frozen=True, kw_only=True)
class Model(Trained, ABC):
    """A view of trained parameters that give hidden features."""

    device: str = "cpu"
    # The total variance of each hidden layer, when the input is passed through.
    hidden_variance: float = 1.0
    # Opens the `report` of an annealing.
    show_annealing: Callable[[], AbstractContextManager[Any]] = nullcontext

    takes_sparse: ClassVar[bool] = False

    @property
    @abstractmethod
    def upward_weights(self) -> list[Array]:
        """The weights (below x above) that lead to each hidden layer."""

    @abstractmethod
    def hidden_means(self, ops: Backend) -> LayersFunction:
        """Build the function from coded rows to the means of each hidden layer."""

    @property
    def hidden_sizes(self) -> list[int]:
        return [each.shape[1] for each in self.upward_weights] or [0]

    @property
    def hidden_scaling(self) -> list[tuple[Array, float]]:
        """As on `State`, for a model that can pass its input through."""
        return []

    def filter_names(self, names: Sequence[str] | None) -> Sequence[str] | None:
        return self.codec.filter_names(names)

    def readable(self, filters: Array) -> Array:
        return self.codec.readable(filters)

    def with_codec(self, codec: Codec) -> Self:
        """Read the input with a codec that has grown from its own."""
        return replace(self, codec=codec)

    def backend(self, dtype: type[np.floating] = np.float32) -> Backend:
        return backend_at_hand(dtype, self.device)

    def backend_for_rows(
        self, rows: Rows, dtype: type[np.floating] = np.float32, on_device: bool = True
    ) -> Backend:
        device = self.device if on_device else "cpu"
        is_plain = device == "cpu" and self._are_few(rows)
        return Backend(dtype) if is_plain else backend_at_hand(dtype, device)

    def _are_few(self, rows: Rows) -> bool:
        return bool(rows.table.shape[0] <= _FEW_ROWS)

    def _coded(self, rows: Rows, passthrough: bool = False) -> Rows:
        """Turn the codec's rows into those that `hidden_means` reads."""
        return self.codec.for_predicting(rows, passthrough)

    def features(
        self, rows: Rows, layers: slice = TOP_LAYER, passthrough: bool = False
    ) -> Array:
        """Put the means of some hidden layers side by side.

        With ``passthrough`` they are centred and scaled for a linear model, and the
        coded input follows them.
        """
        n_units, rows = rows.n_features, self._coded(rows, passthrough)

        def build(ops: Backend) -> BlockFunction:
            infer = self.hidden_means(ops)
            scaling = self.hidden_scaling[layers] if passthrough else []
            scaling = [(ops.copy(centre), factor) for centre, factor in scaling]

            def encode(block: Array) -> Array:
                if passthrough:
                    pairs = zip(infer(block[:, :n_units])[layers], scaling, strict=True)
                    found = [
                        (means - centre) * factor for means, (centre, factor) in pairs
                    ]
                    found.append(block[:, n_units:])
                else:
                    found = infer(block)[layers] or [
                        ops.zeros(block.shape[0], 1)[:, :0]
                    ]
                joined: Array = found[0] if len(found) == 1 else ops.xp.hstack(found)
                return joined

            return encode

        return self.evaluate(rows, build, takes_sparse=self.takes_sparse)

    def evaluate(
        self,
        rows: Rows,
        build: Callable[[Backend], BlockFunction],
        *,
        takes_sparse: bool = False,
        extra_width: int = 0,
        on_device: bool = True,
    ) -> Array:
        """Apply a function that, to run ``on_device``, uses only the backend."""
        dtype = np.result_type(float_type(rows.table), self.dtype).type
        ops = self.backend_for_rows(rows, dtype, on_device)
        takes_sparse &= ops.device_memory is None
        function, width = ops.on_numpy(build(ops)), sum(self.hidden_sizes) + extra_width
        return rows.apply(function, dtype, width, takes_sparse=takes_sparse)
