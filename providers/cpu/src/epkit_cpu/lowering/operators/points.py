"""The gathers and scatters in which each index picks its own element or row."""

from typing import Any

from epkit_api import Node
from epkit_api.dims import Dim, Shape, equal, product
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.chain import element_type
from epkit_cpu.lowering.copies import copy, dense
from epkit_cpu.lowering.registry import Decline, lowers

_LONGEST_TUPLE = 8  # as in the kernel's header


@lowers("GatherElements", "GatherND")
def gather(builder: Builder, node: Node) -> None:
    output = builder.new(builder.shape(node.output), builder.dtype(node.output))
    arguments = _arguments(builder, node, output)
    table = dense(builder, builder.view(node.reads[0]))
    builder.emit("gather_points", table=table, points=output, **arguments)
    builder.set(node.output, output)


@lowers("Scatter", "ScatterElements", "ScatterND")
def scatter(builder: Builder, node: Node) -> None:
    output = builder.new(builder.shape(node.output), builder.dtype(node.output))
    reduction = node.attributes.get("reduction", "none")
    adds = reduction == "add" and output.dtype == FLOAT
    if reduction != "none" and not adds:
        raise Decline
    builder.shape(node.reads[2])
    arguments = _arguments(builder, node, output)
    copy(builder, builder.view(node.reads[0]), output)
    updates = dense(builder, builder.view(node.reads[2]))
    kernel = "add_to_points" if adds else "scatter_points"
    builder.emit(kernel, table=output, points=updates, **arguments)
    builder.set(node.output, output)


def _arguments(builder: Builder, node: Node, output: View) -> dict[str, Any]:
    """All of PointsArgs but the table and the points."""
    layout = _by_tuples if node.op_type.endswith("ND") else _by_elements
    points, sizes, row = layout(builder, node)
    indices = dense(builder, builder.view(node.reads[1]))
    return {
        "indices": indices,
        "index_type": element_type(builder, indices.dtype),
        **dict(zip(("outer", "count", "inner"), points, strict=True)),
        "row_bytes": row * output.dtype.itemsize,
        "axes": len(sizes),
        "sizes": sizes,
    }


def _by_elements(builder: Builder, node: Node) -> tuple[Shape, Shape, Dim]:
    """The kernel's outer, count and inner; the indexed sizes; and the elements in a row."""
    shape, given = (builder.shape(value) for value in node.reads[:2])
    if not shape or len(shape) != len(given):
        raise Decline
    axis = node.attributes["axis"] % len(shape)
    _assume_same(builder, shape[:axis] + shape[axis + 1 :], given[:axis] + given[axis + 1 :])
    outer, inner = product(shape[:axis]), product(shape[axis + 1 :])
    return (outer, given[axis], inner), shape[axis : axis + 1], 1


def _by_tuples(builder: Builder, node: Node) -> tuple[Shape, Shape, Dim]:
    shape, (*given, axes) = (builder.shape(value) for value in node.reads[:2])
    batch = node.attributes.get("batch_dims", 0)
    if not isinstance(axes, int) or not 0 < axes <= min(_LONGEST_TUPLE, len(shape) - batch):
        raise Decline
    _assume_same(builder, shape[:batch], tuple(given[:batch]))
    points = product(shape[:batch]), product(given[batch:]), 1
    return points, shape[batch : batch + axes], product(shape[batch + axes :])


def _assume_same(builder: Builder, a: Shape, b: Shape) -> None:
    if len(a) != len(b) or not all(map(builder.facts.assume, map(equal, a, b))):
        raise Decline
