"""Drawing rows in the space of the input: as tiled images, or as a heat map."""

import math
import zlib
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize
from matplotlib.image import AxesImage
from scipy import sparse
from sklearn.utils import check_array

from .._backend import Array
from .._checks import check_count
from .._data.containers.entry import read
from .._data.containers.series import is_frame
from .._data.containers.table import Table
from ._canvas import Display, count_ticks, name_ticks

# More names than this would overlap.
MAX_NAMES = 64
_TILES_WIDE_PER_HIGH = 2.5
_FIRST_WORD = 1e200
_INCHES_PER_CELL, _INCHES_PER_LETTER = 0.18, 0.07


@dataclass(frozen=True)
class Palette:
    """How values become colours, and the words for the colour bar and the rows."""

    colormap: str
    # For NaN and the gaps between tiles: a colour that no value takes.
    blank: str
    low: float
    high: float
    value_name: str
    row_name: str

    def colors(self) -> Colormap:
        return colormaps[self.colormap].with_extremes(bad=self.blank)

    def norm(self) -> Normalize:
        return Normalize(self.low, self.high)


class RowDisplay(Display):
    """The base of the displays that draw one value for each input column."""

    feature_names: Any
    im_: AxesImage

    def _draw_values(
        self, rows: Array, labels: Any, image_shape: Any, ax: Axes | None
    ) -> None:
        """Draw rows that are in the input's units."""
        rows = _with_ranked_words(rows)
        low, high = _range(rows)
        value_name = "Value"
        if low >= 0 and high <= 1:
            low, high = 0, 1
        elif image_shape is None:
            # On one scale, the column with the largest numbers would hide the others.
            low, high = _range(rows, axis=0)
            rows, low, high = (rows - low) / np.where(high > low, high - low, 1), 0, 1
            value_name = "Place in the column's range"
        palette = Palette("gray_r", "#b8d2ec", low, high, value_name, "Row")
        self._draw(rows, labels, image_shape, palette, ax)

    def _draw(
        self,
        rows: Array,
        labels: Any,
        image_shape: Any,
        palette: Palette,
        ax: Axes | None,
    ) -> None:
        """Draw rows; neighbours with the same label are named together."""
        runs = [] if labels is None else _runs(labels)
        if image_shape is None:
            self._draw_heat_map(rows, runs, palette, ax)
        else:
            shape = _check_image_shape(image_shape, rows.shape[1])
            self._draw_tiles(rows.reshape(-1, *shape), runs, palette, ax)

    def _draw_heat_map(
        self,
        rows: Array,
        runs: list[tuple[str, int]],
        palette: Palette,
        ax: Axes | None,
    ) -> None:
        n_rows, n_features = rows.shape
        names = self.feature_names
        if names is not None:
            names = check_names(names, "feature_names", n_features, "columns")
        if names is None or n_features > MAX_NAMES:
            names = []
        width = 2.2 + _INCHES_PER_CELL * max(len(names), 24)
        height = 1 + _INCHES_PER_CELL * min(max(n_rows, 12), 24)
        height += _INCHES_PER_LETTER * max(map(len, names), default=0)
        ax = self._open(ax, (width, height))
        self.im_ = ax.imshow(rows, palette.colors(), palette.norm(), aspect="auto")
        ax.figure.colorbar(self.im_, ax=ax, label=palette.value_name)

        if names:
            slant = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"}
            name_ticks(ax.xaxis, range(n_features), names, **slant)
        else:
            count_ticks(ax.xaxis)
            ax.set_xlabel("Feature")
        if runs:
            lengths = np.array([length for _, length in runs])
            ends = np.cumsum(lengths) - 0.5
            name_ticks(ax.yaxis, ends - lengths / 2, [name for name, _ in runs])
            if lengths.max() > 1:
                ax.hlines(ends[:-1], -0.5, n_features - 0.5, color="tab:orange")
        else:
            count_ticks(ax.yaxis)
            ax.set_ylabel(palette.row_name)

    def _draw_tiles(
        self,
        images: Array,
        runs: list[tuple[str, int]],
        palette: Palette,
        ax: Axes | None,
    ) -> None:
        lengths = [length for _, length in runs] or _line_lengths(len(images))
        mosaic = _mosaic(images, lengths)
        height, width = mosaic.shape[:2]
        scale = min(7 / width, 6 / height)
        ax = self._open(ax, (scale * width + 1, scale * height + 0.5))
        if mosaic.ndim == 3:
            shares = np.asarray(palette.norm()(mosaic))
            blank = palette.colors().get_bad()[:3]
            mosaic = np.where(np.isnan(shares).any(2, keepdims=True), blank, shares)
        self.im_ = ax.imshow(mosaic, palette.colors(), palette.norm())
        middles = (np.arange(len(runs)) + 0.5) * (images.shape[1] + 1)
        name_ticks(ax.yaxis, middles, [name for name, _ in runs])
        ax.set_xticks([])
        ax.tick_params(length=0)
        ax.set_frame_on(False)


def check_rows(rows: Any, name: str) -> Array:
    """A category becomes a hash, which is the same in any table, far above numbers."""
    if is_frame(rows) or getattr(rows, "dtype", None) == np.dtype(object):
        rows = read(rows, "all", name)
    if isinstance(rows, Table):
        cells = rows[:]
        for column, field in zip(cells.T, rows.fields, strict=True):
            hashes = [
                zlib.crc32(ascii(str(each)).encode()) for each in field.categories
            ]
            is_word = (column >= 0) & (field.kind == "category")
            column[is_word] = _FIRST_WORD * (
                1.0 + np.take(hashes, column[is_word].astype(int))
            )
        return cells
    checked: Array = check_array(
        rows.toarray() if sparse.issparse(rows) else rows,
        dtype=np.float64,
        ensure_all_finite="allow-nan",
        input_name=name,
    )
    return checked


def check_names(names: Any, option: str, count: int, what: str) -> list[str]:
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


def _with_ranked_words(rows: Array) -> Array:
    """Give each category of a column a shade of its own."""
    ranked = rows.copy()
    for column in ranked.T:
        if (column >= _FIRST_WORD).any():
            is_known = ~np.isnan(column)
            column[is_known] = np.unique(column[is_known], return_inverse=True)[1]
    return ranked


def _range(rows: Array, axis: int | None = None) -> tuple[Any, Any]:
    """Find the least and greatest values; unlike nanmin, quietly if all are NaN."""
    return np.fmin.reduce(rows, axis=axis), np.fmax.reduce(rows, axis=axis)


def _runs(labels: list[str]) -> list[tuple[str, int]]:
    return [(label, len(list(run))) for label, run in groupby(labels)]


def _line_lengths(n_tiles: int) -> list[int]:
    """Break tiles into the lines of a wide block, if possible of one length."""
    ideal = max(round(math.sqrt(n_tiles / _TILES_WIDE_PER_HIGH)), 1)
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
