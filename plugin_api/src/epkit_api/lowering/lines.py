"""Reductions and norms over axes that lie together in memory, or can be brought to."""

from collections.abc import Collection, Sequence

from epkit_api.dims import Dim, product
from epkit_api.graph import DType
from epkit_api.lowering.copies import dense
from epkit_api.lowering.elements import FLOATS, INT64
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.primitives import Lines, Norm, Reduction, Rows
from epkit_api.toolkit.views import Order, View


def reduced(
    builder: Emitter, x: View, axes: Collection[int], kind: Reduction, dtype: DType | None = None
) -> View:
    """`x` with each of `axes` reduced to size 1."""
    is_search = kind.startswith(("first", "last"))
    shortest = builder.shortest_line if x.dtype in FLOATS and not is_search else 0
    order, sizes = _layout(builder, x, axes, shortest)
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    output = builder.new(shape, INT64 if is_search else x.dtype if dtype is None else dtype, order)
    builder.reduce(Lines(dense(builder, x, order), output, *sizes), kind)
    return output


def scanned(builder: Emitter, x: View, axis: int, *, exclusive: bool, reverse: bool) -> View:
    order, sizes = _layout(builder, x, [axis], 0)
    output = builder.new(x.shape, x.dtype, order)
    lines = Lines(dense(builder, x, order), output, *sizes)
    builder.scan(lines, exclusive=exclusive, reverse=reverse)
    return output


def rows_along(builder: Emitter, x: View, axes: Sequence[int]) -> tuple[Rows, Order]:
    """The input and a new output, with `axes` innermost."""
    outer = [axis for axis in builder.order(x) if axis not in axes]
    order = (*outer, *axes)
    sizes = (product(x.shape[axis] for axis in part) for part in (outer, axes))
    return Rows(dense(builder, x, order), builder.new(x.shape, x.dtype, order), *sizes), order


def normalized(builder: Emitter, x: View, axes: Sequence[int], norm: Norm) -> View:
    """The norm's views broadcast to `x`. Scale, bias and shift must vary only along `axes`."""
    row = tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))
    scale, bias, shift = (
        view and dense(builder, view.broadcast_to(row))
        for view in (norm.scale, norm.bias, norm.shift)
    )
    rows, order = rows_along(builder, x, axes)
    skip = norm.skip and dense(builder, norm.skip.broadcast_to(x.shape), order)
    builder.norm(rows, norm._replace(scale=scale, bias=bias, shift=shift, skip=skip))
    return rows.output


def _layout(
    builder: Emitter, x: View, axes: Collection[int], shortest: int
) -> tuple[Order, list[Dim]]:
    """The order nearest to its own in which `axes` lie together; and outer, length and inner."""
    own = builder.order(x)
    long_axes = [axis for axis in own if x.shape[axis] != 1]
    last = max((i for i, axis in enumerate(long_axes) if axis in axes), default=len(long_axes))
    inner, middle = long_axes[last + 1 :], [axis for axis in own if axis in axes]
    outer = [axis for axis in own if axis not in axes and axis not in inner]
    length = product(x.shape[axis] for axis in axes)
    if not inner and isinstance(length, int) and 0 < length <= shortest:
        outer, inner = [], outer
    parts = outer, middle, inner
    return (*outer, *middle, *inner), [product(x.shape[axis] for axis in part) for part in parts]
