"""Bringing a view into the layout that a kernel needs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from epkit_api import Array, Constant, Value
from epkit_api.dims import Dim, Shape, maximum, static
from epkit_api.toolkit.views import Order, View, dense_strides
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.chain import compute


def copied(builder: Builder, view: View, order: Order | None = None) -> View:
    """A dense copy that starts its buffer. That of a weight is made when the model is compiled."""
    if packed := _packed(builder, view, order or tuple(range(view.rank))):
        return packed
    result = builder.new(view.shape, view.dtype, order)
    compute(builder, view, result)
    return result


def dense(builder: Builder, view: View, order: Order | None = None) -> View:
    return view if view.is_dense(order) else copied(builder, view, order)


def aligned(builder: Builder, view: View, order: Order | None = None) -> View:
    """Dense, and at an address that suits any load."""
    return view if view.is_dense(order) and view.offset == 0 else copied(builder, view, order)


def dense_value(builder: Builder, value: Value | None) -> View | None:
    return None if value is None else dense(builder, builder.view(value))


def reshaped(builder: Builder, view: View, shape: Shape) -> View:
    result = view.reshaped(shape) or copied(builder, view).reshaped(shape)
    assert result is not None
    return result


def zero(builder: Builder, like: View) -> View:
    return builder.constant(np.zeros((), like.dtype))


def padded(builder: Builder, x: View, amounts: Sequence[tuple[Dim, Dim]], filler: View) -> View:
    """`x` with so much added before and after each axis. A negative amount cuts."""
    if all(before == 0 and after == 0 for before, after in amounts):
        return x
    shape = tuple(size + a + b for size, (a, b) in zip(x.shape, amounts, strict=True))
    inside = result = builder.new(shape, x.dtype, builder.order(x))
    compute(builder, filler, result)
    for axis, (before, after) in enumerate(amounts):
        cut = maximum(-before, 0)
        kept = maximum(x.shape[axis] - cut - maximum(-after, 0), 0)
        x, inside = x.sliced(axis, cut, kept), inside.sliced(axis, maximum(before, 0), kept)
    compute(builder, x, inside)
    return result


def joined(builder: Builder, parts: Sequence[View], axis: int, shape: Shape, order: Order) -> View:
    result = builder.new(shape, parts[0].dtype, order)
    start: Dim = 0
    for part in parts:
        target = result.sliced(axis, start, part.shape[axis])
        compute(builder, replace(part, shape=target.shape), target)
        start += part.shape[axis]
    return result


def _packed(builder: Builder, view: View, order: Order) -> View | None:
    source, moved = builder.weights.constants.get(view.buffer), view.transposed(order)
    shape, strides, offset = static(moved.shape), static(moved.strides), view.offset
    if source is None or shape is None or strides is None or not isinstance(offset, int):
        return None
    if not 0 < math.prod(shape) <= source.size:  # a broadcast is not worth storing
        return None

    def read() -> Array:
        steps = [stride * view.dtype.itemsize for stride in strides]
        return as_strided(source.read().reshape(-1)[offset:], shape, steps).copy()

    constant = Constant(view.dtype, shape, read, (source.key, shape, strides, offset))
    strides_in_order = dense_strides(view.shape, order)
    return replace(builder.constant(constant), shape=view.shape, strides=strides_in_order)
