"""GroupQueryAttention: one step extends the cache and rotates, and the next attends."""

from dataclasses import replace

import numpy as np

from epkit_api.dims import Dim, maximum
from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.copies import dense
from epkit_api.lowering.elements import INT64
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.heads import attention_of, merge_heads, rotation_by, scale_for, split_heads
from epkit_api.lowering.lines import normalized
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.primitives import UNLIMITED, CacheStep, Norm, Scoring, Sliding
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.ops.rules import microsoft_group_query as slots
from epkit_api.toolkit.views import View

_INTEGERS = (slots.SEQLENS_K, slots.TOTAL_LENGTH, slots.POSITION_IDS)


@lowers("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(builder: Emitter, node: Node) -> None:
    attributes = node.attributes
    dtype = builder.float_type(*(v for i, v in enumerate(node.inputs) if i not in _INTEGERS))
    if node.has_output(3):
        raise Decline("its GroupQueryAttention gives no scores")
    step = _cache_step(builder, node)
    caches = step.sliding.caches if step.sliding else step.present
    for present, at in zip(caches, (slots.PAST_KEY, slots.PAST_VALUE), strict=True):
        if past := node.input(at):
            builder.may_lie_on(present, past)
    sinks, window = _given(builder, node, slots.HEAD_SINK), attributes["local_window_size"]
    if sinks is None and attributes["smooth_softmax"] == 1:
        sinks = builder.constant(np.zeros(attributes["num_heads"], dtype))
    scoring = Scoring(
        scale=scale_for(attributes["scale"] or None, step.query.shape[3]),
        softcap=attributes["softcap"],
        bias=_given(builder, node, slots.BIAS),
        sinks=sinks,
        ends=step.ends,
        before=UNLIMITED if window < 0 else min(window, UNLIMITED) - 1,
        after=0 if attributes["causal"] else UNLIMITED,
    )
    key, value = (x if step.sliding else x.sliced(2, 0, step.total) for x in step.present)
    group = attributes["num_heads"] // attributes["kv_num_heads"]
    attention = attention_of(builder, step.rotated or step.query, key, value, scoring, group)
    builder.attend_to_cache(step, attention)
    builder.set_all(node, merge_heads(builder, attention.output), *caches)


def _cache_step(builder: Emitter, node: Node) -> CacheStep:
    total = builder.known(*builder.site(node).dims(slots.TOTAL_LENGTH))
    query, key, value = _by_head(builder, node)
    past_key, past_value = (
        _past(builder, node, at, key) for at in (slots.PAST_KEY, slots.PAST_VALUE)
    )
    capacity = past_key.shape[2] if past_key else 0
    rows, sliding = maximum(total, capacity), None
    if node.attributes["sliding_window_cache"]:
        if node.input(slots.BIAS) or key.shape[2] != query.shape[2]:
            raise Decline("its sliding cache needs a new key for each query, and takes no bias")
        rows = capacity + key.shape[2]
        sliding = Sliding(node.attributes["local_window_size"], _new_caches(builder, key, capacity))
    cos, sin, rotation = node.input(slots.COS), node.input(slots.SIN), None
    if node.attributes["do_rotary"] and cos and sin:
        rotation = rotation_by(builder, cos, sin, node.attributes["rotary_interleaved"])
    last_positions = _given(builder, node, slots.SEQLENS_K)
    assert last_positions is not None
    return CacheStep(
        query=query,
        rotated=rotation and builder.new(query.shape, query.dtype),
        fresh=(key, value),
        past=(past_key, past_value) if past_key and past_value else None,
        present=_new_caches(builder, key, rows),
        rotation=rotation,
        last_positions=last_positions,
        positions=rotation and _given(builder, node, slots.POSITION_IDS),
        ends=builder.new(key.shape[:1], INT64),
        total=total,
        sliding=sliding,
    )


def _new_caches(builder: Emitter, key: View, rows: Dim) -> tuple[View, View]:
    shape = (*key.shape[:2], rows, key.shape[3])
    return builder.new(shape, key.dtype), builder.new(shape, key.dtype)


def _given(builder: Emitter, node: Node, position: int) -> View | None:
    view = builder.optional_view(node.input(position))
    return view and dense(builder, view)


def _past(builder: Emitter, node: Node, position: int, key: View) -> View | None:
    """Models may leave its head size free, but the operator requires it to be the keys'."""
    if (past := _given(builder, node, position)) is None:
        return None
    sized = View.dense(past.buffer, past.dtype, (*past.shape[:3], key.shape[3]))
    return replace(sized, offset=past.offset)


def _by_head(builder: Emitter, node: Node) -> list[View]:
    """Queries, keys and values, the first two normalized if there are weights for that."""
    attributes = node.attributes
    heads, kv_heads = attributes["num_heads"], attributes["kv_num_heads"]
    given = [builder.view(value) for value in node.inputs[:3] if value is not None]
    if len(given) == 3:
        parts = list(map(split_heads, given, (heads, kv_heads, kv_heads)))
    else:
        packed = split_heads(given[0], heads + 2 * kv_heads)
        cuts = (0, heads), (heads, kv_heads), (heads + kv_heads, kv_heads)
        parts = [packed.sliced(1, start, count) for start, count in cuts]
    for index, letter in enumerate("qk"):
        if weight := builder.optional_view(node.input(slots.Q_NORM + index)):
            epsilon = attributes.get(f"{letter}_norm_epsilon", attributes["qk_norm_epsilon"])
            parts[index] = normalized(builder, parts[index], [3], Norm(epsilon, False, weight))
    return parts
