"""Reductions over axes that lie together in memory, or can be brought to."""

from collections.abc import Collection
from dataclasses import replace

from epkit_api import Node
from epkit_api.dims import product
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.chain import Chain, apply
from epkit_cpu.lowering.copies import dense, reshaped
from epkit_cpu.lowering.epilogue import Unary
from epkit_cpu.lowering.registry import Decline, lowers

_KINDS = {
    "GlobalAveragePool": "MEAN",
    "GlobalMaxPool": "MAX",
    "ReduceL1": "SUM_MAGNITUDE",
    "ReduceL2": "SUM_SQUARE",
    "ReduceMax": "MAX",
    "ReduceMean": "MEAN",
    "ReduceMin": "MIN",
    "ReduceSum": "SUM",
    "ReduceSumSquare": "SUM_SQUARE",
}


def reduced(builder: Builder, x: View, axes: Collection[int], kind: str) -> View:
    """`x` with each of `axes` reduced to size 1. `kind` ends the name of a ReduceKind."""
    order = builder.order(x)
    long_axes = [axis for axis in order if x.shape[axis] != 1]
    last = max((i for i, axis in enumerate(long_axes) if axis in axes), default=len(long_axes))
    inner = long_axes[last + 1 :]
    outer = [axis for axis in order if axis not in axes and axis not in inner]
    order = (*outer, *(axis for axis in order if axis in axes), *inner)
    output = builder.new(
        tuple(1 if a in axes else size for a, size in enumerate(x.shape)), order=order
    )
    builder.emit(
        "reduce",
        input=dense(builder, x, order),
        output=output,
        outer=product(x.shape[axis] for axis in outer),
        length=product(x.shape[axis] for axis in axes),
        inner=product(x.shape[axis] for axis in inner),
        kind=builder.library.constant(f"REDUCE_{kind}"),
    )
    return output


@lowers(*_KINDS)
def reduce(builder: Builder, node: Node) -> None:
    builder.require_floats(node.output)
    rank, shape = len(builder.shape(node.reads[0])), builder.shape(node.output)
    axes = {axis % rank for axis in builder.site(node).ints(1)} if node.input(1) else set()
    if not axes and node.attributes.get("noop_with_empty_axes"):
        raise Decline
    axes = axes or set(range(2 if node.op_type.startswith("Global") else 0, rank))
    result = reduced(builder, builder.view(node.reads[0]), axes, _KINDS[node.op_type])
    result = (
        replace(result, shape=shape) if len(shape) == rank else reshaped(builder, result, shape)
    )
    is_root = node.is_a("ReduceL2")
    builder.set(
        node.output,
        Chain((node,), shape, result.dtype, apply(Unary("SQRT"), result)) if is_root else result,
    )


@lowers("CumSum")
def running_sum(builder: Builder, node: Node) -> None:
    builder.require_floats(node.output)
    shape, (axis,) = builder.shape(node.output), builder.site(node).ints(1)
    if node.attributes["exclusive"] or node.attributes["reverse"]:
        raise Decline
    x = builder.view(node.reads[0])
    order = builder.order(x)
    sizes, position = x.transposed(order).shape, order.index(axis % len(shape))
    output = builder.new(shape, order=order)
    builder.emit(
        "running_sum",
        input=dense(builder, x, order),
        output=output,
        outer=product(sizes[:position]),
        length=sizes[position],
        inner=product(sizes[position + 1 :]),
    )
    builder.set(node.output, output)
