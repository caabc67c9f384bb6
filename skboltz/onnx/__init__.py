"""Importing this lets ``skl2onnx.to_onnx`` convert skboltz's estimators."""

try:
    import skl2onnx  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"skboltz.onnx needs skl2onnx, which could not be imported: {error}. Install "
        "skboltz with its extra `onnx`, which brings skl2onnx and a version of "
        "scikit-learn that it supports."
    ) from error

from ._converters import register
from ._feeding import input_types, input_values

register()

__all__ = ["input_types", "input_values"]
