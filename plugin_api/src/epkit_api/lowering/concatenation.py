"""Where a result goes: if a Concat will want it, straight into its part of that."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from epkit_api.dims import Dim, Shape, product
from epkit_api.graph import Node, Value
from epkit_api.lowering.builder import Builder
from epkit_api.toolkit.staging import is_sized
from epkit_api.toolkit.views import Order, View, dense_strides


def as_rows(view: View, order: Order) -> View | None:
    """The view as evenly spaced rows of adjacent elements, which run along the innermost axis."""
    *outer, columns = view.transposed(order).shape
    rows = view.transposed(order).reshaped((product(outer), columns))
    return rows if rows and rows.is_adjacent(1) else None


def from_rows(rows: View, stride: Dim, shape: Shape, order: Order) -> View:
    """The rows that start where `rows` does and lie `stride` apart, in another shape."""
    widened = tuple(stride if axis == order[-1] else size for axis, size in enumerate(shape))
    return replace(rows, shape=shape, strides=dense_strides(widened, order))


def placed(builder: Builder, value: Value, order: Order) -> tuple[View, Dim]:
    """Room for a value, and the stride of its rows, which may have gaps between them."""
    shape = builder.shape(value)
    # The longest comes first, since the others may then be mere views of it, as in a DenseNet.
    for node, position in sorted(
        _concats_of(builder, value, order), key=lambda c: -len(c[0].inputs)
    ):
        whole, stride, its_order = builder.noted(node) or builder.note(
            node, (*placed(builder, node.output, order), order)
        )
        if its_order == order:
            widths = [builder.shape(part)[order[-1]] for part in node.reads[:position]]
            corner = replace(whole, offset=sum(widths, whole.offset))
            return from_rows(corner, stride, shape, order), stride
    return builder.new(shape, builder.dtype(value), order), shape[order[-1]]


def room_of(builder: Builder, concat: Node) -> View | None:
    """The result of a Concat, if some of its parts were written into it."""
    room: tuple[View, Dim, Order] | None = builder.noted(concat)
    return room[0] if room else None


def side_by_side(parts: Sequence[View], axis: int, shape: Shape) -> View | None:
    """All the parts as one view, if each already starts where the one before it ends."""
    whole = replace(parts[0], shape=shape)
    start: Dim = 0
    for part in parts:
        if part != whole.sliced(axis, start, part.shape[axis]):
            return None
        start += part.shape[axis]
    return whole


def _concats_of(builder: Builder, value: Value, order: Order) -> Iterator[tuple[Node, int]]:
    """Those that take the columns, whole or as all the pieces of a Split, and from where on."""
    consumers = builder.graph.consumers(value)
    splits = [
        node.writes
        for node in consumers
        if node.is_a("Split") and None not in node.outputs and _is_across(builder, node, order)
    ]
    for pieces in ([value], *splits):
        for node in builder.graph.consumers(pieces[0]):
            if node.is_a("Concat") and _is_across(builder, node, order):
                position = node.reads.index(pieces[0])
                if node.reads[position : position + len(pieces)] == pieces:
                    yield node, position


def _is_across(builder: Builder, node: Node, order: Order) -> bool:
    is_planned = all(is_sized(value, builder.facts) for value in (*node.reads, *node.writes))
    return is_planned and node.attributes["axis"] % len(order) == order[-1]
