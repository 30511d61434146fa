"""The right side of an integer product, packed: now if it is constant, or else by a step."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from epkit_api import Array, Constant, Value
from epkit_api.dims import Dim, ceil_divide, evaluate
from epkit_api.toolkit.sharing import shared
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.emitter import CpuEmitter

_SUM_BYTES = 4


def packed_weights(
    builder: CpuEmitter, value: Value, arrange: Callable[[View], View], form: Hashable
) -> View:
    """`arrange` shows the value as [groups, taps, depth, columns], which `form` names."""
    constant = value.constant
    if constant is None:
        source = arrange(builder.view(value))
        target = builder.new((_size(builder, source),), np.dtype(np.int8))
        builder.emit("pack_integers", **_arguments(builder, source, target))
        return target
    key = constant.key, builder.library.name, "integers", form
    return View.of(shared(key, lambda: _pack_now(builder, arrange(View.of(constant.read())))))


def _pack_now(builder: CpuEmitter, source: View) -> Array:
    array = builder.machine.weights.empty((evaluate(_size(builder, source), {}),), np.int8)
    builder.run_now("pack_integers", **_arguments(builder, source, View.of(array)))
    return array


def _size(builder: CpuEmitter, source: View) -> Dim:
    groups, taps, depth, columns = source.shape
    form = builder.library.integers
    steps = taps * ceil_divide(depth, form.lane_terms)
    hazards = ceil_divide(steps, builder.library.lanes) if form.marks_hazards else 0
    return groups * builder.in_vectors(columns) * (steps * form.lane_terms + _SUM_BYTES + hazards)


def _arguments(builder: CpuEmitter, source: View, target: View) -> dict[str, Any]:
    sizes = zip(("groups", "taps", "depth", "columns"), source.shape, strict=True)
    names = ("group_stride", "tap_stride", "depth_stride", "column_stride")
    own = {"source": source, "packed": target, "type": builder.element_type(source.dtype)}
    return {**own, **dict(sizes), **dict(zip(names, source.strides, strict=True))}


def with_merged_groups(weights: Value, zeros: Array, groups: int, count: int) -> Value:
    """A convolution's constant weights, with every `count` groups on the diagonal of a new one.

    `zeros` are the channels' zero points, for weights made signed.
    """
    source = weights.constant
    assert source is not None
    channels, depth, *kernel = source.shape
    shape = (channels, count * depth, *kernel)

    def merge() -> Array:
        merged = np.empty((channels, count, depth * math.prod(kernel)), source.dtype)
        merged[...] = (zeros + (128 if source.dtype == np.uint8 else 0))[:, None, None]
        rows = np.arange(channels)
        merged[rows, rows // (channels // groups) % count] = source.read().reshape(channels, -1)
        return merged.reshape(shape)

    key = source.key, "merged", groups, count, zeros.tobytes()
    return Value.of(weights.name, Constant(source.dtype, shape, merge, key, source.cost + 1))


def depthwise_weights(builder: CpuEmitter, weights: Constant, zeros: Array) -> View:
    channels, taps, lanes = weights.shape[0], math.prod(weights.shape[1:]), builder.library.lanes

    def pack() -> Array:
        centered = weights.read().reshape(channels, taps).astype(np.int32) - zeros[:, None]
        centered -= 128 if weights.dtype == np.uint8 else 0
        centered = np.pad(centered, ((0, -channels % lanes), (0, 0)))
        array = builder.machine.weights.empty((centered.size + len(centered),), np.int32)
        array[: centered.size] = centered.reshape(-1, lanes, taps).swapaxes(1, 2).ravel()
        array[centered.size :] = centered.sum(1)
        return array

    return View.of(shared((weights.key, zeros.tobytes(), "integer depthwise", lanes), pack))
