"""Reductions, and the operators that walk an axis as they do."""

from collections.abc import Sequence
from typing import NamedTuple

from epkit_api import Node
from epkit_api.dims import Dim, at_least, product
from epkit_api.graph import DType
from epkit_api.ops.semantics.reduction_axes import reduced_axes
from epkit_api.toolkit.views import Order, View
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.copies import dense, reshaped
from epkit_cuda.lowering.elements import FLOATS, INT32, INT64
from epkit_cuda.lowering.grids import WARP, block_for_each, thread_for_each
from epkit_cuda.lowering.registry import Decline, lowers
from epkit_cuda.lowering.source import Argument, Code, instance

_EXACT_RULES = {
    "GlobalMaxPool": "Plain<Maximum>",
    "ReduceL1": "NormL1",
    "ReduceMax": "Plain<Maximum>",
    "ReduceMin": "Plain<Minimum>",
    "ReduceProd": "Plain<Product>",
    "ReduceSum": "Plain<Sum>",
    "ReduceSumSquare": "SumOfSquares",
}
_RULES = {
    **_EXACT_RULES,
    "GlobalAveragePool": "Mean",
    "ReduceL2": "NormL2",
    "ReduceLogSum": "LogSum",
    "ReduceMean": "Mean",
}


class _Lines(NamedTuple):
    """A tensor as a dense [outer, length, inner]."""

    x: View
    order: Order
    outer: Dim
    length: Dim
    inner: Dim

    def fields(self, output: View) -> Argument:
        return [self.x, output, self.outer, self.length, self.inner]


def _lines(builder: Builder, node: Node, axes: Sequence[int]) -> _Lines:
    """It keeps the input's layout, if the axes lie together in that."""
    x = builder.view(node.reads[0])
    if x.dtype not in (*FLOATS, INT32, INT64):
        raise Decline("it reduces only floats, int32 and int64")
    own = builder.order(x)
    middle = [axis for axis in own if axis in axes]
    outer = own[: own.index(middle[0])] if middle else own
    inner = [axis for axis in own[len(outer) :] if axis not in axes]
    order = (*outer, *middle, *inner)
    sizes = (product(x.shape[axis] for axis in part) for part in (outer, middle, inner))
    return _Lines(dense(builder, x, order), order, *sizes)


def _result(builder: Builder, lines: _Lines, axes: Sequence[int], dtype: DType) -> View:
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(lines.x.shape))
    return builder.new(shape, dtype, lines.order)


@lowers(*_RULES)
def reduce(builder: Builder, node: Node) -> None:
    if node.op_type not in _EXACT_RULES:
        builder.float_type(node.output)
    site, rank = builder.site(node), len(builder.shape(node.reads[0]))
    if node.op_type.startswith("Global"):
        axes = tuple(range(2, rank))
    else:
        axes = reduced_axes(node, site.ints(1) if site.has(1) else (), rank)
    lines = _lines(builder, node, axes)
    output = _result(builder, lines, axes, lines.x.dtype)
    length, inner = map(builder.facts.estimate, (lines.length, lines.inner))
    # Adjacent threads should read adjacent elements, and none should walk far alone.
    if length < WARP or (inner >= WARP and length <= 256):
        function, grid = "reduce_by_thread", thread_for_each(output.size)
    else:
        function, grid = "reduce_by_block", block_for_each(output.size, length)
    rule = Code(_RULES[node.op_type])
    builder.launch("reduce", instance(function, output.dtype, rule), grid, lines.fields(output))
    builder.set(node.output, reshaped(builder, output, builder.shape(node.output)))


@lowers("ArgMax", "ArgMin")
def find_extreme(builder: Builder, node: Node) -> None:
    axes = [node.attributes["axis"] % len(builder.shape(node.reads[0]))]
    lines = _lines(builder, node, axes)
    builder.site(node).require(at_least(lines.length, 1), "its axis is empty")
    output = _result(builder, lines, axes, INT64)
    extreme = Code("Maximum" if node.op_type == "ArgMax" else "Minimum")
    tie = Code("Maximum" if node.attributes.get("select_last_index") else "Minimum")
    function = instance("find_extreme", lines.x.dtype, extreme, tie)
    grid = block_for_each(output.size, builder.facts.estimate(lines.length))
    builder.launch("reduce", function, grid, lines.fields(output))
    builder.set(node.output, reshaped(builder, output, builder.shape(node.output)))


@lowers("CumSum")
def running_sum(builder: Builder, node: Node) -> None:
    site = builder.site(node)
    if node.reads[1].constant is None:
        raise Decline("the axis of its CumSum must be a constant")
    lines = _lines(builder, node, site.axes(site.ints(1), len(site.shape(0))))
    output = builder.new(lines.x.shape, lines.x.dtype, lines.order)
    manner = (bool(node.attributes[name]) for name in ("exclusive", "reverse"))
    function = instance("running_sum", output.dtype, *manner)
    grid = thread_for_each(lines.outer * lines.inner)
    builder.launch("reduce", function, grid, lines.fields(output))
    builder.set(node.output, output)
