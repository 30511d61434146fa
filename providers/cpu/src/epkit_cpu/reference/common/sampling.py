"""Reading images at scattered positions between their pixels."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from epkit_api.graph import Array


class Neighbor(NamedTuple):
    """Along one axis, a pixel near each position, and its share. Outside the axis lie zeros."""

    pixel: Array
    weight: Array


def floor_and_fraction(position: Array) -> tuple[Array, Array]:
    """Positions too far out for an integer, infinite ones too, stay far out. NaN stays NaN."""
    position = np.clip(position, -(2.0**50), 2.0**50)
    floor = np.floor(position)
    return np.nan_to_num(floor).astype(np.int64), position - floor


def linear_neighbors(position: Array) -> list[Neighbor]:
    floor, fraction = floor_and_fraction(position)
    return [Neighbor(floor, 1 - fraction), Neighbor(floor + 1, fraction)]


class Pixels:
    """Images of shape (N, C, *sizes), rearranged so that a pixel's channels are read in one go."""

    def __init__(self, images: Array) -> None:
        count, channels, *self._sizes = images.shape
        # The last row stands for everything outside.
        self._rows = np.empty((count * math.prod(self._sizes) + 1, channels), images.dtype)
        self._rows[:-1].reshape(count, *self._sizes, channels)[...] = np.moveaxis(images, 1, -1)
        self._rows[-1] = "" if images.dtype == object else 0

    def at(self, image: Array, indices: Sequence[Array]) -> Array:
        """The pixels at indices that broadcast together, with the channels as the last axis."""
        row, inside = image, np.array(True)
        for index, size in zip(indices, self._sizes, strict=True):
            row = row * size + index
            inside = inside & (index >= 0) & (index < size)
        return self._rows.take(np.where(inside, row, -1), axis=0)

    def shares(self, image: Array, axes: Sequence[Sequence[Neighbor]]) -> Iterator[Array]:
        """The weighted pixels for each combination of neighbors, one from every axis."""
        for corner in itertools.product(*axes):
            pixels = self.at(image, [neighbor.pixel for neighbor in corner])
            weight = np.asarray(math.prod(neighbor.weight for neighbor in corner))
            pixels *= weight.astype(pixels.real.dtype, copy=False)[..., None]
            yield pixels

    def interpolated(self, image: Array, axes: Sequence[Sequence[Neighbor]]) -> Array:
        shares = self.shares(image, axes)
        total = next(shares)
        for share in shares:
            total += share
        return total
