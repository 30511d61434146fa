"""TensorScatter: new tokens go into a cache of fixed capacity."""

from epkit_api.dims import Dim, product
from epkit_api.graph import Node
from epkit_api.lowering.chains import computed
from epkit_api.lowering.copies import carried, dense, reshaped
from epkit_api.lowering.elements import INT64
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.integers import counted, integer
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.primitives import Lookup
from epkit_api.lowering.terms import Term
from epkit_api.toolkit.views import View


@lowers("TensorScatter")
def tensor_scatter(builder: Emitter, node: Node) -> None:
    update, starts = builder.view(node.reads[1]), builder.optional_view(node.input(2))
    present, axis = carried(builder, node.reads[0]), node.attributes["axis"] % update.rank
    capacity, length = present.shape[axis], update.shape[axis]
    if starts is None:
        builder.copy(update, present.sliced(axis, 0, length))
        return builder.set(node.output, present)
    batches, between = update.shape[0], product(update.shape[1:axis])
    outer, inner = batches * between, product(update.shape[axis + 1 :])
    find = _circular_rows if node.attributes["mode"] == "circular" else _linear_rows
    term = find(builder, reshaped(builder, starts, (batches, 1, 1)), length, capacity)
    rows = computed(builder, (batches, 1, length), term, INT64)
    rows = dense(builder, rows.broadcast_to((batches, between, length)))
    lookup = Lookup(
        reshaped(builder, present, (outer, capacity, inner)),
        reshaped(builder, rows, (outer, length, 1, 1)).broadcast_to((outer, length, inner, 1)),
        reshaped(builder, dense(builder, update), (outer, length, inner)),
        "tuples",
    )
    builder.scatter(lookup, "none")
    return builder.set(node.output, present)


def _circular_rows(builder: Emitter, starts: View, length: Dim, capacity: Dim) -> Term:
    f, size = builder.apply, integer(builder, capacity)
    first = computed(builder, starts.shape, f("Mod", starts, size), INT64)
    return f("Mod", f("Add", first, counted(builder, length)), size)


def _linear_rows(builder: Emitter, starts: View, length: Dim, capacity: Dim) -> Term:
    """If an item's tokens do not all fit, each is out of range, and none overwrites the cache."""
    f = builder.apply
    is_negative = f("Less", starts, integer(builder, 0))
    is_late = f("Less", integer(builder, capacity - length), starts)
    rows = f("Add", starts, counted(builder, length))
    return f("Where", f("Or", is_negative, is_late), integer(builder, capacity), rows)
