"""Reductions over axes that lie together in memory, or can be brought to."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from epkit_api import Node
from epkit_api.dims import product
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.chain import Chain, apply, computed
from epkit_cpu.lowering.copies import dense, reshaped
from epkit_cpu.lowering.epilogue import Unary
from epkit_cpu.lowering.registry import Decline, lowers

_KINDS = {
    "GlobalAveragePool": "MEAN",
    "GlobalMaxPool": "MAX",
    "ReduceL1": "SUM_MAGNITUDE",
    "ReduceL2": "SUM_SQUARE",
    "ReduceLogSum": "SUM",
    "ReduceLogSumExp": "SUM",
    "ReduceMax": "MAX",
    "ReduceMean": "MEAN",
    "ReduceMin": "MIN",
    "ReduceSum": "SUM",
    "ReduceSumSquare": "SUM_SQUARE",
}
_LAST_FUNCTIONS = {"ReduceL2": "SQRT", "ReduceLogSum": "LOG", "ReduceLogSumExp": "LOG"}
_SHORT_ROW = 4
"""Rows no longer than this would leave vectors nearly empty, and are made into columns first."""
_FINITE = Unary("CLIP", float(np.finfo(FLOAT).min), float(np.finfo(FLOAT).max))


def reduced(builder: Builder, x: View, axes: Collection[int], kind: str) -> View:
    """`x` with each of `axes` reduced to size 1. `kind` ends the name of a ReduceKind."""
    order = builder.order(x)
    long_axes = [axis for axis in order if x.shape[axis] != 1]
    last = max((i for i, axis in enumerate(long_axes) if axis in axes), default=len(long_axes))
    inner = long_axes[last + 1 :]
    outer = [axis for axis in order if axis not in axes and axis not in inner]
    length = product(x.shape[axis] for axis in axes)
    if not inner and isinstance(length, int) and length <= _SHORT_ROW:
        outer, inner = [], outer
    order = (*outer, *(axis for axis in order if axis in axes), *inner)
    output = builder.new(
        tuple(1 if a in axes else size for a, size in enumerate(x.shape)), order=order
    )
    builder.emit(
        "reduce",
        input=dense(builder, x, order),
        output=output,
        outer=product(x.shape[axis] for axis in outer),
        length=length,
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
    x, peak = builder.view(node.reads[0]), None
    if node.is_a("ReduceLogSumExp"):
        peak = reduced(builder, x, axes, "MAX")
        peak = computed(builder, peak.shape, apply(_FINITE, peak))
        x = computed(builder, x.shape, apply(Unary("EXP"), apply("SUB", x, peak)))

    def as_output(view: View) -> View:
        return replace(view, shape=shape) if len(shape) == rank else reshaped(builder, view, shape)

    result = as_output(reduced(builder, x, axes, _KINDS[node.op_type]))
    if node.op_type not in _LAST_FUNCTIONS:
        builder.set(node.output, result)
        return
    term = apply(Unary(_LAST_FUNCTIONS[node.op_type]), result)
    term = apply("ADD", term, as_output(peak)) if peak else term
    builder.set(node.output, Chain((node,), shape, FLOAT, term))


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
