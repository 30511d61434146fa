"""Operators that read, write or select elements at positions that are data."""

import math
from collections.abc import Sequence

import numpy as np

from epkit_api.graph import Array, Node
from epkit_cpu.reference.common.arguments import axis_from_front, is_half, size
from epkit_cpu.reference.registry import implements

_COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


@implements("Gather")
def gather(node: Node, x: Array, indices: Array) -> Array:
    axis = axis_from_front(node.attributes["axis"], x.ndim)
    gathered = _take(x, _positions(indices.ravel(), x.shape, axis), axis)
    return gathered.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def _take(x: Array, positions: Array, axis: int) -> Array:
    # `take` is the faster, but it first copies the whole of an array that is not contiguous.
    if x.flags.c_contiguous:
        return x.take(positions, axis)
    return x[(slice(None),) * axis + (positions,)]


def _positions(indices: Array, shape: Sequence[int], axis: int) -> Array:
    """The indices counted from the front, as int64."""
    length, positions = shape[axis], indices.astype(np.int64, copy=False)
    if not indices.size:
        return positions
    low, high = int(indices.min()), int(indices.max())
    if low < -length or high >= length:
        wrong = high if high >= length else low
        raise IndexError(f"index {wrong} is out of range for axis {axis} of size {length}")
    return positions if low >= 0 else positions % length


@implements("GatherElements")
def gather_elements(node: Node, x: Array, indices: Array) -> Array:
    return x[_element_coordinates(node, x, indices)]


def _element_coordinates(node: Node, x: Array, indices: Array) -> tuple[Array, ...]:
    axis = axis_from_front(node.attributes["axis"], x.ndim)
    if indices.ndim != x.ndim or any(
        indices.shape[other] > x.shape[other] for other in range(x.ndim) if other != axis
    ):
        shapes = f"{list(indices.shape)} reach out of range of the shape {list(x.shape)}"
        raise IndexError(f"indices of shape {shapes}")
    coordinates: list[Array] = list(np.indices(indices.shape, sparse=True))
    coordinates[axis] = _positions(indices, x.shape, axis)
    return tuple(coordinates)


@implements("GatherND")
def gather_nd(node: Node, x: Array, indices: Array) -> Array:
    batch = node.attributes["batch_dims"]
    if indices.shape[:batch] != x.shape[:batch]:
        shapes = f"{list(x.shape[:batch])} and {list(indices.shape[:batch])}"
        raise ValueError(f"the batch sizes of data and indices must agree, but are {shapes}")
    # A leading axis keeps the result an array, in the indices' shape, however few they are.
    front = np.zeros((1, *indices.shape[:-1]), np.int64)
    rows = np.indices(indices.shape[:-1], sparse=True)[:batch]
    gathered: Array = x[None][(front, *rows, *_tuple_coordinates(x, indices, batch))]
    return gathered[0, ...]


def _tuple_coordinates(x: Array, indices: Array, first_axis: int) -> list[Array]:
    length, most = indices.shape[-1], x.ndim - first_axis
    if length > most:
        raise ValueError(f"an index has {length} elements, but there are {most} axes to index")
    return [_positions(indices[..., at], x.shape, first_axis + at) for at in range(length)]


@implements("Scatter", "ScatterElements")
def scatter_elements(node: Node, x: Array, indices: Array, updates: Array) -> Array:
    return _scatter(node, x, _element_coordinates(node, x, indices), indices.shape, updates)


@implements("ScatterND")
def scatter_nd(node: Node, x: Array, indices: Array, updates: Array) -> Array:
    return _scatter(node, x, _tuple_coordinates(x, indices, 0), indices.shape[:-1], updates)


def _scatter(
    node: Node, x: Array, coordinates: Sequence[Array], grid: tuple[int, ...], updates: Array
) -> Array:
    """Write `updates` at coordinates on the leading axes, which broadcast to the shape `grid`."""
    indexed, rest = x.shape[: len(coordinates)], x.shape[len(coordinates) :]
    if updates.shape != grid + rest:
        shapes = f"{list(grid + rest)}, but have {list(updates.shape)}"
        raise ValueError(f"the updates must have the shape {shapes}")
    offsets = np.zeros(grid, np.int64)
    for length, coordinate in zip(indexed, coordinates, strict=True):
        offsets *= length
        offsets += coordinate
    result = x.copy()
    rows, targets = result.reshape(math.prod(indexed), *rest), offsets.ravel()
    updates = updates.reshape(targets.size, *rest)
    reduction = node.attributes.get("reduction", "none")
    if reduction == "none":
        rows[targets] = updates
    elif reduction != "mean" and not is_half(x):
        _COMBINERS[reduction].at(rows, targets, updates)
    else:
        touched, groups = np.unique(targets, return_inverse=True)
        if reduction == "mean":
            rows[touched] = _group_means(rows[touched], groups, updates)
        else:
            wide = rows[touched].astype(np.float32)
            _COMBINERS[reduction].at(wide, groups, updates.astype(np.float32))
            rows[touched] = wide
    return result


