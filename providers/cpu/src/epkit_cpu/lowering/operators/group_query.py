"""GroupQueryAttention: one step extends the cache and rotates, and the next attends."""

import numpy as np

from epkit_api import Node
from epkit_api.dims import at_least, equal, maximum
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.ops.rules import microsoft_group_query as inputs
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.attending import (
    UNLIMITED,
    Scoring,
    attend,
    matrices,
    merge_heads,
    scale_for,
    split_heads,
)
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.copies import dense, with_adjacent
from epkit_cpu.lowering.operators.rotary import rotation
from epkit_cpu.lowering.operators.rows import normalize
from epkit_cpu.lowering.registry import Decline, lowers

_INTEGERS = (inputs.SEQLENS_K, inputs.TOTAL_LENGTH, inputs.POSITION_IDS)


@lowers("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(builder: Builder, node: Node) -> None:
    attributes = node.attributes
    _require_plain_cache(builder, node)
    (total,) = builder.site(node).dims(inputs.TOTAL_LENGTH)
    query, key, value = _by_head(builder, node)
    batches, kv_heads, tokens, size = key.shape
    scale = scale_for(attributes["scale"] or None, size)
    if not builder.facts.assume(at_least(total, tokens)):
        raise Decline

    def given(index: int) -> View | None:
        source = node.input(index)
        return None if source is None else dense(builder, builder.view(source))

    past = [given(inputs.PAST_KEY), given(inputs.PAST_VALUE)]
    past_rows = past[0].shape[2] if past[0] else 0
    rows = total if builder.facts.assume(at_least(total, past_rows)) else maximum(total, past_rows)
    present = [builder.new((batches, kv_heads, rows, size)) for _ in past]
    rotated = builder.new(query.shape) if attributes["do_rotary"] else None
    ends, group = (
        builder.new((batches,), np.dtype(np.int64)),
        attributes["num_heads"] // attributes["kv_num_heads"],
    )
    builder.emit(
        "extend_cache",
        query=matrices(query),
        rotated=matrices(rotated),
        fresh=[matrices(key), matrices(value)],
        past=list(map(matrices, past)),
        present=list(map(matrices, present)),
        rotation=rotated
        and rotation(
            builder, node.inputs[inputs.COS : inputs.SIN + 1], attributes["rotary_interleaved"]
        ),
        last_positions=given(inputs.SEQLENS_K),
        positions=rotated and given(inputs.POSITION_IDS),
        ends=ends,
        batches=batches,
        kv_heads=kv_heads,
        group=group,
        tokens=tokens,
        size=size,
        past_rows=past_rows,
        present_rows=rows,
        total=total,
    )
    sinks, window = given(inputs.HEAD_SINK), attributes["local_window_size"]
    if sinks is None and attributes["smooth_softmax"] == 1:
        sinks = View.of(np.zeros(attributes["num_heads"], np.float32))
    scoring = Scoring(
        scale=scale,
        softcap=attributes["softcap"],
        bias=given(inputs.BIAS),
        sinks=sinks,
        ends=ends,
        before=UNLIMITED if window < 0 else min(window, UNLIMITED) - 1,
        after=0 if attributes["causal"] else UNLIMITED,
    )
    key, value = (cache.sliced(2, 0, total) for cache in present)
    result = attend(builder, rotated or query, key, value, scoring, group)
    builder.set_all(node, merge_heads(builder, result), *present)


def _require_plain_cache(builder: Builder, node: Node) -> None:
    """The cache must only grow, and by as many tokens as there are queries."""
    builder.require_floats(*(v for i, v in enumerate(node.inputs) if i not in _INTEGERS))
    query, key = node.reads[0], node.input(inputs.KEY)
    if node.has_output(3) or node.attributes["sliding_window_cache"]:
        raise Decline
    if key and not builder.facts.assume(equal(builder.shape(key)[1], builder.shape(query)[1])):
        raise Decline


def _by_head(builder: Builder, node: Node) -> list[View]:
    """Queries, keys and values, the first two normalized if there are weights for that."""
    attributes = node.attributes
    heads, kv_heads = attributes["num_heads"], attributes["kv_num_heads"]
    given = [with_adjacent(builder, builder.view(v)) for v in node.inputs[:3] if v is not None]
    if len(given) == 3:
        parts = list(map(split_heads, given, (heads, kv_heads, kv_heads)))
    else:
        packed = split_heads(given[0], heads + 2 * kv_heads)
        cuts = (0, heads), (heads, kv_heads), (heads + kv_heads, kv_heads)
        parts = [packed.sliced(1, start, count) for start, count in cuts]
    for index, letter in enumerate("qk"):
        if weight := node.input(inputs.Q_NORM + index):
            epsilon = attributes.get(f"{letter}_norm_epsilon", attributes["qk_norm_epsilon"])
            parts[index] = normalize(
                builder, parts[index], [3], weight, None, epsilon=epsilon, centre=False
            )
    return parts
