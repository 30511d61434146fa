"""MaxPool and AveragePool."""

from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import Chain
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.primitives import Pooling
from epkit_api.ops.semantics.windows import pooling_windows


@lowers("AveragePool", "MaxPool")
def pool(builder: Emitter, node: Node) -> None:
    builder.float_type(*node.reads)
    if node.has_output(1):
        raise Decline("its MaxPool gives no indices")
    kind: Pooling = "max" if node.is_a("MaxPool") else "average"
    if node.attributes.get("count_include_pad"):
        kind = "average_with_padding"
    (x,), result = node.reads, node.output
    windows = pooling_windows(node.attributes, builder.shape(x)[2:], builder.facts)
    if chain := builder.pending(x, Chain):
        return builder.set(result, builder.pool_chain(chain, windows, kind, result))
    return builder.set(result, builder.pool(builder.view(x), windows, kind, result))
