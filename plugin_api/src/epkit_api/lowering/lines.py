"""Reductions and norms over axes that lie together in memory, or can be brought to."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace

from epkit_api.dims import Dim, Shape, product
from epkit_api.graph import DType
from epkit_api.lowering.chains import chained, order_of, with_views
from epkit_api.lowering.copies import dense
from epkit_api.lowering.elements import FLOAT, INT64
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.primitives import Lines, Norm, Reduction, Rows
from epkit_api.lowering.terms import Term, parts_of
from epkit_api.toolkit.views import Order, View, merged_axes


def reduced(
    builder: Emitter, x: View, axes: Collection[int], kind: Reduction, dtype: DType | None = None
) -> View:
    """`x` with each of `axes` reduced to size 1."""
    is_in_parts = x.dtype == FLOAT and kind in ("sum", "mean", "max", "min")
    if is_in_parts and (inner := _run_after_a_gap(builder, x, axes)):
        x = reduced(builder, x, inner, kind)  # which leaves less to bring together
    is_search = kind.startswith(("first", "last"))
    order, sizes = _layout(builder, x, axes)
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    output = builder.new(shape, INT64 if is_search else x.dtype if dtype is None else dtype, order)
    builder.reduce(Lines(dense(builder, x, order), output, *sizes), kind)
    return output


def lines_along(builder: Emitter, x: View, axes: Collection[int]) -> Lines:
    """The input and a new output of its shape."""
    order, sizes = _layout(builder, x, axes)
    return Lines(dense(builder, x, order), builder.new(x.shape, x.dtype, order), *sizes)


def rows_along(builder: Emitter, x: View, axes: Sequence[int]) -> tuple[Rows, Order]:
    """The input and a new output, with `axes` innermost."""
    outer = [axis for axis in builder.order(x) if axis not in axes]
    order = (*outer, *axes)
    sizes = (product(x.shape[axis] for axis in part) for part in (outer, axes))
    return Rows(dense(builder, x, order), builder.new(x.shape, x.dtype, order), *sizes), order


def normalized(builder: Emitter, x: View, axes: Sequence[int], norm: Norm) -> View:
    """The norm's scale and bias broadcast to `x`, and must vary only along `axes`."""
    if builder.maps_before_norms:
        return normalized_term(builder, x, x.shape, x.dtype, axes, norm).output
    rows, _ = rows_along(builder, x, axes)
    builder.norm(rows, _with_dense_rows(builder, norm, x.shape, axes))
    return rows.output


def normalized_term(
    builder: Emitter,
    term: Term,
    shape: Shape,
    dtype: DType,
    axes: Sequence[int],
    norm: Norm,
    *,
    keeps_input: bool = False,
) -> Rows:
    """As `normalized`, for an emitter that `maps_before_norms`."""
    outer = [axis for axis in order_of(builder, term, shape) if axis not in axes]
    order, leading = (*outer, *axes), [shape[axis] for axis in outer]
    x, output = (builder.new(shape, dtype, order) for _ in range(2))
    rows = Rows(x, output, product(leading), product(shape[axis] for axis in axes))

    def in_rows(view: View) -> View | None:
        view, cut = view.broadcast_to(shape).transposed(order), len(outer)
        (_, (step,)), *others = merged_axes(view.shape[cut:], [view.strides[cut:]], rank=1)
        if others or step not in (0, 1):
            return None
        return replace(view, shape=(*leading, rows.width), strides=(*view.strides[:cut], step))

    if not all(map(in_rows, parts_of(term)[0])):
        builder.map(chained(builder, shape, term, dtype).term, x)
        term, keeps_input = x, False
    term = with_views(term, lambda view: in_rows(view) or view)
    norm = _with_dense_rows(builder, norm, shape, axes)
    builder.norm(rows, norm._replace(term=term, total=x if keeps_input else None))
    return rows


def _with_dense_rows(builder: Emitter, norm: Norm, shape: Shape, axes: Sequence[int]) -> Norm:
    row = tuple(size if axis in axes else 1 for axis, size in enumerate(shape))
    scale, bias = (
        view and dense(builder, view.broadcast_to(row)) for view in (norm.scale, norm.bias)
    )
    return norm._replace(scale=scale, bias=bias)


def _run_after_a_gap(builder: Emitter, x: View, axes: Collection[int]) -> list[int]:
    """The innermost of `axes` that lie together, if there are others that do not."""
    long_axes = [axis for axis in builder.order(x) if x.shape[axis] != 1]
    runs = [list(run) for is_in, run in itertools.groupby(long_axes, axes.__contains__) if is_in]
    return runs[-1] if len(runs) > 1 else []


def _layout(builder: Emitter, x: View, axes: Collection[int]) -> tuple[Order, list[Dim]]:
    """The order nearest to its own in which `axes` lie together; and outer, length and inner."""
    own = builder.order(x)
    long_axes = [axis for axis in own if x.shape[axis] != 1]
    last = max((i for i, axis in enumerate(long_axes) if axis in axes), default=len(long_axes))
    inner, middle = long_axes[last + 1 :], [axis for axis in own if axis in axes]
    outer = [axis for axis in own if axis not in axes and axis not in inner]
    parts = outer, middle, inner
    return (*outer, *middle, *inner), [product(x.shape[axis] for axis in part) for part in parts]
