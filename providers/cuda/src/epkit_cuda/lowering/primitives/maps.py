"""Elementwise terms. Each becomes one generated kernel."""

from collections.abc import Sequence
from dataclasses import replace

from epkit_api.dims import Dim, ceil_divide, product
from epkit_api.lowering import Term, View, parts_of
from epkit_cuda.lowering.grids import WARP, Grid, one_thread_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, instance
from epkit_cuda.lowering.terms import lanes_of, merged, source_of, trivial_fixed

_SQUARE_WARPS = 8


def compute(builder: Launches, term: Term, output: View) -> None:
    """Fill the output with the term, whose views broadcast to it."""
    order, dtype = builder.order(output), output.dtype
    views = [view.broadcast_to(output.shape) for view in (output, *parts_of(term)[0])]
    target, *loads = merged([view.transposed(order) for view in views])
    rank, lanes = target.rank, lanes_of([target], loads)
    if (turned := _turned_axis(builder, loads)) is None:
        function = instance("map", dtype, rank, lanes)
        grid = one_thread_each(output.size // lanes)
        _offer_to_overwrite(builder, target, loads)
    else:
        axes = [*(axis for axis in range(rank - 1) if axis != turned), turned, rank - 1]
        target, *loads = (view.transposed(axes) for view in (target, *loads))
        function = instance("map_in_squares", dtype, rank, _SQUARE_WARPS)
        squares: list[Dim] = [ceil_divide(size, WARP) for size in target.shape[-2:]]
        grid = Grid(product([*target.shape[:-2], *squares]), WARP * _SQUARE_WARPS, is_exact=True)
    fields: Argument = [[target, trivial_fixed(target.strides)], [target.shape], output.size]
    source = source_of(builder, term, loads, dtype, lanes, dtype)
    builder.launch("map", function, grid, fields, source, early=True)


def _offer_to_overwrite(builder: Launches, target: View, loads: Sequence[View]) -> None:
    """In place, a map finds its lines in the cache, and leaves no dead ones to be written back."""
    if builder.condition == 1 and target.size * target.dtype.itemsize == target.buffer.size:
        for view in loads:
            is_alone = sum(other.buffer is view.buffer for other in loads) == 1
            if is_alone and replace(view, buffer=target.buffer) == target:
                builder.may_overwrite(view, target)


def _turned_axis(builder: Launches, loads: Sequence[View]) -> int | None:
    """An axis along which all the loads are adjacent, if they are not so along the last."""
    if all(view.strides[-1] in (0, 1) for view in loads):
        return None
    *others, last = (builder.facts.estimate(size) >= WARP // 2 for size in loads[0].shape)
    adjacent = (
        axis
        for axis, is_long in enumerate(others)
        if is_long and last and {view.strides[axis] for view in loads} - {0} == {1}
    )
    return next(adjacent, None)
