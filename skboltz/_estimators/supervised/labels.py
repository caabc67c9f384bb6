"""Labels, their weights, and the mark of an unlabelled row.

A label's code is its place among the classes; the next code means unlabelled.
"""

import math
import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from ..._backend import Array
from ..._checks import check_choice, check_number
from ..._data.containers.values import is_null

ClassWeight: TypeAlias = Mapping[Any, float] | str | None
Mark: TypeAlias = float | str | None


def is_nan(mark: object) -> bool:
    return isinstance(mark, float | np.floating) and math.isnan(mark)


def with_none_for_missing(y: Any) -> Array:
    """Spell missing labels in the one way that scikit-learn's checks let through."""
    labels = np.array(y, object)
    labels[~is_labelled(labels, math.nan)] = None
    return labels


def is_labelled(y: Array, mark: object) -> Array:
    if mark is None:
        return np.ones(len(y), bool)
    if is_nan(mark):
        return ~np.asarray(np.vectorize(is_null, [bool])(y))
    if isinstance(mark, bool) or not isinstance(mark, Integral | str):
        raise TypeError(
            f"unlabeled must be None, NaN, an integer or a string; got {mark!r}."
        )
    # -1 and "-1" are one mark, since containers turn each into the other.
    text = str(mark)
    number = int(text) if re.fullmatch(r"-?\d+", text) else text
    if y.dtype.kind == "U" or (y.dtype.kind == "u" and number != text):
        stored = np.array(number).astype(y.dtype)
        if str(stored) != text and (y == stored).any():
            raise ValueError(
                f"y is {y.dtype}, in which unlabeled={mark} has become {stored}. "
                "Convert y to a type that can hold the mark, such as object."
            )
    known: Array = (y != number) & (y != text)
    return known


def encode(y: Array, classes: Array) -> Array:
    labels, inverse = np.unique(y, return_inverse=True)
    codes = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in labels.tolist() if label not in codes]:
        raise ValueError(f"y has labels {unknown} that are not in classes {[*codes]}.")
    return np.array([codes[each] for each in labels.tolist()], int).take(inverse)


def class_factors(
    class_weight: object,
    classes: list[object],
    codes: Array,
    weight: Array,
    streaming: bool,
) -> Array:
    """Get each row's factor for its class; an unlabelled row's is 0."""
    if isinstance(class_weight, Mapping):
        # A fold may lack a rare class. With a class left over too, it is a typo.
        unknown = [label for label in class_weight if label not in classes]
        if unknown and not set(classes) <= set(class_weight):
            raise ValueError(
                f"class_weight has {unknown[0]!r}, which is not among the classes "
                f"{classes}."
            )
        given = (class_weight.get(label, 1) for label in classes)
        factors = np.array([check_number(each, "class_weight") for each in given])
    elif check_choice(class_weight, "class_weight", ["balanced"]) and streaming:
        raise ValueError(
            "partial_fit cannot use class_weight='balanced', since it sees only "
            "a chunk. Pass a dict of weights."
        )
    else:
        seen, factors = weight > 0, np.zeros(len(classes))
        present = np.unique(codes[seen])
        factors[present] = compute_class_weight(
            "balanced", classes=present, y=codes[seen], sample_weight=weight[seen]
        )
    return np.append(factors, 0).take(codes)


def plain(labels: Array) -> Array:
    """Let labels that shared an object array with the mark find their own type."""
    is_mixed = labels.dtype == object and len(labels) and not isinstance(labels[0], str)
    return np.array(labels.tolist()) if is_mixed else labels
