"""RotaryEmbedding, ONNX's and Microsoft's."""

from epkit_api import Node, Value
from epkit_api.ops.contrib import MICROSOFT
from epkit_cuda.lowering.attending import BY_TOKEN, heads_argument, merge_heads, split_heads
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.copies import dense_value, reshaped
from epkit_cuda.lowering.grids import thread_for_each
from epkit_cuda.lowering.registry import Decline, lowers
from epkit_cuda.lowering.source import Argument, instance


def rotation(builder: Builder, node: Node, cos: Value, sin: Value, is_interleaved: int) -> Argument:
    """A kernel's Rotation."""
    fault = builder.fault(node, "a position is outside cos_cache")
    tables = dense_value(builder, cos), dense_value(builder, sin)
    return [*tables, *builder.shape(cos), bool(is_interleaved), fault]


@lowers("RotaryEmbedding")
@lowers("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(builder: Builder, node: Node) -> None:
    if len(node.reads) < 4:
        raise Decline("its RotaryEmbedding needs position_ids")
    data, cos, sin, given = (node.reads[i] for i in ((0, 2, 3, 1) if node.domain else range(4)))
    dtype, x, ids = builder.float_type(data, cos, sin), builder.view(data), builder.view(given)
    if is_packed := x.rank == 3:
        count = node.attributes.get("num_heads") or x.shape[2] // (2 * builder.shape(cos)[1])
        if not isinstance(count, int) or not count:
            raise Decline("its RotaryEmbedding needs a fixed number of heads")
        x = split_heads(builder, x, count)
    batches, heads, length, size = x.shape
    is_first_only = ids.rank < 2
    ids = (reshaped(builder, ids, ()) if is_first_only else ids).broadcast_to((batches, length))
    output = builder.new(x.shape, dtype, BY_TOKEN if is_packed else None)
    fields: Argument = [
        heads_argument(x),
        heads_argument(output),
        [ids, ids.strides[0], 0, ids.strides[1], 0],
        rotation(builder, node, cos, sin, node.attributes["interleaved"]),
        *(x.size, heads, length, size, int(is_first_only)),
    ]
    builder.launch("cache", instance("rotate", dtype), thread_for_each(x.size), fields)
    builder.set(node.output, merge_heads(builder, output) if is_packed else output)