def _group_means(originals: Array, groups: Array, updates: Array) -> Array:
    """The mean of each original with the updates in its group. No sum on the way overflows."""
    wide = {"i": np.int64, "u": np.uint64}.get(originals.dtype.kind, np.float64)
    members = np.concatenate([originals, updates]).astype(wide)
    groups = np.concatenate([np.arange(len(originals)), groups])
    counts = np.bincount(groups).astype(wide).reshape(-1, *[1] * (members.ndim - 1))

    def summed(terms: Array) -> Array:
        sums = np.zeros(originals.shape, wide)
        np.add.at(sums, groups, terms)
        return sums

    if wide is np.float64:
        means = summed(members) / counts
        return np.where(np.isfinite(means), means, summed(members / counts[groups]))
    quotients, remainders = np.divmod(members, counts[groups])
    floored: Array = summed(quotients) + summed(remainders) // counts
    return floored


@implements("TensorScatter")
def tensor_scatter(node: Node, cache: Array, update: Array, starts: Array | None = None) -> Array:
    axis = axis_from_front(node.attributes["axis"], cache.ndim)
    batch, capacity, length = len(cache), cache.shape[axis], update.shape[axis]
    if starts is None:
        starts = np.zeros(batch, np.int64)
    fitting = (*cache.shape[:axis], min(length, capacity), *cache.shape[axis + 1 :])
    if update.shape != fitting or starts.shape != (batch,):
        given = f"an update of shape {list(update.shape)} at {starts.size} write indices"
        raise ValueError(f"{given} does not fit a cache of shape {list(cache.shape)}")
    if node.attributes["mode"] == "circular":
        positions = (starts[:, None] % capacity + np.arange(length)) % capacity
    elif (wrong := starts[(starts < 0) | (starts > capacity - length)]).size:
        room = f"{length} positions in a cache of size {capacity}"
        raise IndexError(f"the write index {wrong[0]} is out of range for {room}")
    else:
        positions = starts[:, None] + np.arange(length)
    result = cache.copy()
    result.swapaxes(1, axis)[np.arange(batch)[:, None], positions] = update.swapaxes(1, axis)
    return result


@implements("OneHot")
def one_hot(node: Node, indices: Array, depth: Array, values: Array) -> Array:
    classes = size(depth, "the depth")
    if values.size != 2:
        raise ValueError(f"the values must be [off, on], but have shape {list(values.shape)}")
    axis = axis_from_front(node.attributes["axis"], indices.ndim + 1)
    before, after = indices.shape[:axis], indices.shape[axis:]
    grid = indices.reshape(math.prod(before), math.prod(after))
    grid = np.trunc(grid.astype(np.float64)) if grid.dtype.kind == "f" else grid
    outer, inner = np.nonzero((grid >= -classes) & (grid < classes))
    off, on = values.reshape(2, 1)
    result = np.full((len(grid), classes, grid.shape[1]), off)
    result[outer, grid[outer, inner].astype(np.int64), inner] = on
    return result.reshape(*before, classes, *after)


@implements("Compress")
def compress(node: Node, x: Array, condition: Array) -> Array:
    if condition.ndim != 1:
        raise ValueError(f"the condition must have rank 1, but has shape {list(condition.shape)}")
    x, axis = _along_axis_or_flat(node, x)
    (kept,) = condition.nonzero()
    return _take(
        x, kept if len(condition) <= x.shape[axis] else _positions(kept, x.shape, axis), axis
    )


def _along_axis_or_flat(node: Node, x: Array) -> tuple[Array, int]:
    if "axis" in node.attributes:
        return x, axis_from_front(node.attributes["axis"], x.ndim)
    return x.ravel(), 0


@implements("NonZero")
def non_zero(node: Node, x: Array) -> Array:
    is_set = x.astype(np.bool_, copy=False)
    (flat,) = is_set.ravel().nonzero()  # numpy is several times as slow with more axes
    if x.ndim == 1:
        return flat[None]
    coordinates = np.empty((x.ndim, flat.size), np.int64)
    for row, length in zip(coordinates[::-1], x.shape[::-1], strict=True):
        outer = flat // max(length, 1)
        np.subtract(flat, outer * length, out=row)
        flat = outer
    return coordinates


@implements("Unique")
def unique(node: Node, x: Array) -> tuple[Array, ...]:
    x, axis = _along_axis_or_flat(node, x)
    keys = x.astype(np.float32) if is_half(x) else x
    if x.ndim > 1:
        # Ranks stand in for the elements, so that slices of any type compare as integers do.
        ranks = np.unique(keys, return_inverse=True)[1].reshape(x.shape)
        keys = np.moveaxis(ranks, axis, 0).reshape(x.shape[axis], x.size // max(x.shape[axis], 1))
    firsts, inverse, counts = _distinct(keys)
    if not node.attributes["sorted"]:
        order = firsts.argsort()
        firsts, inverse, counts = firsts[order], order.argsort()[inverse], counts[order]
    return _take(x, firsts, axis), firsts, inverse, counts


def _distinct(keys: Array) -> tuple[Array, Array, Array]:
    """Where each distinct row is first, which of those each row is, and how often each comes."""
    if keys.ndim == 1 and keys.dtype.kind == "i" and keys.size:
        low = int(keys.min())
        if int(keys.max()) - low < 4 * keys.size:  # counting beats sorting
            bins = keys.astype(np.int64, copy=False) - low
            counts = np.bincount(bins)
            firsts, is_used = np.full(counts.size, keys.size), counts > 0
            np.minimum.at(firsts, bins, np.arange(keys.size))
            return firsts[is_used], (is_used.cumsum() - 1).take(bins), counts[is_used]
    _, firsts, inverse, counts = np.unique(keys, True, True, True, 0 if keys.ndim > 1 else None)
    return firsts, inverse.ravel(), counts
