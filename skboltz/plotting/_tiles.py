"""Drawing rows in the space of the input: as tiled images, or as a heat map."""

import math
from collections import defaultdict
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from scipy import sparse
from sklearn.utils import check_array

from .._backend import Array
from .._checks import check_count
from .._data.containers.entry import read
from .._data.containers.series import is_frame
from ._canvas import Display, count_ticks, name_ticks

# More names than this would overlap.
MAX_NAMES = 64
_INCHES_PER_CELL, _INCHES_PER_LETTER = 0.18, 0.07


class RowDisplay(Display):
    """The base of the displays that draw one value for each input column."""

    feature_names: Any
    im_: AxesImage
    # NaN and the space between tiles get a colour that no value takes.
    _colormap = colormaps["gray_r"].with_extremes(bad="#b8d2ec")

    def _draw_values(
        self, rows: Array, labels: list[str], image_shape: Any, ax: Axes | None
    ) -> None:
        """Draw rows that are in the input's units."""
        low, high = _range(rows)
        meaning = "Value"
        if low >= 0 and high <= 1:
            low, high = 0, 1
        elif image_shape is None:
            # On one scale, the column with the largest numbers would hide the others.
            low, high = _range(rows, axis=0)
            rows, low, high = (rows - low) / np.where(high > low, high - low, 1), 0, 1
            meaning = "Place in the column's range"
        if image_shape is None:
            self._draw_heat_map(rows, labels, (low, high), meaning, ax)
        else:
            self._draw_tiles(rows, labels, (low, high), image_shape, ax)

    def _draw_heat_map(
        self,
        rows: Array,
        labels: list[str],
        limits: tuple[float, float],
        meaning: str,
        ax: Axes | None,
    ) -> None:
        n_rows, n_features = rows.shape
        names = check_names(self.feature_names, "feature_names", n_features, "columns")
        names = names if n_features <= MAX_NAMES else []
        width = 2.2 + _INCHES_PER_CELL * max(len(names), 24)
        height = 1 + _INCHES_PER_CELL * min(max(n_rows, 12), 24)
        height += _INCHES_PER_LETTER * max(map(len, names), default=0)
        ax = self._open(ax, (width, height))
        self.im_ = ax.imshow(rows, self._colormap, clim=limits, aspect="auto")
        ax.figure.colorbar(self.im_, ax=ax, label=meaning)

        if names:
            slant = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"}
            name_ticks(ax.xaxis, range(n_features), names, **slant)
        else:
            count_ticks(ax.xaxis, "Feature")
        if labels:
            names, lengths = _runs(labels)
            ends = np.cumsum(lengths) - 0.5
            name_ticks(ax.yaxis, ends - np.divide(lengths, 2), names)
            if max(lengths) > 1:
                ax.hlines(ends[:-1], -0.5, n_features - 0.5, color="tab:orange")
        else:
            count_ticks(ax.yaxis, "Row")

    def _draw_tiles(
        self,
        rows: Array,
        labels: list[str],
        limits: tuple[float, float],
        image_shape: Any,
        ax: Axes | None,
    ) -> None:
        images = rows.reshape(-1, *_check_image_shape(image_shape, rows.shape[1]))
        names, lengths = _runs(labels)
        mosaic = _mosaic(images, lengths or _line_lengths(len(images)))
        height, width = mosaic.shape[:2]
        scale = min(7 / width, 6 / height)
        ax = self._open(ax, (scale * width + 1, scale * height + 0.5))
        if mosaic.ndim == 3:
            is_blank = np.isnan(mosaic).any(2, keepdims=True)
            shares = np.interp(mosaic, limits, (0, 1))
            mosaic = np.where(is_blank, self._colormap.get_bad()[:3], shares)
        self.im_ = ax.imshow(mosaic, self._colormap, clim=limits)
        middles = (np.arange(len(names)) + 0.5) * (images.shape[1] + 1)
        name_ticks(ax.yaxis, middles, names)
        ax.set(xticks=[], frame_on=False)
        ax.tick_params(length=0)


def check_rows(**tables: Any) -> list[Array]:
    """Turn named tables into numbers. A category gets the same number in each."""
    codes: dict[int, dict[str, int]] = defaultdict(dict)
    checked = []
    for name, rows in tables.items():
        if is_frame(rows) or getattr(rows, "dtype", None) == np.dtype(object):
            table = read(rows, "all", name)
            rows = table[:]
            for place, field in enumerate(table.fields):
                column, known = rows[:, place], codes[place]
                own = [known.setdefault(str(c), len(known)) for c in field.categories]
                is_category = (column >= 0) & (field.kind == "category")
                column[is_category] = np.take(own, column[is_category].astype(int))
        rows = rows.toarray() if sparse.issparse(rows) else rows
        checked.append(
            check_array(
                rows, dtype=np.float64, ensure_all_finite="allow-nan", input_name=name
            )
        )
    return checked


def check_names(names: Any, option: str, count: int, what: str) -> list[str]:
    if names is None:
        return []
    if np.shape(names) != (count,):
        raise ValueError(
            f"{option} has shape {np.shape(names)}, but there are {count} {what}."
        )
    return [str(name) for name in names]


def _check_image_shape(image_shape: Any, n_features: int) -> list[int]:
    if np.shape(image_shape) not in [(2,), (3,)] or [*image_shape[2:]] not in ([], [3]):
        raise ValueError(
            "image_shape must be (height, width), or (height, width, 3) for colour; "
            f"got {image_shape!r}."
        )
    shape = [check_count(size, "Each of image_shape") for size in image_shape]
    if math.prod(shape) != n_features:
        raise ValueError(
            f"image_shape {tuple(shape)} holds {math.prod(shape)} values, but there "
            f"are {n_features} features."
        )
    return shape


def _range(rows: Array, axis: int | None = None) -> tuple[Any, Any]:
    """Find the least and greatest values; unlike nanmin, quietly if all are NaN."""
    return np.fmin.reduce(rows, axis=axis), np.fmax.reduce(rows, axis=axis)


def _runs(labels: list[str]) -> tuple[list[str], list[int]]:
    """Name and count each run of neighbours that have the same label."""
    runs = [list(run) for _, run in groupby(labels)]
    return [run[0] for run in runs], [len(run) for run in runs]


def _line_lengths(n_tiles: int) -> list[int]:
    """Break tiles into even lines, in a block about 2.5 times as wide as high."""
    ideal = max(round(math.sqrt(n_tiles / 2.5)), 1)
    near = [ideal, max(ideal - 1, 1), ideal + 1]
    n_lines = next((count for count in near if n_tiles % count == 0), ideal)
    width = math.ceil(n_tiles / n_lines)
    return [min(width, n_tiles - start) for start in range(0, n_tiles, width)]


def _mosaic(images: Array, lengths: list[int]) -> Array:
    """Lay images out in lines of these lengths, with a pixel of NaN around each."""
    height, width, *channels = images.shape[1:]
    size = len(lengths) * (height + 1) + 1, max(lengths) * (width + 1) + 1
    mosaic = np.full((*size, *channels), np.nan)
    corners = [
        (1 + line * (height + 1), 1 + place * (width + 1))
        for line, length in enumerate(lengths)
        for place in range(length)
    ]
    for image, (top, left) in zip(images, corners, strict=True):
        mosaic[top : top + height, left : left + width] = image
    return mosaic
