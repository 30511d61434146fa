"""Pooling, of a tensor or straight from the chain that would make it."""

import math
from collections.abc import Sequence
from dataclasses import replace

from epkit_api import Value
from epkit_api.dims import Shape
from epkit_api.lowering import NO_AXIS, Chain, Emitter, Pooling, View, dtype_of, order_of, parts_of
from epkit_api.ops.semantics.windows import Window
from epkit_api.toolkit.views import channels_last
from epkit_cuda.lowering.grids import one_thread_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, Code, fixed, instance
from epkit_cuda.lowering.terms import lanes_of, source_of, trivial_fixed

_MOST_READS = 3
"""Of each element, beyond which a chain costs less if it is stored first."""


def pool(
    builder: Launches, x: View | Chain, windows: Sequence[Window], kind: Pooling, result: Value
) -> View:
    if len(windows) > 3 or any(map(_may_hold_only_padding, windows)):
        return Emitter.pool(builder, builder.emitted(x), windows, kind, result)
    if math.prod(w.kernel / w.stride for w in windows) > _MOST_READS:
        x = builder.emitted(x)
    if isinstance(x, Chain):
        builder.nodes = (*x.nodes, *builder.nodes)
    term, rank = x.term if isinstance(x, Chain) else x, len(x.shape)
    is_last = x.shape[1] != 1 and order_of(builder, term, x.shape)[-1] == 1
    dtype = dtype_of(term)
    output = builder.new(builder.shape(result), dtype, channels_last(rank) if is_last else None)
    target, *loads = (
        _with_six_axes(view, is_last=is_last)
        for view in (output, *(view.broadcast_to(x.shape) for view in parts_of(term)[0]))
    )
    lanes = lanes_of([target], loads)
    axes: list[Argument] = [
        trivial_fixed(w[:1])
        + [fixed(n) for n in (w.kernel, w.stride, w.dilation)]
        + trivial_fixed([w.before, w.after])
        for w in [*[NO_AXIS] * (3 - len(windows)), *windows]
    ]
    fields: Argument = [output, [trivial_fixed(target.shape)], output.size, *axes]
    fold = Code("Maximum" if kind == "max" else "Sum")
    function = instance("pool", dtype, lanes, fold, kind == "average_with_padding")
    source = source_of(builder, term, loads, dtype, lanes, dtype)
    grid = one_thread_each(output.size // lanes)
    builder.launch("pooling", function, grid, fields, source, early=True)
    return output


def _with_six_axes(view: View, *, is_last: bool) -> View:
    """As a Pixel in pooling.cuh."""

    def arranged(dims: Shape, absent: int) -> Shape:
        images, channels, *sides = dims
        outer, inner = (absent, channels) if is_last else (channels, absent)
        return images, outer, *[absent] * (3 - len(sides)), *sides, inner

    return replace(view, shape=arranged(view.shape, 1), strides=arranged(view.strides, 0))


def _may_hold_only_padding(window: Window) -> bool:
    pads = window.before, window.after
    if window.dilation > 1:
        return pads != (0, 0)
    # Padding that depends on the size comes from auto_pad, which stays short of the kernel.
    return any(isinstance(pad, int) and pad >= window.kernel for pad in pads)
