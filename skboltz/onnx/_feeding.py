"""Declaring and feeding the inputs of a graph on a raw table."""

import numpy as np
from skl2onnx.common.data_types import DoubleTensorType, StringTensorType, TensorType
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._backend import Array
from .._data.codecs import Mixed
from .._data.containers.clocks import offsets
from .._data.containers.entry import number_fields
from .._data.containers.fields import NOUNS, Field
from .._data.containers.libraries import Native
from .._data.containers.readings import cells_of
from .._data.containers.series import Series, columns_of
from .._data.containers.values import is_null
from .._estimators.common.base import Estimator
from .._estimators.common.validation import check_table, spellings_of
from ._fields import has_digits, needs_text
from ._inputs import legal_name
from ._methods import first_model


def input_types(model: BaseEstimator) -> list[tuple[str, TensorType]]:
    """Declare an input for each column of the table that a model was fitted on.

    Parameters
    ----------
    model : estimator
        One of this package's, or a Pipeline or search that starts with one; fitted.

    Returns
    -------
    initial_types : list of (str, type)
        For ``skl2onnx.to_onnx``. Text is a string, and numbers, flags and times are
        float64, so that any column can have missing values.
    """
    return [
        (name, (StringTensorType if needs_text(field) else DoubleTensorType)([None, 1]))
        for name, field in _named_fields(_reader(model))
    ]


def input_values(model: BaseEstimator, X: Native) -> dict[str, Array]:
    """Turn a table into the inputs that `input_types` declares.

    Parameters
    ----------
    model : estimator
        As in `input_types`.
    X : DataFrame or ndarray of shape (n_samples, n_features)
        Rows as the model takes them. Numbers and times in text are parsed as it does.

    Returns
    -------
    feed : dict of ndarray of shape (n_samples, 1)
        For ``InferenceSession.run``. Times are in seconds, unless they were integers
        such as 20240131 in training. A missing value is NaN or "".
    """
    reader = _reader(model)
    check_table(reader, X)
    pairs = zip(_named_fields(reader), columns_of(X), strict=True)
    return {name: _values(field, series)[:, None] for (name, field), series in pairs}


def _reader(model: BaseEstimator) -> Estimator:
    check_is_fitted(model)
    if isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        return _reader(getattr(model, "best_estimator_", None) or model[0])
    if not isinstance(model, Estimator):
        raise TypeError(
            "The first step must be one of skboltz's estimators, which know their "
            f"columns; got {type(model).__name__}. Write initial_types by hand."
        )
    return model


def _named_fields(reader: Estimator) -> list[tuple[str, Field]]:
    plain = [f"x{place}" for place in range(reader.n_features_in_)]
    names = getattr(reader, "feature_names_in_", plain)
    codec = first_model(reader).codec
    plain_fields = number_fields(names, spellings_of(reader))
    fields = codec.fields if isinstance(codec, Mixed) else plain_fields
    return list(zip(map(legal_name, names), fields, strict=True))


def _values(field: Field, series: Series) -> Array:
    if needs_text(field):
        texts = ["" if is_null(each) else str(each) for each in series.distinct]
        return np.array(texts, object)[series.codes]
    if field.kind not in NOUNS:
        field = Field(field.name)
    cells: Array = cells_of(field, series).at(slice(None)).astype(float)
    if has_digits(field):
        return np.array(field.values(cells), float)
    return cells - offsets(cells, field.zone, are_local=True)
