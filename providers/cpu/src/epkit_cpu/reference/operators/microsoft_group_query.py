"""GroupQueryAttention: a decoder's self-attention, with its rotation and its cache."""

from dataclasses import dataclass

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
from epkit_cpu.reference.common.attending import (
    Scoring,
    Stage,
    attend,
    attend_and_report,
    merge_heads,
    split_heads,
)
from epkit_cpu.reference.common.rotation import angles_at, rotate
from epkit_cpu.reference.registry import implements


@dataclass(frozen=True)
class _Step:
    """Where each entry of the batch stands, counted in tokens. Each array is (batch, 1)."""

    start: Array
    """The position of the first query."""
    end: Array
    """The length after this step. Queries past it are padding."""
    evicted: Array
    """The position of the past cache's first row."""
    kept: Array
    """How many rows of the past cache are in use."""
    added: Array
    """How many new rows follow them. Padding is stored too, unless query_seqlens marks it."""


@implements("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    node: Node,
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    last_positions: Array,
    total_length: Array,
    cos: Array | None = None,
    sin: Array | None = None,
    position_ids: Array | None = None,
    bias: Array | None = None,
    sinks: Array | None = None,
    key_scale: None = None,
    value_scale: None = None,
    query_norm: Array | None = None,
    key_norm: Array | None = None,
    query_counts: Array | None = None,
) -> tuple[Array | None, ...]:
    attributes = node.attributes
    query, key, value = _by_head(node, query, key, value)
    length, total = query.shape[2], int(total_length.item())
    if bias is not None and bias.shape[3] != total:
        raise ValueError(f"attention_bias covers {bias.shape[3]} keys, but there are {total}")
    past_length = 0 if past_key is None else past_key.shape[2]
    step = _locate(node, last_positions, query_counts, length, key.shape[2], past_length, total)
    positions = step.start + np.arange(length)
    if query_norm is not None and key_norm is not None:
        epsilon = attributes["qk_norm_epsilon"]
        query = _normalized(query, query_norm, attributes.get("q_norm_epsilon", epsilon))
        key = _normalized(key, key_norm, attributes.get("k_norm_epsilon", epsilon))
    if attributes["do_rotary"] and cos is not None and sin is not None:
        is_first_prompt = length == total and query_counts is None
        if position_ids is None:
            position_ids = np.where(is_first_prompt | (positions < step.end), positions, 0)
        elif is_first_prompt:
            position_ids = position_ids[:1, :1] + positions
        angles = angles_at(position_ids, cos, sin)
        interleaved = bool(attributes["rotary_interleaved"])
        query = rotate(query, *angles, interleaved=interleaved)
        key = rotate(key, *angles, interleaved=interleaved) if key.size else key

    capacity = past_length if attributes["sliding_window_cache"] else total
    rows = max(capacity, past_length, int(step.kept.max(initial=0)) + key.shape[2])
    key, value = _appended(past_key, key, step, rows), _appended(past_value, value, step, rows)
    visible = rows if attributes["sliding_window_cache"] else total
    scoring = _scoring(node, step, positions, visible, bias, sinks)
    result, scores = _attend(node, query, key[:, :, :visible], value[:, :, :visible], scoring)
    if attributes["sliding_window_cache"]:
        dropped = _evicted(node, step.end, capacity) - step.evicted
        key, value = _shifted(key, dropped, capacity), _shifted(value, dropped, capacity)
    present = max(capacity, past_length)
    return merge_heads(result), key[:, :, :present], value[:, :, :present], scores


def _by_head(node: Node, query: Array, key: Array | None, value: Array | None) -> list[Array]:
    heads, kv_heads = node.attributes["num_heads"], node.attributes["kv_num_heads"]
    if key is None or value is None:
        return np.split(split_heads(query, heads + 2 * kv_heads), [heads, heads + kv_heads], 1)
    return [split_heads(query, heads), split_heads(key, kv_heads), split_heads(value, kv_heads)]


