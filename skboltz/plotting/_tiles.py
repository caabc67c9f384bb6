"""Drawing rows in the space of the input: as tiled images, or as a heat map."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from itertools import groupby
from typing import Any, Self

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
from ._canvas import (
    INCHES_PER_LETTER,
    INCHES_PER_LINE,
    Display,
    count_ticks,
    name_ticks,
)

# More names than this would overlap.
MAX_NAMES = 64


class RowDisplay(Display):
    """The base of the displays that draw one value for each input column."""

    feature_names: Any
    im_: AxesImage
    # NaN and the space between tiles get a colour that no value takes.
    _colormap = colormaps["gray_r"].with_extremes(bad="#b8d2ec")

    def _names(self, n_features: int) -> list[str]:
        return check_names(self.feature_names, "feature_names", n_features, "columns")

    def _draw_heat_map(
        self, rows: Array, labels: list[str], low: float, meaning: str, ax: Axes | None
    ) -> None:
        """Draw rows whose values lie between ``low`` and 1."""
        n_rows, n_features = rows.shape
        names = self._names(n_features)
        names = names if n_features <= MAX_NAMES else []
        width = 2.2 + INCHES_PER_LINE * max(len(names), 24)
        height = 1 + INCHES_PER_LINE * min(max(n_rows, 12), 24)
        height += INCHES_PER_LETTER * max(map(len, names), default=0)
        ax = self._open(ax, (width, height))
        self.im_ = ax.imshow(rows, self._colormap, clim=(low, 1), aspect="auto")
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
        self, images: Array, labels: list[str], limits: Any, ax: Axes | None
    ) -> None:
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


class ValueDisplay(RowDisplay, ABC):
    """The base of the displays of rows that are in the input's units."""

    def plot(
        self, ax: Axes | None = None, *, image_shape: tuple[int, ...] | None = None
    ) -> Self:
        """Draw the rows.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        image_shape : tuple of int, default=None
            As in `from_estimator`.

        Returns
        -------
        display : object
            This display.
        """
        rows, labels = self._labelled_rows()
        # Unlike nanmin and nanmax, these are quiet about a column of NaN.
        lows, highs = np.fmin.reduce(rows), np.fmax.reduce(rows)
        low, high = np.fmin.reduce(lows), np.fmax.reduce(highs)
        is_unit = low >= 0 and high <= 1
        if image_shape is not None:
            limits = (0, 1) if is_unit else (low, high)
            self._draw_tiles(as_images(rows, image_shape), labels, limits, ax)
        elif is_unit:
            self._draw_heat_map(rows, labels, 0, "Value", ax)
        else:  # On one scale, the column of the largest numbers would hide the others.
            rows = (rows - lows) / np.where(highs > lows, highs - lows, 1)
            self._draw_heat_map(rows, labels, 0, "Place in the column's range", ax)
        return self

    @abstractmethod
    def _labelled_rows(self) -> tuple[Array, list[str]]: ...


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


def as_images(rows: Array, image_shape: Any) -> Array:
    if np.shape(image_shape) not in [(2,), (3,)] or [*image_shape[2:]] not in ([], [3]):
        raise ValueError(
            "image_shape must be (height, width), or (height, width, 3) for colour; "
            f"got {image_shape!r}."
        )
    shape = [check_count(size, "Each of image_shape") for size in image_shape]
    if math.prod(shape) != rows.shape[1]:
        raise ValueError(
            f"image_shape {tuple(shape)} holds {math.prod(shape)} values, but there "
            f"are {rows.shape[1]} features."
        )
    return rows.reshape(-1, *shape)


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
    grid = (len(lengths), max(lengths), height + 1, width + 1, *channels)
    tiles = np.full(grid, np.nan)
    tiles[np.arange(max(lengths)) < np.c_[lengths], :-1, :-1] = images
    border = [(1, 0), (1, 0), (0, 0)][: images.ndim - 1]
    return np.pad(np.hstack([*np.hstack([*tiles])]), border, constant_values=np.nan)
