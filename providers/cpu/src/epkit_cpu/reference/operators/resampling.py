"""Operators that read an image at new positions."""

import math

import numpy as np

from epkit_api.graph import Array, DType, Node
from epkit_api.ops.semantics.resizing import (
    Sources,
    cubic_weights,
    resized_axes,
    scales_position,
    sources_of,
)
from epkit_cpu.reference.common.products import blas_product
from epkit_cpu.reference.common.sampling import (
    Neighbor,
    Pixels,
    floor_and_fraction,
    linear_neighbors,
)
from epkit_cpu.reference.common.taps import pieces
from epkit_cpu.reference.registry import implements


@implements("Resize", "Upsample")
def resize(node: Node, x: Array, *others: Array | None) -> Array:
    lists = [[] if other is None else other.ravel().tolist() for other in others]
    if scales_position(node) == 1:
        lists.insert(0, [])
    axes = resized_axes(node.attributes, x.shape, *lists[:3])
    # Allocating first refuses an absurd size before its tables are built.
    y = np.empty([axis.output for axis in axes], x.dtype)
    changed = [index for index, axis in enumerate(axes) if not axis.is_unchanged]
    if not y.size or not changed:
        return x if y.size else y
    blends = node.attributes["mode"] != "nearest"
    values = x.astype(_blending_dtype(x.dtype), copy=False) if blends else x
    # Shrinking first keeps the intermediates small; the last axis is the slowest to gather along.
    changed.sort(key=lambda index: (axes[index].scale, -index))
    sources = {index: sources_of(node.attributes, axes[index]) for index in changed}
    for index, along in sources.items():
        values = (
            _blended(values, index, along) if blends else values.take(along.indices[:, 0], index)
        )
    y = _narrowed(np.rint(values) if blends and x.dtype.kind in "iub" else values, x.dtype)
    for index, along in sources.items():
        if along.outside.any():
            filler = "" if x.dtype == object else node.attributes["extrapolation_value"]
            np.moveaxis(y, index, 0)[along.outside] = _narrowed(np.array(filler), x.dtype)
    return y


@implements("GridSample")
def grid_sample(node: Node, x: Array, grid: Array) -> Array:
    attributes, sizes = node.attributes, grid.shape[1:-1]
    (batch, channels), count = x.shape[:2], math.prod(sizes)
    if count and attributes["padding_mode"] != "zeros" and 0 in x.shape[2:]:
        raise ValueError(f"an image of shape {list(x.shape)} has no border to pad with")
    blends = attributes["mode"] != "nearest"
    pixels = Pixels(x.astype(_blending_dtype(x.dtype), copy=False) if blends else x)
    precision = np.float64 if np.float64 in (x.dtype, grid.dtype) else np.float32
    points = grid.astype(precision, copy=False).reshape(batch, count, len(sizes))
    image, y = np.arange(batch)[:, None], np.empty((batch, channels, count), x.dtype)
    for part in pieces(count, batch * channels):
        # A point lists its coordinates from the last axis to the first.
        axes = [
            _grid_neighbors(node, points[:, part, -1 - axis], size)
            for axis, size in enumerate(x.shape[2:])
        ]
        if blends:
            values = pixels.interpolated(image, axes)
        else:
            values = pixels.at(image, [only.pixel for (only,) in axes])
        y[:, :, part] = _narrowed(values, x.dtype).swapaxes(1, 2)
    return y.reshape(batch, channels, *sizes)


@implements("AffineGrid", widen=True)
def affine_grid(node: Node, theta: Array, size: Array) -> Array:
    (batch, rank), wanted = theta.shape[:2], size.tolist()
    if len(wanted) != rank + 2 or wanted[0] != batch or min(wanted) < 0:
        raise ValueError(f"the size {wanted} does not fit a theta of shape {list(theta.shape)}")
    sizes = wanted[2:]
    points = np.ones((*sizes, rank + 1), theta.dtype)
    for axis, count in enumerate(sizes):
        extent = max(count - 1, 1) if node.attributes["align_corners"] else count
        centers = (2 * np.arange(count) + 1 - count) / extent
        points[..., rank - 1 - axis] = centers.reshape(count, *[1] * (rank - 1 - axis))
    grid = blas_product(points.reshape(-1, rank + 1), theta.swapaxes(1, 2))
    return grid.reshape(batch, *sizes, rank)


def _blending_dtype(dtype: DType) -> DType:
    if dtype.kind in "iub":
        return np.dtype(np.float64)
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32)


def _narrowed(values: Array, dtype: DType) -> Array:
    """The values as `dtype`. Integers saturate, since a cubic overshoots."""
    if dtype.kind not in "iu" or values.dtype == dtype:
        return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    # The largest 64-bit integers are no floats, so clipping alone would overshoot too.
    result = np.asarray(np.clip(values, limits.min, limits.max)).astype(dtype)
    result[values >= limits.max] = limits.max
    return result


def _blended(x: Array, axis: int, sources: Sources) -> Array:
    weights = sources.weights.astype(x.real.dtype).T
    weights = weights.reshape(*weights.shape, *[1] * (x.ndim - 1 - axis))
    y = np.zeros((*x.shape[:axis], len(sources.indices), *x.shape[axis + 1 :]), x.dtype)
    for indices, weight in zip(sources.indices.T, weights, strict=True):
        share = x.take(indices, axis)
        share *= weight
        np.add(y, share, out=y, where=weight != 0)  # or an infinity would turn into NaN
    return y


def _grid_neighbors(node: Node, coordinate: Array, size: int) -> list[Neighbor]:
    """The pixels along one axis that make up each of the grid's coordinates."""
    mode, padding = node.attributes["mode"], node.attributes["padding_mode"]
    # Where -1 and 1 lie: at the centers of the outermost pixels, or at their outer edges.
    low, extent = (0.0, size - 1) if node.attributes["align_corners"] else (-0.5, size)
    position = ((coordinate + 1) * extent + 2 * low) / 2
    if padding == "reflection":
        position = _reflected(position, low, extent)
    if mode == "nearest":
        index, _ = floor_and_fraction(np.rint(position))
        neighbors = [Neighbor(index, np.ones(()))]
    elif mode.endswith("linear"):
        neighbors = linear_neighbors(position)
    else:
        floor, fraction = floor_and_fraction(position)
        neighbors = [Neighbor(floor + i, cubic_weights(i - fraction, -0.75)) for i in (-1, 0, 1, 2)]
    if padding == "reflection":
        return [Neighbor(_reflected(i, low, extent).astype(np.int64), w) for i, w in neighbors]
    if padding == "border":
        return [Neighbor(np.clip(i, 0, size - 1), w) for i, w in neighbors]
    return neighbors


def _reflected(position: Array, low: float, extent: int) -> Array:
    """The position, mirrored at both ends until it lies within `extent` above `low`."""
    if not extent:
        return np.zeros_like(position)
    distance = np.abs(position - low) % (2 * extent)
    mirrored = low + np.minimum(distance, 2 * extent - distance)
    return np.where((position >= low) & (position <= low + extent), position, mirrored)
