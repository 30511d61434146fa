"""GroupQueryAttention: one kernel rotates and extends the cache, and another attends."""

from epkit_api import Node, Value
from epkit_api.dims import maximum
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.ops.rules import microsoft_group_query as slots
from epkit_api.toolkit.views import View
from epkit_cuda.lowering.attending import (
    Scoring,
    attend,
    head_size,
    heads_argument,
    merge_heads,
    split_heads,
)
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.copies import dense_value
from epkit_cuda.lowering.grids import thread_for_each
from epkit_cuda.lowering.operators.rotary import rotation
from epkit_cuda.lowering.registry import Decline, lowers
from epkit_cuda.lowering.source import instance


def total_length_of(node: Node) -> Value | None:
    """The input whose element sizes the cache, if the node is such an attention."""
    is_one = (node.domain, node.op_type) == (MICROSOFT, "GroupQueryAttention")
    return node.input(slots.TOTAL_LENGTH) if is_one else None


@lowers("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(builder: Builder, node: Node) -> None:
    attributes = node.attributes
    if (
        any(node.inputs[slots.HEAD_SINK :])
        or node.has_output(3)
        or attributes["sliding_window_cache"]
        or attributes["smooth_softmax"] == 1
    ):
        raise Decline(
            "its GroupQueryAttention has no sinks, norms, query_seqlens, sliding cache or scores"
        )
    cos, sin, bias = map(node.input, (slots.COS, slots.SIN, slots.BIAS))
    dtype = builder.float_type(*node.inputs[: slots.SEQLENS_K], cos, sin, bias)
    query, key, value = _by_head(builder, node)
    past_key, past_value = map(builder.optional_view, node.inputs[slots.PAST_KEY : slots.SEQLENS_K])
    (batches, heads, queries, _), size = query.shape, head_size(query.shape[3])
    (total,) = builder.site(node).dims(slots.TOTAL_LENGTH)
    past = past_key.shape[2] if past_key else 0
    cache = node.outputs[1] if node.has_output(1) else None
    capacity = builder.shape(cache)[2] if cache else maximum(total, past)
    keys, values = (builder.new((batches, key.shape[1], capacity, size), dtype) for _ in range(2))
    turned, last_keys = (
        builder.new(query.shape, dtype),
        dense_value(builder, node.input(slots.SEQLENS_K)),
    )
    turning = None
    if attributes["do_rotary"] and cos and sin:
        turning = rotation(builder, node, cos, sin, attributes["rotary_interleaved"])
    fields = {
        "query": heads_argument(query),
        "key": heads_argument(key),
        "value": heads_argument(value),
        "past_key": heads_argument(past_key),
        "past_value": heads_argument(past_value),
        "turned_query": turned,
        "present_key": keys,
        "present_value": values,
        "last_keys": last_keys,
        "position_ids": dense_value(builder, node.input(slots.POSITION_IDS)) if turning else None,
        "rotation": turning,
        "batches": batches,
        "heads": heads,
        "kv_heads": key.shape[1],
        "size": size,
        "queries": queries,
        "new_keys": key.shape[2],
        "past": past,
        "capacity": capacity,
        "total": total,
        "fault": builder.fault(node, "seqlens_k does not fit total_sequence_length or the cache"),
    }
    grid = thread_for_each(maximum(turned.size, keys.size))
    builder.launch("cache", instance("advance_cache", dtype), grid, fields)

    scoring = Scoring(
        scale=attributes["scale"] or None,
        bias=builder.optional_view(bias),
        softcap=attributes["softcap"],
        is_causal=bool(attributes["causal"]),
        last_keys=last_keys,
        window=attributes["local_window_size"],
    )
    used = (x.sliced(2, 0, total) for x in (keys, values))
    group = attributes["num_heads"] // attributes["kv_num_heads"]
    result = merge_heads(builder, attend(builder, turned, next(used), next(used), group, scoring))
    for output, view in zip(node.outputs, (result, keys, values), strict=False):
        builder.set(output, view)


def _by_head(builder: Builder, node: Node) -> list[View]:
    counts = [node.attributes[name] for name in ("num_heads", "kv_num_heads", "kv_num_heads")]
    if node.input(slots.KEY):
        pairs = zip(node.reads, counts, strict=False)
        return [split_heads(builder, builder.view(value), count) for value, count in pairs]
    packed = split_heads(builder, builder.view(node.reads[0]), sum(counts))
    return [packed.sliced(1, sum(counts[:index]), count) for index, count in enumerate(counts)]
