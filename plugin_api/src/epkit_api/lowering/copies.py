"""Getting a view into the layout that a kernel needs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from epkit_api.dims import Dim, Shape, at_least, maximum, minimum, static
from epkit_api.graph import Constant, DType, Value
from epkit_api.graph.recipes import strided
from epkit_api.lowering.emitter import Emitter
from epkit_api.toolkit.views import Order, View, dense_strides


def copied(builder: Emitter, view: View, order: Order | None = None) -> View:
    """A dense copy that starts its buffer. That of a weight is made when it is first read."""
    if constant := as_constant(view.transposed(order) if order else view):
        strides = dense_strides(view.shape, order)
        return replace(builder.constant(constant), shape=view.shape, strides=strides)
    result = builder.new(view.shape, view.dtype, order)
    builder.copy(view, result)
    return result


def carried(builder: Emitter, past: Value) -> View:
    """A dense copy to write into, which may be the value itself if the user asks for that."""
    source = builder.view(past)
    present = builder.new(source.shape, source.dtype)
    (builder.carry if source.is_dense() else builder.copy)(source, present)
    builder.may_lie_on(present, past)
    return present


def dense(builder: Emitter, view: View, order: Order | None = None) -> View:
    return view if view.is_dense(order) else copied(builder, view, order)


def with_adjacent(builder: Emitter, view: View, order: Order | None = None) -> View:
    """A view in which the elements along the innermost axis of `order` lie side by side."""
    return view if view.is_adjacent(order[-1] if order else -1) else copied(builder, view, order)


def reshaped(builder: Emitter, view: View, shape: Shape) -> View:
    result = view.reshaped(shape) or copied(builder, view).reshaped(shape)
    assert result is not None
    return result


def scalar(builder: Emitter, number: float, dtype: DType) -> View:
    return builder.constant(np.array(number, dtype))


def padded(
    builder: Emitter,
    view: View,
    amounts: Sequence[tuple[Dim, Dim]],
    filler: View,
    order: Order | None = None,
) -> View:
    """The view with a scalar `filler` before and after each axis. A negative amount cuts."""
    shape = tuple(a + size + b for size, (a, b) in zip(view.shape, amounts, strict=True))
    order = order or builder.order(view)
    inner = result = builder.new(shape, view.dtype, order)
    for axis in order:
        size, (before, after) = view.shape[axis], amounts[axis]
        if not builder.assumes(at_least(before, 0), at_least(after, 0)):
            cut = maximum(-before, 0)
            size = maximum(size - cut - maximum(-after, 0), 0)
            view, before = view.sliced(axis, cut, size), minimum(maximum(before, 0), shape[axis])
        for start, length in ((0, before), (before + size, shape[axis] - before - size)):
            if length != 0:
                builder.copy(filler, inner.sliced(axis, start, length))
        inner = inner.sliced(axis, before, size)
    builder.copy(view, inner)
    return result


def copy_parts(builder: Emitter, parts: Sequence[View], axis: int, result: View) -> View:
    """Lay the parts one after another along an axis of `result`, unless they lie there."""
    start: Dim = 0
    for part in parts:
        target = result.sliced(axis, start, part.shape[axis])
        if (part.buffer, part.offset) != (target.buffer, target.offset):
            builder.copy(replace(part, shape=target.shape), target)
        start += part.shape[axis]
    return result


def as_constant(view: View) -> Constant | None:
    """The elements of a view of a constant. None for a broadcast, which is not worth storing."""
    source, offset = view.buffer.constant, view.offset
    if source is None or not isinstance(offset, int):
        return None
    shape, strides = static(view.shape), static(view.strides)
    if shape == source.shape and view.is_dense():
        return source
    if shape is None or strides is None or not 0 < math.prod(shape) <= source.size:
        return None
    return Constant.derived(source.dtype, shape, strided, source, shape, strides, offset)
