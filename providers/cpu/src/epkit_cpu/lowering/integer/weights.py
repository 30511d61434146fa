"""The right side of an integer product, packed: once if it is constant, or else by a step."""

import math
from typing import Any

import numpy as np

from epkit_api import Array, Constant, Value
from epkit_api.dims import Dim, ceil_divide, static
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.packing import integers

_BYTE = np.dtype(np.int8)
_SUM_BYTES = 4


def packed_weights(builder: CpuEmitter, source: View) -> View:
    """Of [groups, taps, depth, columns]."""
    shape, layout = (_size(builder, source),), _layout(builder, source)
    constant = source.buffer.constant
    if constant and static((*source.shape, *source.strides, source.offset)):
        return builder.packed(_BYTE, shape, integers.in_panels, constant, source.offset, layout)
    target = builder.new(shape, _BYTE)
    builder.emit("pack_integers", source=source, packed=target, **layout)
    return target


def _size(builder: CpuEmitter, source: View) -> Dim:
    groups, taps, depth, columns = source.shape
    form = builder.library.integers
    steps = taps * ceil_divide(depth, form.lane_terms)
    hazards = ceil_divide(steps, builder.library.lanes) if form.marks_hazards else 0
    return groups * builder.in_vectors(columns) * (steps * form.lane_terms + _SUM_BYTES + hazards)


def _layout(builder: CpuEmitter, source: View) -> dict[str, Any]:
    sizes = zip(("groups", "taps", "depth", "columns"), source.shape, strict=True)
    names = ("group_stride", "tap_stride", "depth_stride", "column_stride")
    strides = zip(names, source.strides, strict=True)
    return {"type": builder.element_type(source.dtype), **dict(sizes), **dict(strides)}


def with_merged_groups(weights: Value, zeros: Array, groups: int, count: int) -> Value:
    """A convolution's constant weights, with every `count` groups on the diagonal of a new one.

    `zeros` are the channels' zero points, for weights made signed.
    """
    source = weights.constant
    assert source is not None
    channels, depth, *kernel = source.shape
    shape = (channels, count * depth, *kernel)
    recipe = integers.merged_groups, source, zeros, groups, count
    return Value.of(weights.name, Constant.derived(source.dtype, shape, *recipe))


def depthwise_weights(builder: CpuEmitter, weights: Constant, zeros: Array) -> View:
    size = builder.in_vectors(weights.shape[0]) * (math.prod(weights.shape[1:]) + 1)
    return builder.packed(np.dtype(np.int32), (size,), integers.by_tap, weights, zeros)
