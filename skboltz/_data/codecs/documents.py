"""The codec for word counts: every document is brought to one length."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._backend import Array
from ..._model.units import CountUnits
from ..ranges import value_range
from ..rows import Rows, Weight, float_type
from ..storage import Block, Matrix, map_parts
from .base import SCORING, Codec, Use

_SHORTEST, _LONGEST, _TINY = 1, 200, 1e-300


@dataclass(frozen=True)
class Documents(Codec):
    """Then a long document counts like any other, and no hidden unit saturates."""

    length: int = 1
    log_counts: bool = True

    name, has_terms = "counts", True
    no_density = (
        "A likelihood of word counts needs a log Z for each length, which only "
        "ReplicatedSoftmaxRBM's own methods have. To classify counts, use "
        "RBMClassifier(visible='counts'), or a linear model on that RBM's features."
    )

    @property
    def units(self) -> CountUnits:
        return CountUnits(length=self.length)

    @classmethod
    def learn(
        cls, X: Matrix, weight: Weight, use: Use, **own: Any
    ) -> tuple[Self, Rows]:
        log_counts = bool(own.get("log_counts", True))
        sizes = _sizes(check_counts(X, use.allow_missing), log_counts)
        sizes = sizes[(sizes > 0) & (True if weight is None else weight > 0)]
        length = np.clip(np.median(sizes) if len(sizes) else 0, _SHORTEST, _LONGEST)
        ends = cls.identity(X.shape[1]).input_range
        codec = cls(ends, length=round(length), log_counts=log_counts)
        return codec, codec.encode(X, weight, use)

    def encode(self, X: Matrix, weight: Weight = None, use: Use = SCORING) -> Rows:
        """An empty document says nothing, so it is hidden from training."""
        check_counts(X, use.allow_missing)
        scale = partial(_scaled, self.length, self.log_counts)
        if sparse.issparse(X):
            rows = Rows(scale(X), X.shape[1], None, weight, self.units)
        else:
            rows = Rows(X, X.shape[1], scale, weight, self.units)
        if not use.training or (has_words := _sizes(X, False) > 0).all():
            return rows
        return rows.only(has_words) if len(rows.only(has_words)) else rows


def check_counts(X: Matrix, allow_missing: bool = False) -> Matrix:
    if allow_missing:
        raise ValueError(
            "Word counts cannot hold missing or given values, since the length "
            "of such a document is not known."
        )
    if (low := value_range(X)[0]) < 0:
        raise ValueError(
            f"Negative values in data: X has {low:g}, but needs word counts. Pass the "
            "output of CountVectorizer, or of HashingVectorizer(alternate_sign=False, "
            "norm=None), and do not centre it."
        )
    return X


def _sizes(X: Matrix, log_counts: bool) -> Array:
    """Sum each row's counts. A weight such as tf-idf counts as one."""

    def sums(part: Block, _: Weight) -> Array:
        return Rows.of(part).apply(total, np.float64, takes_sparse=True)

    def total(block: Block) -> Array:
        block = sparse.csr_array(block, copy=True)
        values = np.log2(1 + block.data) if log_counts else block.data
        block.data = np.maximum(values, block.data > 0)
        found: Array = block.sum(axis=1)
        return found

    return np.concatenate(map_parts(sums, X))


def _scaled(length: int, log_counts: bool, counts: Block) -> Block:
    """Damp and rescale a dense or a CSR block, which keeps any float32."""
    scaled: Any = counts.astype(float_type(counts))
    values = scaled.data if sparse.issparse(scaled) else scaled
    if log_counts:
        np.log1p(values, out=values)
    totals = np.asarray(scaled.sum(axis=1, dtype=np.float64)).ravel()
    factors = length / np.maximum(totals, _TINY)
    is_dense = values is scaled
    values *= factors[:, None] if is_dense else factors.repeat(np.diff(scaled.indptr))
    return scaled
