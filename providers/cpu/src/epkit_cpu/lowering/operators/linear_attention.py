"""LinearAttention, ONNX's and Microsoft's."""

import math

from epkit_api import Node
from epkit_api.dims import static
from epkit_api.lowering import Decline, computed, dense
from epkit_api.ops import MICROSOFT
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers


@lowers("LinearAttention")
@lowers("LinearAttention", domain=MICROSOFT)
def linear_attention(builder: CpuEmitter, node: Node) -> None:
    builder.float_type(*node.reads)
    query, key, value, past, decay, rates = (
        given and dense(builder, builder.view(given)) for given in map(node.input, range(6))
    )
    assert query and key and value
    widths = static([x.shape[2] for x in (query, key, value)])
    if widths is None or node.has_output(2) or not node.has_output(0):
        raise Decline("its heads must have fixed sizes, and it gives only the last state")
    attributes, (items, tokens) = node.attributes, query.shape[:2]
    heads = attributes.get("v_num_heads") or attributes["kv_num_heads"]
    key_size, value_size = widths[0] // attributes["q_num_heads"], widths[2] // heads
    output = builder.new(builder.shape(node.writes[0]))
    present = builder.new((items, heads, key_size, value_size))
    builder.emit(
        "linear_attention",
        6 * tokens * present.size,
        query=query,
        key=key,
        value=value,
        gates=decay and computed(builder, decay.shape, builder.apply("Exp", decay)),
        rates=rates,
        past=past,
        present=present,
        output=output,
        scratch=builder.scratch(4 * builder.library.lanes * key_size),
        items=items,
        tokens=tokens,
        heads=heads,
        query_heads=attributes["q_num_heads"],
        key_heads=widths[1] // key_size,
        key_size=key_size,
        value_size=value_size,
        gate_width=decay and decay.shape[2],
        rate_width=rates and rates.shape[2],
        scale=attributes["scale"] or 1 / math.sqrt(key_size),
    )
    if given := node.input(3):
        builder.may_lie_on(present, given)
    builder.set_all(node, output, present)
