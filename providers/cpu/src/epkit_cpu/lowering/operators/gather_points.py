"""GatherElements and GatherND, in which each index picks its own element or row."""

from epkit_api import Node
from epkit_api.dims import Dim, Shape, equal, product
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.chain import element_type
from epkit_cpu.lowering.copies import dense
from epkit_cpu.lowering.registry import Decline, lowers

_LONGEST_TUPLE = 8  # as in the kernel's header


@lowers("GatherElements")
def gather_elements(builder: Builder, node: Node) -> None:
    shape, given = (builder.shape(value) for value in node.reads)
    if not shape or len(shape) != len(given):
        raise Decline
    axis = node.attributes["axis"] % len(shape)
    _assume_same(builder, shape[:axis] + shape[axis + 1 :], given[:axis] + given[axis + 1 :])
    outer, inner = product(shape[:axis]), product(shape[axis + 1 :])
    _gather(builder, node, (outer, given[axis], inner), shape[axis : axis + 1], 1)


@lowers("GatherND")
def gather_nd(builder: Builder, node: Node) -> None:
    shape, (*given, axes) = (builder.shape(value) for value in node.reads)
    batch = node.attributes["batch_dims"]
    if not isinstance(axes, int) or not 0 < axes <= min(_LONGEST_TUPLE, len(shape) - batch):
        raise Decline
    _assume_same(builder, shape[:batch], tuple(given[:batch]))
    points = product(shape[:batch]), product(given[batch:]), 1
    _gather(builder, node, points, shape[batch : batch + axes], product(shape[batch + axes :]))


def _assume_same(builder: Builder, a: Shape, b: Shape) -> None:
    if len(a) != len(b) or not all(map(builder.facts.assume, map(equal, a, b))):
        raise Decline


def _gather(builder: Builder, node: Node, points: Shape, sizes: Shape, row: Dim) -> None:
    """`points` is the kernel's outer, count and inner."""
    output = builder.new(builder.shape(node.output), builder.dtype(node.output))
    table, indices = (dense(builder, builder.view(value)) for value in node.reads)
    builder.emit(
        "gather_points",
        table=table,
        indices=indices,
        output=output,
        index_type=element_type(builder, indices.dtype),
        **dict(zip(("outer", "count", "inner"), points, strict=True)),
        row_bytes=row * output.dtype.itemsize,
        axes=len(sizes),
        sizes=sizes,
    )
    builder.set(node.output, output)
