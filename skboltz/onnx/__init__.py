"""Importing this lets ``skl2onnx.to_onnx`` convert skboltz's estimators."""

try:
    import skl2onnx  # noqa: F401
except ImportError as error:
    raise ImportError(
        "skboltz.onnx needs skl2onnx. Install it with `pip install skl2onnx`, or "
        "install skboltz with its extra `onnx`."
    ) from error

from ._converters import register

register()

__all__: list[str] = []
