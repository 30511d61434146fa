"""Pooling. Vectors run along the channels, or along the rows if those are adjacent."""

import math
from collections.abc import Sequence
from typing import Any

from epkit_api import Value
from epkit_api.dims import Dim, maximum, product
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
    estimate, lanes = builder.facts.estimate, builder.library.lanes
    has_few = isinstance(channels, int) and 4 * channels <= lanes
    has_rows = x.is_adjacent(-1) and not x.is_adjacent(1) and estimate(x.shape[-1]) >= lanes
    if has_few or (has_rows and windows[-1].stride <= 2):
        return _pooled_in_planes(builder, x, windows, code)
    x = with_adjacent(builder, x, order)
    for axis in range(len(windows) - 1):
        taps = math.prod(window.kernel for window in windows[axis:])
        if (
            taps > max(MOST_TAPS, windows[axis].kernel)
            and windows[axis].stride < windows[axis].kernel
        ):
            x = _pooled_along(builder, x, order, 2 + axis, windows[axis], code)
            windows[axis] = _kept(windows[axis].output)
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
    """The last two axes at once. Channels are the rows of an image that has none."""
    order, across = tuple(range(x.rank)), windows[-1]
    if len(windows) == 3:
        x = _pooled_along(builder, x, order, 2, windows[0], kind)
    down = windows[-2] if len(windows) > 1 else _kept(x.shape[1])
    planes = with_adjacent(builder, reshaped(builder, x, (product(x.shape[:-2]), *x.shape[-2:])))
    output = builder.new((*x.shape[:-2], down.output, across.output))
    reach = (across.output - 1) * across.stride + across.span
    room = (
        builder.in_vectors(maximum(reach, across.before + across.size)) + 2 * builder.library.lanes
    )
    builder.emit(
        "pool_planes",
        input=planes,
        output=output,
        scratch=builder.scratch(9 * room),
        row_room=room,
        planes=planes.shape[0],
        plane_pitch=planes.strides[0],
        kind=kind,
        y={**down._asdict(), "pitch": planes.strides[1]},
        x=across._asdict(),
    )
    return output


def _kept(size: Dim) -> Window:
    return Window(size, 1, 1, 1, 0, 0, size)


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
