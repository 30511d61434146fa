"""MaxPool and AveragePool. The kernel's vectors run along the channels, or some other axis."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from epkit_api import Node
from epkit_api.dims import Dim, at_least, product
from epkit_api.ops.semantics.windows import Window, pooling_windows
from epkit_api.toolkit.views import Order, View, channels_last
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.copies import dense, reshaped, with_adjacent
from epkit_cpu.lowering.placement import placed
from epkit_cpu.lowering.registry import Decline, lowers
from epkit_cpu.lowering.windows import window_axes

_MOST_TAPS = 16
"""A window with more, which overlaps its neighbours, costs less one axis at a time."""


@lowers("AveragePool", "MaxPool")
def pool(builder: Builder, node: Node) -> None:
    builder.require_floats(*node.reads)
    shape, windows = builder.shape(node.reads[0]), _windows(builder, node)
    kind = "POOL_MAX" if node.is_a("MaxPool") else "POOL_AVERAGE"
    if node.attributes.get("count_include_pad"):
        kind = "POOL_AVERAGE_WITH_PADDING"
    x, order, code = (
        builder.view(node.reads[0]),
        channels_last(len(shape)),
        builder.library.constant(kind),
    )
    if node.has_output(1):
        x = with_adjacent(builder, x, order)
        _locate_maxima(builder, node, x, windows)
    result = node.outputs[0]
    assert result is not None
    if len(windows) > 1 and isinstance(shape[1], int) and 4 * shape[1] <= builder.library.lanes:
        builder.set(result, _pooled_in_planes(builder, x, windows, code))
        return
    x = with_adjacent(builder, x, order)
    for axis in range(len(windows) - 1):
        taps = math.prod(window.kernel for window in windows[axis:])
        if (
            taps > max(_MOST_TAPS, windows[axis].kernel)
            and windows[axis].stride < windows[axis].kernel
        ):
            x = _pooled_along(builder, x, order, 2 + axis, windows[axis], code)
            windows[axis] = Window(windows[axis].output, 1, 1, 1, 0, 0, windows[axis].output)
    output, stride = placed(builder, result, order)
    builder.emit("pool", **_arguments(x, windows, output, stride), kind=code)
    builder.set(result, output)


def _windows(builder: Builder, node: Node) -> list[Window]:
    _, channels, *sizes = builder.shape(node.reads[0])
    if len(sizes) > 3:
        raise Decline
    # The search for indices takes a window whole, and the plain path an axis at a time.
    most_taps = _MOST_TAPS * (4 if builder.facts.estimate(channels) >= 16 else 1)
    if node.has_output(1) and (
        node.attributes["storage_order"]
        or math.prod(node.attributes["kernel_shape"]) > most_taps
        or not builder.facts.assume(at_least(2**31 - 1, product(sizes)))
    ):
        raise Decline
    windows = pooling_windows(node.attributes, sizes, builder.facts)
    for window in windows:  # a window that holds only padding is the plain path's
        limits = [
            (window.kernel - 1, window.before),
            (window.kernel - 1, window.after),
            (window.size, 1),
        ]
        is_spaced = window.dilation > 1 and (window.before, window.after) != (0, 0)
        if is_spaced or not all(builder.facts.assume(at_least(a, b)) for a, b in limits):
            raise Decline
    return list(windows)


def _arguments(x: View, windows: Sequence[Window], output: View, stride: Dim) -> dict[str, Any]:
    return {
        "input": x,
        "output": output,
        "images": x.shape[0],
        "image_pitch": x.strides[0],
        "channels": x.shape[1],
        "output_stride": stride,
        "window": window_axes(x, windows, 3),
    }


def _locate_maxima(builder: Builder, node: Node, x: View, windows: Sequence[Window]) -> None:
    shape = (*x.shape[:2], *(window.output for window in windows))
    indices = builder.new(shape, np.dtype(np.int64), channels_last(x.rank))
    builder.emit("locate_maxima", **_arguments(x, windows, indices, shape[1]))
    builder.set_all(node, None, indices)


def _pooled_in_planes(builder: Builder, x: View, windows: Sequence[Window], kind: int) -> View:
    """For too few channels to fill a vector. The last axis changes places to be pooled."""
    *outer, rows, columns = range(x.rank)
    for axis, window in enumerate(windows, 2):
        order = (*outer, columns, rows) if axis == columns else (*outer, rows, columns)
        x = _pooled_along(builder, x, order, axis, window, kind)
    return x


def _pooled_along(
    builder: Builder, x: View, order: Order, axis: int, window: Window, kind: int
) -> View:
    """All that lies inside `axis` in the order serves as the channels."""
    sizes, at = x.transposed(order).shape, order.index(axis)
    blocks = (product(sizes[:at]), sizes[at], product(sizes[at + 1 :]))
    source = reshaped(builder, dense(builder, x, order).transposed(order), blocks)
    output = builder.new((*x.shape[:axis], window.output, *x.shape[axis + 1 :]), order=order)
    arguments = _arguments(source.transposed((0, 2, 1)), [window], output, blocks[2])
    builder.emit("pool", **arguments, kind=kind)
    return output
