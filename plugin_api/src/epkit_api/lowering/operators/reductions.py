"""Reductions, and the operators that walk an axis as they do."""

from collections.abc import Sequence
from dataclasses import replace

from epkit_api.dims import Shape
from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import chained, computed
from epkit_api.lowering.copies import reshaped
from epkit_api.lowering.elements import DOUBLE, FLOAT
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.lines import lines_along, reduced
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.primitives import Reduction
from epkit_api.ops.semantics.number_formats import finite_range
from epkit_api.ops.semantics.reduction_axes import reduced_axes
from epkit_api.toolkit.views import View

_KINDS: dict[str, Reduction] = {
    "GlobalAveragePool": "mean",
    "GlobalMaxPool": "max",
    "ReduceL1": "sum_of_magnitudes",
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceProd": "product",
    "ReduceSum": "sum",
    "ReduceSumSquare": "sum_of_squares",
}
_SEARCHES: dict[str, tuple[Reduction, Reduction]] = {
    "ArgMax": ("first_max", "last_max"),
    "ArgMin": ("first_min", "last_min"),
}


@lowers(*_KINDS)
def reduce(builder: Emitter, node: Node) -> None:
    x, kind = builder.view(node.reads[0]), _KINDS[node.op_type]
    if kind == "mean":
        builder.real_type(node.output)
    result = reduced(builder, x, _axes(builder, node), kind)
    builder.set(node.output, _in_shape(builder, result, builder.shape(node.output)))


@lowers("ReduceL2", "ReduceLogSum", "ReduceLogSumExp")
def function_of_a_sum(builder: Emitter, node: Node) -> None:
    f, dtype, shape = builder.apply, builder.real_type(node.output), builder.shape(node.output)
    x, axes, peak = builder.view(node.reads[0]), _axes(builder, node), None
    wide = DOUBLE if dtype == DOUBLE else FLOAT
    if node.is_a("ReduceLogSumExp"):
        peak = reduced(builder, x, axes, "max")
        peak = computed(builder, peak.shape, f("Clip", peak, *map(float, finite_range(wide))))
        x = computed(builder, x.shape, f("Exp", f("Sub", x, peak)))
    is_length = node.is_a("ReduceL2")
    total = reduced(builder, x, axes, "sum_of_squares" if is_length else "sum", wide)
    term = f("Sqrt" if is_length else "Log", _in_shape(builder, total, shape))
    term = f("Add", term, _in_shape(builder, peak, shape)) if peak else term
    builder.set(node.output, chained(builder, shape, term, dtype))


@lowers(*_SEARCHES)
def find_extreme(builder: Emitter, node: Node) -> None:
    """The shape rule lets the axis be empty only if the result is."""
    x = builder.view(node.reads[0])
    axis = node.attributes["axis"] % x.rank
    kind = _SEARCHES[node.op_type][bool(node.attributes.get("select_last_index"))]
    positions = reduced(builder, x, [axis], kind)
    builder.set(node.output, reshaped(builder, positions, builder.shape(node.output)))


@lowers("CumSum")
def running_sum(builder: Emitter, node: Node) -> None:
    x, site = builder.view(node.reads[0]), builder.site(node)
    if node.reads[1].constant is None:
        raise Decline("the axis of its CumSum must be a constant")
    (axis,) = site.axes(site.ints(1), x.rank)
    exclusive, reverse = (bool(node.attributes[name]) for name in ("exclusive", "reverse"))
    lines = lines_along(builder, x, [axis])
    builder.scan(lines, exclusive=exclusive, reverse=reverse)
    builder.set(node.output, lines.output)


def _axes(builder: Emitter, node: Node) -> Sequence[int]:
    site, rank = builder.site(node), len(builder.shape(node.reads[0]))
    if node.op_type.startswith("Global"):
        return range(2, rank)
    return reduced_axes(node, site.ints(1) if site.has(1) else (), rank)


def _in_shape(builder: Emitter, view: View, shape: Shape) -> View:
    return replace(view, shape=shape) if len(shape) == view.rank else reshaped(builder, view, shape)
