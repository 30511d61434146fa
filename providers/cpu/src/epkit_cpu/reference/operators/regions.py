"""Pooling over regions of interest."""

import functools

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
from epkit_cpu.reference.common.sampling import (
    Neighbor,
    Pixels,
    floor_and_fraction,
    linear_neighbors,
)
from epkit_cpu.reference.common.taps import pieces
from epkit_cpu.reference.registry import implements


@implements("MaxRoiPool", widen=True)
def max_roi_pool(node: Node, x: Array, regions: Array) -> Array:
    image = _checked_images(regions[:, 0], len(x))
    scaled = _checked_corners(regions[:, 1:] * node.attributes["spatial_scale"])
    left, top, right, bottom = np.trunc(scaled + np.copysign(0.5, scaled)).T
    height, width = node.attributes["pooled_shape"]
    first_row, rows = (a[:, :, None] for a in _bins(top, bottom, height, x.shape[2]))
    first_column, columns = (a[:, None] for a in _bins(left, right, width, x.shape[3]))
    y = np.full((len(regions), height, width, x.shape[1]), -np.inf, x.dtype)
    pixels, tallest, widest = Pixels(x), rows.max((1, 2)), columns.max((1, 2))
    for down, across in np.ndindex(tallest.max(initial=0), widest.max(initial=0)):
        some = np.flatnonzero((tallest > down) & (widest > across))
        # A bin that is smaller than its region's largest reads its last pixel again.
        row = first_row[some] + np.minimum(down, rows[some] - 1)
        column = first_column[some] + np.minimum(across, columns[some] - 1)
        y[some] = np.maximum(y[some], pixels.at(image[some, None, None], [row, column]))
    y[rows * columns == 0] = 0
    return np.moveaxis(y, -1, 1)


@implements("RoiAlign", widen=True)
def roi_align(node: Node, x: Array, regions: Array, batch_indices: Array) -> Array:
    attributes, image = node.attributes, _checked_images(batch_indices, len(x))
    bins = np.array([attributes["output_height"], attributes["output_width"]])
    corners = _checked_corners(regions * attributes["spatial_scale"])
    shifted = attributes["coordinate_transformation_mode"] == "half_pixel"
    if shifted:
        corners -= 0.5
    starts, extents = corners[:, [1, 0]], corners[:, [3, 2]] - corners[:, [1, 0]]
    steps = (extents if shifted else np.maximum(extents, 1)) / bins.astype(x.dtype)
    ratio = attributes["sampling_ratio"]
    grids = np.full(steps.shape, ratio) if ratio else np.ceil(steps)
    y, pixels = np.zeros((len(regions), *bins, x.shape[1]), x.dtype), Pixels(x)
    # Regions with equally many samples in a bin are done together. One with none gives zeros.
    for grid in np.unique(grids[(grids > 0).all(1)], axis=0):
        alike, (down, across) = np.flatnonzero((grids == grid).all(1)), map(int, grid)
        for part in pieces(len(alike), y[0].size * down * across):
            some = alike[part]
            rows = _samples(starts[some, 0], steps[some, 0], bins[0], down)
            columns = _samples(starts[some, 1], steps[some, 1], bins[1], across)
            axes = [
                _neighbors(rows[:, :, None, :, None], x.shape[2]),
                _neighbors(columns[:, None, :, None, :], x.shape[3]),
            ]
            owner = image[some].reshape(-1, 1, 1, 1, 1)
            if attributes["mode"] == "avg":
                y[some] = pixels.interpolated(owner, axes).mean((3, 4))
            else:
                # ONNX's own test fixes this as the largest weighted corner, not the largest sum.
                y[some] = functools.reduce(np.maximum, pixels.shares(owner, axes)).max((3, 4))
    return np.moveaxis(y, -1, 1)


@implements("CropAndResize", domain=MICROSOFT, widen=True)
def crop_and_resize(
    node: Node, x: Array, regions: Array, batch_indices: Array, size: Array
) -> Array:
    """Corners are (y, x) in fractions of the image: 0 and 1 lie on its outermost pixels."""
    image = _checked_images(batch_indices, len(x))[:, None, None]
    rows, columns = (
        _spread(regions[:, axis::2] * (x.shape[2 + axis] - 1), count)
        for axis, count in enumerate(size.tolist())
    )
    rows, columns, pixels = rows[:, :, None], columns[:, None], Pixels(x)
    if node.attributes["mode"] == "nearest":
        y = pixels.at(image, [floor_and_fraction(along + 0.5)[0] for along in (rows, columns)])
    else:
        y = pixels.interpolated(image, [linear_neighbors(rows), linear_neighbors(columns)])
    is_inside = (
        (rows >= 0) & (rows <= x.shape[2] - 1) & (columns >= 0) & (columns <= x.shape[3] - 1)
    )
    y[~is_inside] = node.attributes["extrapolation_value"]
    return np.moveaxis(y, -1, 1)


def _spread(ends: Array, count: int) -> Array:
    """For each pair of ends, positions from one to the other. A single one lies between them."""
    first, last = ends.T if count != 1 else [ends.mean(1)] * 2
    spread: Array = np.linspace(first, last, count, axis=1)
    return spread


def _checked_images(indices: Array, batch: int) -> Array:
    if (outside := indices[~((indices >= 0) & (indices < batch))]).size:
        raise IndexError(f"the batch index {outside[0]} is out of range for {batch} images")
    return indices.astype(np.int64)


def _checked_corners(corners: Array) -> Array:
    if not np.isfinite(corners).all():
        raise ValueError("a region has a corner that is not finite")
    return corners


def _bins(first: Array, last: Array, count: int, size: int) -> tuple[Array, Array]:
    """Where each region's bins start along an axis, and how many pixels they hold."""
    step = np.maximum(last - first + 1, 1).astype(np.float32) / np.float32(count)
    edges = step[:, None] * np.arange(count + 1, dtype=np.float32)
    starts = np.clip(first[:, None] + np.floor(edges[:, :-1]), 0, size).astype(np.int64)
    ends = np.clip(first[:, None] + np.ceil(edges[:, 1:]), 0, size).astype(np.int64)
    return starts, ends - starts


def _samples(starts: Array, steps: Array, bins: int, each: int) -> Array:
    """Evenly spread positions along an axis, as (regions, bins, samples of a bin)."""
    within = (np.arange(bins * each).reshape(bins, each) + 0.5) / each
    positions: Array = starts[:, None, None] + steps[:, None, None] * within
    return positions


def _neighbors(position: Array, size: int) -> list[Neighbor]:
    """Up to one pixel outside the axis, its edge is repeated. Further out lie zeros."""
    near = (position >= -1) & (position <= size)
    return [
        Neighbor(np.where(near, np.minimum(index, size - 1), -1), weight)
        for index, weight in linear_neighbors(np.clip(position, 0, size - 1))
    ]
