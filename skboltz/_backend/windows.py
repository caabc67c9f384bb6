"""Where the patches of an image lie, and how they are pooled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Windows:
    """An image is a flat row of (height, width, channels). A signal has a height of 1.

    A patch lies at every place where it fits. Each cell of the grid averages the places
    around its centre, with weights that fall to 0 at its neighbours' centres.
    """

    image: tuple[int, int, int]
    patch: tuple[int, int]
    grid: tuple[int, int]

    @property
    def places(self) -> tuple[int, int]:
        return self.image[0] - self.patch[0] + 1, self.image[1] - self.patch[1] + 1

    @cached_property
    def corners(self) -> NDArray[np.int64]:
        """The first value of each patch, in an image's row."""
        return self._indices()[: self.places[0], : self.places[1], 0].ravel()

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """The values of a patch, from its corner."""
        return self._indices()[: self.patch[0], : self.patch[1]].ravel()

    @cached_property
    def shares(self) -> list[NDArray[np.floating]]:
        """For each axis, the share (places x cells) of a place in a cell's mean."""
        found = []
        for n_places, n_cells in zip(self.places, self.grid, strict=True):
            at = (np.arange(n_places) + 0.5) * n_cells / n_places - 0.5
            distances = abs(at.clip(0, n_cells - 1)[:, None] - np.arange(n_cells))
            weights = np.maximum(1 - distances, 0)
            found.append(weights / weights.sum(axis=0))
        return found

    @cached_property
    def pairs(self) -> list[NDArray[np.floating]]:
        """List each place's first cell, and its `shares` in that and the next."""
        found = []
        for shares in self.shares:
            first = (shares > 0).argmax(axis=1)
            padded = np.pad(shares, [(0, 0), (0, 1)])
            both = np.take_along_axis(padded, first[:, None] + [0, 1], axis=1)
            found.append(np.c_[first, both].astype(np.float32))
        return found

    def _indices(self) -> NDArray[np.int64]:
        return np.arange(np.prod(self.image), dtype=np.int64).reshape(self.image)
