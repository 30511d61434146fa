"""Gathers and scatters."""

from dataclasses import replace

from epkit_api.dims import Dim, Shape, at_least, product
from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.copies import dense, reshaped
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.primitives import Lookup
from epkit_api.toolkit.views import View


def gathered(builder: Emitter, table: View, axis: int, indices: View) -> View:
    """As Gather."""
    output = builder.new(
        (*table.shape[:axis], *indices.shape, *table.shape[axis + 1 :]), table.dtype
    )
    outer, inner = product(table.shape[:axis]), product(table.shape[axis + 1 :])
    table = _dense_as(builder, table, (outer, table.shape[axis], inner))
    points = _dense_as(builder, output, (outer, indices.size, inner))
    indices = _dense_as(builder, indices, (1, indices.size, 1, 1))
    builder.gather(Lookup(table, indices.broadcast_to((*points.shape, 1)), points, "rows"))
    return output


@lowers("Gather")
def gather(builder: Emitter, node: Node) -> None:
    table, indices = builder.view(node.reads[0]), node.reads[1]
    axis = node.attributes["axis"] % table.rank
    if indices.contents is not None and len(indices.contents) == 1:
        (index,), size = indices.contents, table.shape[axis]
        index = index + size if at_least(-1, index).proved() else index
        if builder.facts.knows([index]) and builder.assumes(
            at_least(index, 0), at_least(size, index + 1)
        ):
            row = table.sliced(axis, index, 1)
            return builder.set(node.output, reshaped(builder, row, builder.shape(node.output)))
    result = gathered(builder, table, axis, builder.view(indices))
    return builder.set(node.output, reshaped(builder, result, builder.shape(node.output)))


@lowers("GatherElements", "GatherND")
def gather_points(builder: Emitter, node: Node) -> None:
    table, indices = map(builder.view, node.reads)
    output = builder.new(builder.shape(node.output), table.dtype)
    table = dense(builder, _reached(builder, node, table, indices))
    builder.gather(_lookup(builder, node, table, indices, output))
    builder.set(node.output, output)


@lowers("Scatter", "ScatterElements", "ScatterND")
def scatter_points(builder: Emitter, node: Node) -> None:
    data, indices, updates = map(builder.view, node.reads)
    output = builder.new(builder.shape(node.output), data.dtype)
    builder.copy(data, output)
    part = _reached(builder, node, output, indices)
    table = dense(builder, part)
    lookup = _lookup(builder, node, table, indices, updates)
    builder.scatter(lookup, node.attributes.get("reduction", "none"))
    if table is not part:
        builder.copy(table, part)
    builder.set(node.output, output)


def _reached(builder: Emitter, node: Node, table: View, indices: View) -> View:
    """Indices for single elements may cover only a corner of the other axes."""
    if node.op_type.endswith("ND"):
        return table
    for axis, (size, used) in enumerate(zip(table.shape, indices.shape, strict=True)):
        is_indexed = axis == node.attributes["axis"] % table.rank
        if not is_indexed and not builder.assumes(at_least(used, size)):
            table = table.sliced(axis, 0, used)
    return table


def _lookup(builder: Emitter, node: Node, table: View, indices: View, points: View) -> Lookup:
    by_tuples = node.op_type.endswith("ND")
    count: Dim
    if by_tuples:
        first, axes = node.attributes.get("batch_dims", 0), indices.shape[-1]
        if not isinstance(axes, int) or not axes:
            raise Decline("its tuples of indices must have a fixed length, and not be empty")
        count = product(indices.shape[first:-1])
    else:
        first, axes = node.attributes["axis"] % table.rank, 1
        count = indices.shape[first]
    outer, inner = product(table.shape[:first]), product(table.shape[first + axes :])
    indices = _dense_as(builder, indices, (outer, count, 1 if by_tuples else inner, axes))
    return Lookup(
        _dense_as(builder, table, (outer, *table.shape[first : first + axes], inner)),
        indices.broadcast_to((outer, count, inner, axes)),
        _dense_as(builder, points, (outer, count, inner)),
        "tuples" if by_tuples else "elements",
    )


def _dense_as(builder: Emitter, view: View, shape: Shape) -> View:
    view = dense(builder, view)
    return replace(View.dense(view.buffer, view.dtype, shape), offset=view.offset)
