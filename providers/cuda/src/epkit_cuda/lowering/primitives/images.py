"""Pooling, and resizing one axis at a time."""

from collections.abc import Sequence

from epkit_api import Value
from epkit_api.dims import ceil_divide
from epkit_api.lowering import (
    BYTES,
    FLOAT,
    NO_AXIS,
    Emitter,
    Pooling,
    Resizing,
    View,
    computed,
    dense,
)
from epkit_api.ops.semantics.windows import Window
from epkit_api.toolkit.views import channels_last
from epkit_cuda.lowering.grids import thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, instance


def pool(
    builder: Launches, x: View, windows: Sequence[Window], kind: Pooling, result: Value
) -> View:
    if len(windows) > 3 or any(map(_may_hold_only_padding, windows)):
        return Emitter.pool(builder, x, windows, kind, result)
    is_last = not x.is_dense() and x.is_dense(channels_last(x.rank))
    order = channels_last(x.rank) if is_last else None
    output = builder.new(builder.shape(result), x.dtype, order)
    axes = [*[NO_AXIS] * (3 - len(windows)), *windows]
    inner = x.shape[1] if is_last else 1
    fields: Argument = [dense(builder, x, order), output, output.size, inner, *axes]
    function = instance("pool", x.dtype, kind != "max", kind == "average_with_padding")
    builder.launch("images", function, thread_for_each(output.size), fields)
    return output


def resize(builder: Launches, resizing: Resizing) -> View:
    x, filter_ = resizing.input, resizing.filter
    if resizing.blends and x.dtype in BYTES:  # they must be rounded only once
        x = computed(builder, x.shape, x, FLOAT)
    for axis, (length, *line) in resizing.axes.items():
        order = builder.order(x)
        output = builder.new((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype, order)
        sizes = output.size, x.shape[axis], length, output.strides[axis]
        arguments: list[Argument] = [[dense(builder, x, order), output, *sizes, *line]]
        function = instance("resize_axis", x.dtype, resizing.blends)
        if filter_:
            (wide, narrow), cubic = filter_.stretches[axis], filter_.cubic_coefficient
            reach = ceil_divide((1 if cubic is None else 2) * wide, narrow)
            arguments.append([wide, narrow, reach, cubic or 0.0, filter_.drops_outside])
            function = instance("filter_axis", x.dtype, cubic is not None)
        builder.launch("images", function, thread_for_each(output.size), *arguments)
        x = output
    return x


def _may_hold_only_padding(window: Window) -> bool:
    pads = window.before, window.after
    if window.dilation > 1:
        return pads != (0, 0)
    # Padding that depends on the size comes from auto_pad, which stays short of the kernel.
    return any(isinstance(pad, int) and pad >= window.kernel for pad in pads)