def _locate(
    node: Node, last: Array, counts: Array | None, length: int, new: int, past: int, total: int
) -> _Step:
    """The step for `length` queries, `new` keys and a cache of `past` rows."""
    end = last.astype(np.int64).reshape(-1, 1) + 1
    if total < length:
        raise ValueError(f"total_sequence_length is {total}, but there are {length} queries")
    if ((end < 0) | (end > total)).any():
        raise ValueError(f"seqlens_k is {last.tolist()}, but total_sequence_length is {total}")
    most = np.minimum(end, length)
    valid = most if counts is None else counts.reshape(-1, 1)
    if ((valid < 0) | (valid > most)).any():
        limits = most.ravel().tolist()
        raise ValueError(f"query_seqlens is {valid.ravel().tolist()}, expected 0 to {limits}")
    start = end - valid
    cached = start if new else end
    evicted = _evicted(node, cached, past)
    if (cached - evicted > past).any():
        raise ValueError(f"seqlens_k implies {cached.max()} past tokens, but past_key has {past}")
    added = np.full_like(end, new) if counts is None else valid
    return _Step(start, end, evicted, cached - evicted, added)


def _evicted(node: Node, tokens: Array, capacity: int) -> Array:
    """How many of the first tokens a cache has dropped. A full one drops all its slack at once."""
    if not node.attributes["sliding_window_cache"]:
        return np.zeros_like(tokens)
    slack = capacity - node.attributes["local_window_size"] + 1
    dropped: Array = -(np.minimum(capacity - tokens, 0) // slack) * slack
    return dropped


def _normalized(x: Array, weight: Array, epsilon: float) -> Array:
    wide = x.astype(np.float64 if x.dtype == np.float64 else np.float32, copy=False)
    root = np.sqrt(np.square(wide).mean(-1, keepdims=True) + epsilon)
    result: Array = wide / root * weight.astype(wide.dtype)
    return result.astype(x.dtype, copy=False)


def _appended(past: Array | None, new: Array, step: _Step, rows: int) -> Array:
    """The used rows of the cache, then the new ones, then zeros: spare rows may hold NaN."""
    batch, heads, length, size = new.shape
    cache = np.zeros((batch, heads, rows, size), new.dtype)
    if past is not None:
        longest = int(step.kept.max(initial=0))
        cache[:, :, :longest] = past[:, :, :longest]
        cache.swapaxes(1, 2)[:, :longest][np.arange(longest) >= step.kept] = 0
    entries, tokens = np.nonzero(np.arange(length) < step.added)
    cache[entries, :, step.kept[entries, 0] + tokens] = new[entries, :, tokens]
    return cache


def _shifted(cache: Array, dropped: Array, capacity: int) -> Array:
    """`capacity` rows of each entry, after its first `dropped`."""
    rows = dropped + np.arange(capacity)
    result = np.take_along_axis(cache, np.minimum(rows, cache.shape[2] - 1)[:, None, :, None], 2)
    result.swapaxes(1, 2)[rows >= cache.shape[2]] = 0
    return result


def _scoring(
    node: Node, step: _Step, positions: Array, keys: int, bias: Array | None, sinks: Array | None
) -> Scoring:
    attributes = node.attributes
    stop = (
        np.minimum(positions + 1, step.end) if attributes["causal"] else step.end
    ) - step.evicted
    window = min(attributes["local_window_size"], keys)
    if bias is not None and bias.size and attributes["sliding_window_cache"]:
        columns = np.minimum(step.evicted + np.arange(keys), bias.shape[3] - 1)
        bias = np.take_along_axis(bias, columns[:, None, None], 3)
    if sinks is None and attributes["smooth_softmax"] == 1:
        sinks = np.zeros(1)
    return Scoring(
        scale=attributes["scale"] or None,
        softcap=attributes["softcap"],
        masks=[] if bias is None else [bias],
        first=stop - window if window >= 0 else None,
        stop=stop,
        sinks=sinks,
    )


def _attend(
    node: Node, query: Array, key: Array, value: Array, scoring: Scoring
) -> tuple[Array, Array | None]:
    if not node.has_output(3):
        return attend(query, key, value, scoring), None
    stage = Stage.MASKED if node.attributes["qk_output"] == 1 else Stage.PROBABILITIES
    result, scores = attend_and_report(query, key, value, scoring, stage)
    for bound, hides in ((scoring.first, np.less), (scoring.stop, np.greater_equal)):
        if bound is not None:  # this operator reports zero for the keys that are out of reach
            outside = hides(np.arange(key.shape[2]), bound[:, None, :, None])
            np.copyto(scores, np.zeros((), scores.dtype), where=outside)
    return result, scores
