"""Convolutions over any number of spatial axes, as matrix products."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from epkit_api.graph import Array, Node
from epkit_api.ops.semantics.windows import Window, sliding_windows, transposed_windows
from epkit_cpu.reference.common.products import blas_product
from epkit_cpu.reference.common.sampling import Pixels, linear_neighbors
from epkit_cpu.reference.common.taps import number, output_sizes, pieces, tap_overlap
from epkit_cpu.reference.registry import implements


@implements("Conv", widen=True)
def conv(node: Node, x: Array, w: Array, bias: Array | None = None) -> Array:
    windows = sliding_windows(node.attributes, x.shape[2:], w.shape[2:])
    y = np.empty((len(x), len(w), *output_sizes(windows)), x.dtype)
    filters = _grouped_filters(node, x, w)
    if y.size:
        patches = _patches(x, windows)
        leading = (slice(None),) * (1 + len(windows))
        row = filters.shape[0] * filters.shape[2] * math.prod(y.shape[3:])
        for images in pieces(len(x), row * y.shape[2]):
            for rows in pieces(y.shape[2], row):
                _apply_filters(filters, patches[(images, *leading, rows)], y[images, :, rows])
    return _with_bias(y, bias)


@implements("ConvInteger")
def conv_integer(
    node: Node, x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None
) -> Array:
    # BLAS is exact on integers while every partial sum fits the significand.
    exact = np.float32 if math.prod(w.shape[1:]) * 255 * 255 <= 2**24 else np.float64
    x, w = x.astype(exact), w.astype(exact)
    if x_zero is not None:
        x -= x_zero.reshape(())
    if w_zero is not None:
        w -= w_zero.reshape(-1, *[1] * (w.ndim - 1))
    return conv(node, x, w).astype(np.int64).astype(np.int32)


@implements("QLinearConv")
def qlinear_conv(
    node: Node,
    x: Array,
    x_scale: Array,
    x_zero: Array,
    w: Array,
    w_scale: Array,
    w_zero: Array,
    y_scale: Array,
    y_zero: Array,
    bias: Array | None = None,
) -> Array:
    y = _with_bias(conv_integer(node, x, w, x_zero, w_zero), bias).astype(np.float32)
    y *= _per_channel(x_scale.reshape(()) * w_scale / y_scale.reshape(()), y)
    limits = np.iinfo(y_zero.dtype)
    levels: Array = np.clip(np.rint(y) + y_zero.reshape(()), limits.min, limits.max)
    return levels.astype(y_zero.dtype)


@implements("DeformConv", widen=True)
def deform_conv(
    node: Node,
    x: Array,
    w: Array,
    offsets: Array,
    bias: Array | None = None,
    mask: Array | None = None,
) -> Array:
    windows = sliding_windows(node.attributes, x.shape[2:], w.shape[2:])
    sizes, filters = output_sizes(windows), _grouped_filters(node, x, w)
    (batch, channels), groups = x.shape[:2], node.attributes["offset_group"]
    taps, count = math.prod(w.shape[2:]), math.prod(sizes)
    pixels = Pixels(x.reshape(batch * groups, channels // groups, *x.shape[2:]))
    image = np.arange(batch * groups).reshape(batch, groups, 1, 1)
    offsets = offsets.reshape(batch, groups, taps, len(windows), count)
    tap_indices = np.indices(w.shape[2:]).reshape(len(windows), taps, 1)
    output_indices = np.indices(sizes).reshape(len(windows), count)
    y = np.empty((batch, len(w), count), x.dtype)
    for part in pieces(count, batch * channels * taps):
        neighbors = []
        for axis, window in enumerate(windows):
            start = output_indices[axis, part] * window.stride - number(window.before)
            regular = start + tap_indices[axis] * window.dilation
            neighbors.append(linear_neighbors(regular + offsets[:, :, :, axis, part]))
        samples = pixels.interpolated(image, neighbors)
        if mask is not None:
            samples *= mask.reshape(batch, groups, taps, count, 1)[:, :, :, part]
        _apply_filters(filters, np.moveaxis(samples, -1, 2), y[:, :, part])
    return _with_bias(y.reshape(batch, len(w), *sizes), bias)


@implements("ConvTranspose", widen=True)
def conv_transpose(node: Node, x: Array, w: Array, bias: Array | None = None) -> Array:
    if x.shape[1] != len(w):
        raise ValueError(f"the input has {x.shape[1]} channels, but the weights take {len(w)}")
    windows = transposed_windows(node.attributes, x.shape[2:], w.shape[2:])
    groups = node.attributes["group"]
    y = np.zeros((len(x), groups, w.shape[1], *output_sizes(windows)), x.dtype)
    _overlap_add(_tap_products(x, w, groups), windows, y)
    return _with_bias(y.reshape(len(x), groups * w.shape[1], *y.shape[3:]), bias)


@implements("Col2Im", widen=True)
def col2im(node: Node, columns: Array, image_shape: Array, block_shape: Array) -> Array:
    image, kernel = image_shape.tolist(), block_shape.tolist()
    windows = sliding_windows(node.attributes, image, kernel)
    (batch, rows, blocks), counts, taps = columns.shape, output_sizes(windows), math.prod(kernel)
    if rows % taps or blocks != math.prod(counts):
        raise ValueError(
            f"an image of {image} has {list(counts)} blocks of {taps} elements,"
            f" which does not fit an input of shape {list(columns.shape)}"
        )
    y = np.full((batch, rows // taps, *image), "" if columns.dtype == object else 0, columns.dtype)
    _overlap_add(np.moveaxis(columns.reshape(batch, rows // taps, taps, *counts), 2, 0), windows, y)
    return y


@implements("CausalConvWithState", widen=True)
def causal_conv_with_state(
    node: Node, x: Array, w: Array, bias: Array | None = None, past: Array | None = None
) -> tuple[Array, Array]:
    dilation, length, taps = node.attributes["dilation"], x.shape[2], w.shape[2]
    if past is None:
        past = np.zeros((*x.shape[:2], (taps - 1) * dilation), x.dtype)
    history = np.concatenate([past, x], axis=2)
    y = np.zeros(x.shape, x.dtype)
    for tap in range(taps):
        y += w[:, :, tap] * history[:, :, tap * dilation : tap * dilation + length]
    y = _with_bias(y, bias)
    if node.attributes["activation"] != "none":
        y /= 1 + np.exp(-y)
    # A view would keep the whole history alive.
    return y, history[:, :, length:].copy()


def _grouped_filters(node: Node, x: Array, w: Array) -> Array:
    """The weights as (groups, filters of a group, channels of a group * taps)."""
    groups = node.attributes["group"]
    if x.shape[1] != (wanted := w.shape[1] * groups):
        raise ValueError(f"the input has {x.shape[1]} channels, but the weights take {wanted}")
    return w.reshape(groups, len(w) // groups, math.prod(w.shape[1:]))


def _patches(x: Array, windows: Sequence[Window]) -> Array:
    """A view of shape (N, C, *kernel, *output)."""
    pads = [(number(window.before), number(window.after)) for window in windows]
    if any(map(any, pads)):
        x = np.pad(x, [(0, 0), (0, 0), *pads])
    # Each tap sees a stretch as long as there are places for the kernel.
    places = [size - window.span + 1 for size, window in zip(x.shape[2:], windows, strict=True)]
    view = sliding_window_view(x, (*x.shape[:2], *places))[0, 0]
    view = np.moveaxis(view, (len(windows), len(windows) + 1), (0, 1))
    steps = [window.dilation for window in windows] + [window.stride for window in windows]
    patches: Array = view[(..., *[slice(None, None, step) for step in steps])]
    return patches


def _apply_filters(filters: Array, patches: Array, out: Array) -> None:
    """Fill `out` from patches whose elements are in the order image, channel, tap, position."""
    groups, _, depth = filters.shape
    columns = patches.reshape(len(out), groups, depth, math.prod(out.shape[2:]))
    out[...] = blas_product(filters, np.ascontiguousarray(columns)).reshape(out.shape)


def _tap_products(x: Array, w: Array, groups: int) -> Iterator[Array]:
    """For each tap of a transposed convolution, (N, groups, filters of a group, *input sizes)."""
    batch, channels, *sizes = x.shape
    depth, filters, taps = channels // groups, w.shape[1], math.prod(w.shape[2:])
    x = np.ascontiguousarray(x).reshape(batch, groups, depth, math.prod(sizes))
    w = w.reshape(groups, depth, filters, taps)
    for part in pieces(taps, batch * groups * filters * math.prod(sizes)):
        count = part.stop - part.start
        rows = np.ascontiguousarray(w[..., part]).reshape(groups, depth, filters * count)
        products = blas_product(rows.swapaxes(1, 2), x)
        yield from np.moveaxis(products.reshape(batch, groups, filters, count, *sizes), 3, 0)


def _overlap_add(taps: Iterable[Array], windows: Sequence[Window], y: Array) -> None:
    """Add each tap's values, one for every window, to where that tap lies on y's last axes."""
    kernel, rank = [window.kernel for window in windows], len(windows)
    for indices, values in zip(np.ndindex(*kernel), taps, strict=True):
        axes = zip(windows, indices, values.shape[-rank:], y.shape[-rank:], strict=True)
        sources, targets = zip(*[tap_overlap(*axis) for axis in axes], strict=True)
        y[(..., *targets)] += values[(..., *sources)]


def _with_bias(y: Array, bias: Array | None) -> Array:
    if bias is not None:
        y += _per_channel(bias, y)
    return y


def _per_channel(values: Array, y: Array) -> Array:
    return values.reshape(values.size, *[1] * (y.ndim - 2))
