"""TopK."""

from epkit_api import Node
from epkit_api.dims import at_least, product
from epkit_api.lowering import FLOAT, INT64, Decline, dense
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers

_LONGEST_SELECTION = 2**32 - 1  # as in the kernel's header


@lowers("TopK")
def top_k(builder: CpuEmitter, node: Node) -> None:
    builder.float_type(node.reads[0])
    shape, kept = builder.shape(node.reads[0]), builder.shape(node.writes[0])
    axis = node.attributes["axis"] % len(shape)
    if not builder.facts.assume(at_least(_LONGEST_SELECTION, shape[axis])):
        raise Decline("its axis is too long")
    order = (*(other for other in range(len(shape)) if other != axis), axis)
    values, positions = (builder.new(kept, dtype, order) for dtype in (FLOAT, INT64))
    builder.emit(
        "top_k",
        input=dense(builder, builder.view(node.reads[0]), order),
        values=values,
        positions=positions,
        rows=product(shape[other] for other in order[:-1]),
        width=shape[axis],
        k=kept[axis],
        takes_largest=int(bool(node.attributes["largest"])),
    )
    builder.set_all(node, values, positions)
