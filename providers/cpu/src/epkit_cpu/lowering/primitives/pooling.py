"""Pooling. The kernel's vectors run along the channels, or some other axis."""

import math
from collections.abc import Sequence
from typing import Any

from epkit_api import Value
from epkit_api.dims import Dim, product
from epkit_api.lowering import Decline, Pooling, View, dense, placed, reshaped, with_adjacent
from epkit_api.ops.semantics.windows import Window
from epkit_api.toolkit.views import Order, channels_last
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.primitives.windows import require_filled, window_axes

MOST_TAPS = 16
"""A window with more, which overlaps its neighbours, costs less one axis at a time."""


def pool(
    builder: CpuEmitter, x: View, given: Sequence[Window], kind: Pooling, result: Value
) -> View:
    windows, order, channels = list(given), channels_last(x.rank), x.shape[1]
    if len(windows) > 3:
        raise Decline("it pools over at most three axes")
    require_filled(builder, windows)
    code = builder.library.constant(f"POOL_{kind.upper()}")
    if len(windows) > 1 and isinstance(channels, int) and 4 * channels <= builder.library.lanes:
        return _pooled_in_planes(builder, x, windows, code)
    x = with_adjacent(builder, x, order)
    for axis in range(len(windows) - 1):
        taps = math.prod(window.kernel for window in windows[axis:])
        if (
            taps > max(MOST_TAPS, windows[axis].kernel)
            and windows[axis].stride < windows[axis].kernel
        ):
            x = _pooled_along(builder, x, order, 2 + axis, windows[axis], code)
            windows[axis] = Window(windows[axis].output, 1, 1, 1, 0, 0, windows[axis].output)
    output, stride = placed(builder, result, order)
    builder.emit("pool", **pool_arguments(x, windows, output, stride), kind=code)
    return output


def pool_arguments(x: View, windows: Sequence[Window], output: View, stride: Dim) -> dict[str, Any]:
    return {
        "input": x,
        "output": output,
        "images": x.shape[0],
        "image_pitch": x.strides[0],
        "channels": x.shape[1],
        "output_stride": stride,
        "window": window_axes(x, windows, 3),
    }


def _pooled_in_planes(builder: CpuEmitter, x: View, windows: Sequence[Window], kind: int) -> View:
    """For too few channels to fill a vector. The last axis changes places to be pooled."""
    *outer, rows, columns = range(x.rank)
    for axis, window in enumerate(windows, 2):
        order = (*outer, columns, rows) if axis == columns else (*outer, rows, columns)
        x = _pooled_along(builder, x, order, axis, window, kind)
    return x


def _pooled_along(
    builder: CpuEmitter, x: View, order: Order, axis: int, window: Window, kind: int
) -> View:
    """All that lies inside `axis` in the order serves as the channels."""
    sizes, at = x.transposed(order).shape, order.index(axis)
    blocks = (product(sizes[:at]), sizes[at], product(sizes[at + 1 :]))
    source = reshaped(builder, dense(builder, x, order).transposed(order), blocks)
    output = builder.new((*x.shape[:axis], window.output, *x.shape[axis + 1 :]), order=order)
    arguments = pool_arguments(source.transposed((0, 2, 1)), [window], output, blocks[2])
    builder.emit("pool", **arguments, kind=kind)
    return output
