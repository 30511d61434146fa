"""Gathers and scatters, and the operators that come to them."""

from dataclasses import replace

from epkit_api.dims import Dim, Shape, at_least, product
from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import computed
from epkit_api.lowering.copies import dense, reshaped, scalar
from epkit_api.lowering.elements import INT64
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.integers import counted, integer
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


@lowers("OneHot")
def one_hot(builder: Emitter, node: Node) -> None:
    """An index that is out of range writes the off value."""
    f, shape, indices = builder.apply, builder.shape(node.output), builder.view(node.reads[0])
    axis = node.attributes["axis"] % len(shape)
    if indices.dtype.kind != "i" or not builder.assumes(at_least(shape[axis], 1)):
        raise Decline("its OneHot needs signed integers, and at least one class")
    values = reshaped(builder, builder.view(node.reads[2]), (2,))
    off, on = (reshaped(builder, values.sliced(0, i, 1), ()) for i in range(2))
    outer, inner = product(shape[:axis]), product(shape[axis + 1 :])
    index = f("Cast", _dense_as(builder, indices, (outer, 1, inner)), dtype=INT64)
    held = f("Clip", index, integer(builder, -shape[axis]), integer(builder, shape[axis] - 1))
    places = computed(builder, (outer, 1, inner), held)
    updates = computed(
        builder, places.shape, f("Where", f("Equal", index, places), on, off), on.dtype
    )
    output = builder.new(shape, on.dtype)
    builder.copy(off, output)
    table = _dense_as(builder, output, (outer, shape[axis], inner))
    places = _dense_as(builder, places, (*places.shape, 1))
    builder.scatter(Lookup(table, places, dense(builder, updates), "elements"), "none")
    builder.set(node.output, output)


@lowers("MaxUnpool")
def max_unpool(builder: Emitter, node: Node) -> None:
    x, indices = map(builder.view, node.reads[:2])
    output, shape = builder.new(builder.shape(node.output), x.dtype), (1, x.size, 1)
    builder.copy(scalar(builder, 0, x.dtype), output)
    places = _dense_as(builder, _from_the_front(builder, indices, output.size), (*shape, 1))
    table = _dense_as(builder, output, (1, output.size, 1))
    builder.scatter(Lookup(table, places, _dense_as(builder, x, shape), "elements"), "none")
    builder.set(node.output, output)


@lowers("ReverseSequence")
def reverse_sequence(builder: Emitter, node: Node) -> None:
    f, (x, lengths) = builder.apply, map(builder.view, node.reads)
    time, batch = node.attributes["time_axis"], node.attributes["batch_axis"]
    steps, pitches = x.shape[time], (x.shape[1], 1)
    lengths = _from_the_front(builder, lengths, steps + 1)
    last = gathered(builder, counted(builder, steps + 1, -1), 0, lengths)  # this checks them
    last, times = (
        reshaped(builder, last, (*last.shape, *[1] * time)),
        counted(builder, steps, inner=batch),
    )
    source = f("Where", f("LessOrEqual", times, last), f("Sub", last, times), times)
    items = counted(builder, x.shape[batch], 0, pitches[batch], inner=time)
    rows = f("Add", f("Mul", source, integer(builder, pitches[time])), items)
    table = _dense_as(builder, x, (product(x.shape[:2]), *x.shape[2:]))
    builder.set(node.output, gathered(builder, table, 0, computed(builder, x.shape[:2], rows)))


def _from_the_front(builder: Emitter, indices: View, size: Dim) -> View:
    """Negative ones are moved out of range, so that they fail the run."""
    f, zero = builder.apply, integer(builder, 0)
    moved = f(
        "Where", f("Less", indices, zero), f("Min", indices, integer(builder, -size - 1)), indices
    )
    return computed(builder, indices.shape, moved)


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
        if set(indices.strides[first + 1 :]) == {0}:  # as after an Expand: they choose whole rows
            front = slice(first + 1)
            indices = replace(indices, shape=indices.shape[front], strides=indices.strides[front])
            by_tuples = True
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
