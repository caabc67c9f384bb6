"""How flat rows are read as images or signals, and cut into patches."""

import math
from collections.abc import Sequence

import numpy as np

from .._backend import Array, Windows
from .._messages import warn
from .ordering import draw_order
from .rows import BLOCK_ENTRIES, Rows

Shape = tuple[int, ...]

_IMAGE_PATCH, _SIGNAL_PATCH, _IMAGE_GRID, _SIGNAL_GRID = 6, 16, 6, 8
# Colour needs more filters, and so has fewer cells. In small pictures it also has
# smaller patches: an eighth of a side, and at least this.
_COLOUR_GRID, _SMALLEST_COLOUR_PATCH = 4, 4
# One side of a picture is seldom over twice the other; a signal's steps mostly are.
_LONGEST_IMAGE = 2


def shape_of(stack: Shape, given: Shape | None) -> Shape:
    """Settle the shape of one image, from that of one item of X and the option."""
    size = math.prod(stack)
    if given is not None:
        has_channels = len(given) == 1 and len(stack) == 2 and stack[0] == given[0]
        is_other = len(stack) > 1 and len(given) > 1 and not are_alike(stack, given)
        if is_other or not (has_channels or math.prod(given) == size):
            raise ValueError(
                f"image_shape is {given}, but each item of X has shape {stack}."
            )
        return given
    if len(stack) == 3 and stack[0] in (1, 3) and min(stack[1:]) > 4:
        raise ValueError(
            f"Each image of X has shape {stack}, but channels must come last. Pass "
            "np.moveaxis(X, 1, -1); or if that shape is meant, set image_shape to it."
        )
    if len(stack) == 2 and max(stack) > _LONGEST_IMAGE * min(stack):
        raise ValueError(
            f"Each item of X has shape {stack}, which may be a signal or an image. Say "
            f"which: image_shape={stack[0]} for signals of {stack[0]} steps in "
            f"{stack[1]} channels, or image_shape={stack} for images."
        )
    if len(stack) > 1:
        return stack
    if (side := math.isqrt(size)) ** 2 == size:
        return side, side
    side = math.isqrt(size // 3)
    if 3 * side**2 == size and side >= 2 * _SMALLEST_COLOUR_PATCH:
        warn(
            f"The rows of X are read as signals, but their {size} values may be colour "
            f"images. If so, set image_shape=({side}, {side}, 3), with the channels "
            f"last; if not, image_shape={size} silences this."
        )
    return (size,)


def are_alike(first: Shape, second: Shape) -> bool:
    """Compare two shapes of images, of which one may leave a single channel out."""
    return (*first, 1)[:3] == (*second, 1)[:3]


def windows_for(
    shape: Shape, size: int, patch: Sequence[int] | None, grid: Sequence[int] | None
) -> Windows:
    """Place patches and pools on rows of this size; None leaves them to the shape."""
    sides, is_signal = shape[:2], len(shape) == 1
    usual_patch, usual_grid = (
        (_SIGNAL_PATCH, _SIGNAL_GRID) if is_signal else (_IMAGE_PATCH, _IMAGE_GRID)
    )
    if not is_signal and size > math.prod(sides):
        usual_patch = min(max(min(sides) // 8, _SMALLEST_COLOUR_PATCH), _IMAGE_PATCH)
        usual_grid = _COLOUR_GRID
    usual = [min(usual_patch, max(side // 2, min(side, 2))) for side in sides]
    patch = _fitted(patch, usual, sides, "patch_size", "pixels")
    places = [side - each + 1 for side, each in zip(sides, patch, strict=True)]
    usual = [min(usual_grid, each) for each in places]
    grid = _fitted(grid, usual, places, "pool_grid", "places for a patch")
    (height, width), *rest = ((1, *each)[-2:] for each in (sides, patch, grid))
    return Windows((height, width, size // (height * width)), *rest)  # type: ignore[arg-type]


def _fitted(
    given: Sequence[int] | None,
    usual: list[int],
    limits: Sequence[int],
    name: str,
    what: str,
) -> list[int]:
    sizes = list(given or usual)
    sizes *= len(limits) if len(sizes) == 1 else 1
    if len(sizes) != len(limits) or any(map(int.__gt__, sizes, limits)):
        raise ValueError(
            f"{name} is {' x '.join(map(str, sizes))}, but the input has "
            f"{' x '.join(map(str, limits))} {what}."
        )
    return sizes


def draw_images(images: Rows, count: int, rng: np.random.Generator) -> list[Array]:
    """Pick rows by weight, perhaps more than once, in parts that are cheap to read."""
    picks = draw_order(images, rng, count, shuffle=False)
    n_parts = -(-len(picks) * images.width // BLOCK_ENTRIES)
    return np.array_split(picks, min(n_parts, len(picks)))


def sample_images(images: Rows, most: int, fewest: int = 1) -> list[Array]:
    """Pick the same few rows in every call, for statistics; fewer if they are large."""
    affordable = max(2 * BLOCK_ENTRIES // images.width, fewest)
    count = min(len(images), most, affordable)
    return draw_images(images, count, np.random.default_rng(0))


def cut_patches(
    block: Array, windows: Windows, per_image: int, rng: np.random.Generator
) -> Array:
    corners = rng.choice(windows.corners, (len(block), per_image))
    index = (corners[..., None] + windows.offsets).reshape(len(block), -1)
    return np.take_along_axis(block, index, axis=1).reshape(-1, len(windows.offsets))
