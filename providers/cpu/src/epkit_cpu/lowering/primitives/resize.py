"""Resizing floats and 8-bit images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from epkit_api import Value
from epkit_api.dims import ceil_divide, product
from epkit_api.lowering import (
    BYTES,
    FLOAT,
    INT64,
    UINT8,
    Decline,
    Filter,
    Positions,
    Resizing,
    View,
    computed,
    dense,
    placed,
    reshaped,
    with_adjacent,
)
from epkit_api.toolkit.views import Order, channels_last
from epkit_cpu.lowering.emitter import CpuEmitter

_MOVED_AS = {1: UINT8, 4: FLOAT}
"""Taking the nearest element needs only its size."""


def resize(builder: CpuEmitter, resizing: Resizing) -> View:
    x = resizing.input
    if not resizing.blends and (alike := _MOVED_AS.get(x.dtype.itemsize, x.dtype)) != x.dtype:
        return replace(
            resize(builder, resizing._replace(input=replace(x, dtype=alike))), dtype=x.dtype
        )
    if resizing.is_cropped or (x.dtype != FLOAT and x.dtype not in BYTES):
        raise Decline("it resizes only whole tensors of float32 or of bytes")
    if resizing.filter is None:
        return _interpolated(builder, x, dict(resizing.axes), resizing.blends, resizing.result)
    x = x if x.dtype == FLOAT else computed(builder, x.shape, x, FLOAT)
    for axis, change in resizing.axes.items():
        x = _filtered(builder, x, axis, change, resizing.filter)
    return x


def _interpolated(
    builder: CpuEmitter, x: View, changes: dict[int, Positions], blends: bool, result: Value
) -> View:
    """From the nearest element, or the nearest two, along each axis."""
    # A single pixel has every order, and a convolution is likely to follow.
    has_pixels = x.rank > 3 and 1 not in changes and x.is_adjacent(1)
    order = channels_last(x.rank) if has_pixels else builder.order(x)
    grows = builder.facts.estimate(product(builder.shape(result))) > builder.facts.estimate(x.size)
    if builder.graph.is_output(result) and grows:
        order = tuple(range(x.rank))  # transposing costs less before it grows
    while changes:
        at = min(map(order.index, changes))
        axes = [changes.pop(axis) for axis in order[at : at + 2] if axis in changes]
        if x.dtype != FLOAT and blends and changes:  # bytes must be rounded only once
            x = computed(builder, x.shape, x, FLOAT)
        is_last = not changes and result.dtype == FLOAT
        x = _resized(builder, x, order, at, axes, blends, result if is_last else None)
    return x


def _filtered(builder: CpuEmitter, x: View, axis: int, change: Positions, filter_: Filter) -> View:
    """One axis, by a filter whose vectors run along the axes inside it."""
    order, is_cubic = builder.order(x), filter_.cubic_coefficient is not None
    long_axes = [other for other in order if x.shape[other] != 1]
    if long_axes[1:] and long_axes[-1] == axis:
        order = (*(other for other in order if other != long_axes[-2]), long_axes[-2])
    wide, narrow = filter_.stretches[axis]
    reach = ceil_divide((2 if is_cubic else 1) * wide, narrow)
    tables: dict[str, Any] = {
        "ranges": builder.new((change.output, 2), INT64),
        "weights": builder.new((change.output, 2 * reach)),
        "reach": reach,
    }
    builder.emit(
        "filter_taps",
        **tables,
        axis={**change._asdict(), "size": x.shape[axis]},
        wide=wide,
        narrow=narrow,
        is_cubic=int(is_cubic),
        drops_outside=int(filter_.drops_outside),
        cubic_coefficient=filter_.cubic_coefficient,
    )
    sizes, at = x.transposed(order).shape, order.index(axis)
    output = builder.new((*x.shape[:axis], change.output, *x.shape[axis + 1 :]), order=order)
    builder.emit(
        "filter",
        **tables,
        input=dense(builder, x, order),
        output=output,
        outer=product(sizes[:at]),
        size=sizes[at],
        outputs=change.output,
        inner=product(sizes[at + 1 :]),
    )
    return output


def _resized(
    builder: CpuEmitter,
    x: View,
    order: Order,
    at: int,
    axes: Sequence[Positions],
    blends: bool,
    result: Value | None,
) -> View:
    """One pass, over the one or two axes from position `at` of the order on."""
    end, sizes, shape = at + len(axes), x.transposed(order).shape, list(x.shape)
    for axis, change in zip(order[at:end], axes, strict=True):
        shape[axis] = change.output
    outer, inner, missing = product(sizes[:at]), product(sizes[end:]), 2 - len(axes)
    blocks = (outer, *[1] * missing, *sizes[at:end], inner)
    source = with_adjacent(builder, reshaped(builder, x.transposed(order), blocks))
    if result is not None and end == x.rank - 1:
        output, stride = placed(builder, result, order)
    else:
        output, stride = builder.new(tuple(shape), x.dtype, order), inner
    down, across = (
        {**axis._asdict(), "size": source.shape[index], "pitch": source.strides[index]}
        for index, axis in enumerate([*[Positions(1)] * missing, *axes], 1)
    )
    builder.emit(
        "resize",
        input=source,
        output=output,
        type=builder.element_type(x.dtype),
        blends=int(blends),
        outer=outer,
        outer_pitch=source.strides[0],
        inner=inner,
        output_stride=stride,
        y=down,
        x=across,
    )
    return output
