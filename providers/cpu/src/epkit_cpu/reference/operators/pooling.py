"""Pooling over windows and over whole planes. A window is reduced one axis at a time."""

import math
from collections.abc import Sequence

import numpy as np

from epkit_api.dims import Facts
from epkit_api.graph import Array, Node
from epkit_api.ops.semantics.windows import Window, pooling_windows, transposed_windows
from epkit_cpu.reference.common.taps import number, output_sizes, overlap, tap_overlap
from epkit_cpu.reference.registry import implements


@implements("MaxPool", widen=True)
def max_pool(node: Node, x: Array) -> Array | tuple[Array, Array]:
    """A window that holds only padding gives the lowest value, and the index -1."""
    windows = _windows(node, x)
    lowest = -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    if not node.has_output(1):
        return _pooled(x, windows, np.maximum, lowest)
    indices = _flat_indices(x.shape, column_major=bool(node.attributes["storage_order"]))
    # From the last axis to the first, so that a tie goes to the first in row-major order.
    for axis, window in reversed(list(enumerate(windows, 2))):
        best = reduce_windows(x, axis, window, np.maximum, lowest)
        x, indices = best, _indices_of(best, x, indices, axis, window)
    return x, indices


@implements("AveragePool", widen=True)
def average_pool(node: Node, x: Array) -> Array:
    """What `ceil_mode` lets a window overhang is no padding, and is never counted."""
    windows = _windows(node, x)
    counts = np.ones((), x.dtype)
    for window in windows:
        if node.attributes["count_include_pad"]:
            window = window._replace(size=window.before + window.size + window.after, before=0)
        ones = np.ones(number(window.size), x.dtype)
        counts = counts[..., None] * reduce_windows(ones, 0, window, np.add, 0)
    y = _pooled(x, windows, np.add, 0)
    y /= np.maximum(counts, 1)
    return y


@implements("LpPool", widen=True)
def lp_pool(node: Node, x: Array) -> Array:
    p = node.attributes["p"]
    norms: Array = _pooled(_powers(x, p), _windows(node, x), np.add, 0) ** (1 / p)
    return norms.astype(x.dtype, copy=False)


@implements("GlobalAveragePool", widen=True)
def global_average_pool(node: Node, x: Array) -> Array:
    sums: Array = x.sum(tuple(range(2, x.ndim)), np.float64, keepdims=True)
    return (sums / math.prod(x.shape[2:])).astype(x.dtype)


@implements("GlobalMaxPool", widen=True)
def global_max_pool(node: Node, x: Array) -> Array:
    largest: Array = x.max(tuple(range(2, x.ndim)), keepdims=True, initial=-math.inf)
    return largest


@implements("GlobalLpPool", widen=True)
def global_lp_pool(node: Node, x: Array) -> Array:
    p = node.attributes["p"]
    norms: Array = _powers(x, p).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / p)
    return norms.astype(x.dtype, copy=False)


@implements("MaxUnpool")
def max_unpool(node: Node, x: Array, indices: Array, shape: Array | None = None) -> Array:
    if shape is None:
        windows = transposed_windows(node.attributes, x.shape[2:], node.attributes["kernel_shape"])
        sizes = [*x.shape[:2], *output_sizes(windows)]
    else:
        sizes = shape.tolist()
        if len(sizes) != x.ndim or min(sizes) < 0:
            raise ValueError(f"output_shape must be {x.ndim} sizes, but is {sizes}")
    y = np.zeros(sizes, x.dtype)
    if (outside := indices[(indices < 0) | (indices >= y.size)]).size:
        raise IndexError(f"the index {outside[0]} is out of range for an output of shape {sizes}")
    y.put(indices, x)
    return y


def reduce_windows(x: Array, axis: int, window: Window, combine: np.ufunc, initial: float) -> Array:
    """Combine what each window along one axis holds, leaving out the padding."""
    (count,), length = output_sizes([window]), x.shape[axis]
    y = np.full((*x.shape[:axis], count, *x.shape[axis + 1 :]), initial, x.dtype)
    sources, targets = np.moveaxis(x, axis, 0), np.moveaxis(y, axis, 0)
    # The loop goes over the taps, unless the windows are far fewer.
    if window.kernel <= 16 * count:
        for tap in range(window.kernel):
            outputs, inputs = tap_overlap(window, tap, count, length)
            combine(targets[outputs], sources[inputs], out=targets[outputs])
    else:
        for index in range(count):
            first = index * window.stride - number(window.before)
            _, inputs = overlap(first, window.dilation, window.kernel, length)
            targets[index] = combine.reduce(sources[inputs], initial=initial)
    return y


def _windows(node: Node, x: Array) -> list[Window]:
    return pooling_windows(node.attributes, x.shape[2:], Facts())


def _pooled(x: Array, windows: Sequence[Window], combine: np.ufunc, initial: float) -> Array:
    for axis, window in enumerate(windows, 2):
        x = reduce_windows(x, axis, window, combine, initial)
    return x


def _powers(x: Array, p: int) -> Array:
    """|x| ** p in float64, since it overflows float32 long before the norm does."""
    powers: Array = np.abs(x, dtype=np.float64) ** p
    return powers


def _flat_indices(shape: tuple[int, ...], column_major: bool) -> Array:
    """Each element's index. The storage order is that of the spatial axes alone."""
    indices = np.arange(math.prod(shape), dtype=np.int64)
    if not column_major:
        return indices.reshape(shape)
    return indices.reshape(*shape[:2], *shape[:1:-1]).transpose(0, 1, *range(len(shape) - 1, 1, -1))


def _indices_of(best: Array, x: Array, indices: Array, axis: int, window: Window) -> Array:
    """For each window along the axis, the index of the first element that is its maximum."""
    found = np.full(best.shape, -1, np.int64)
    targets, best, x, indices = (np.moveaxis(a, axis, 0) for a in (found, best, x, indices))
    is_nan = np.isnan(x)
    for tap in reversed(range(window.kernel)):
        outputs, inputs = tap_overlap(window, tap, len(best), len(x))
        wins = (x[inputs] == best[outputs]) | is_nan[inputs]
        np.copyto(targets[outputs], indices[inputs], where=wins)
    return found
