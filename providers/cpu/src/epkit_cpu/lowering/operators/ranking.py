"""TopK."""

from epkit_api import Node
from epkit_api.dims import at_least, minimum, product
from epkit_api.lowering import FLOAT, INT64, Decline, dense
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers
from epkit_cpu.lowering.primitives.reductions import code_of

_LONGEST_SELECTION = 2**32 - 1  # as in the kernel's header


@lowers("TopK")
def top_k(builder: CpuEmitter, node: Node) -> None:
    dtype = builder.dtype(node.reads[0])
    shape, kept = builder.shape(node.reads[0]), builder.shape(node.writes[0])
    axis = node.attributes["axis"] % len(shape)
    if not builder.facts.assume(at_least(_LONGEST_SELECTION, shape[axis])):
        raise Decline("its axis is too long")
    order = (*(other for other in range(len(shape)) if other != axis), axis)
    values, positions = (builder.new(kept, own, order) for own in (dtype, INT64))
    builder.emit(
        "top_k" if dtype == FLOAT else "top_k_by_heap",
        input=dense(builder, builder.view(node.reads[0]), order),
        values=values,
        positions=positions,
        scratch=builder.scratch(4 * (minimum(shape[axis], 4 * kept[axis] + 64) + 32)),
        type=code_of(builder, dtype),
        rows=product(shape[other] for other in order[:-1]),
        width=shape[axis],
        k=kept[axis],
        takes_largest=int(bool(node.attributes["largest"])),
    )
    builder.set_all(node, values, positions)
