"""Microsoft's multi-head attention, with and without the projection of its input."""

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
from epkit_api.ops.semantics.shared_buffers import past_length_position
from epkit_cpu.reference.common import products
from epkit_cpu.reference.common.attending import (
    Scoring,
    Stage,
    attend,
    attend_and_report,
    merge_heads,
    split_heads,
)
from epkit_cpu.reference.operators.microsoft_integer_products import matmul_integer_to_float
from epkit_cpu.reference.registry import implements


@implements("MultiHeadAttention", domain=MICROSOFT, widen=True)
def multi_head_attention(
    node: Node,
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    bias: Array | None = None,
    mask: Array | None = None,
    attention_bias: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    past_length: Array | None = None,
    *refused: None,
) -> tuple[Array | None, ...]:
    query, key, value = _by_head(node.attributes["num_heads"], query, key, value, bias)
    present = [key, value]
    if (
        past_key is not None
        and past_value is not None
        and (any(node.outputs[1:3]) or node.input(8))
    ):
        present[0], key = _extended(node, past_key, key, past_length)
        present[1], value = _extended(node, past_value, value, past_length)
    scoring = _scoring(node, query, key, mask, attention_bias)
    if not node.has_output(3):
        return merge_heads(attend(query, key, value, scoring)), *present
    result, scores = attend_and_report(query, key, value, scoring, Stage.MASKED)
    return merge_heads(result), *present, np.maximum(scores, np.finfo(scores.dtype).min)


@implements("Attention", domain=MICROSOFT, widen=True)
def attention(
    node: Node,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    past: Array | None = None,
    attention_bias: Array | None = None,
    past_length: Array | None = None,
) -> tuple[Array, ...]:
    projected = products.matmul(x, weights)
    if bias is not None:
        projected += bias
    return _self_attention(node, projected, mask, past, attention_bias, past_length)


@implements("QAttention", domain=MICROSOFT)
def quantized_attention(
    node: Node,
    x: Array,
    weights: Array,
    bias: Array,
    x_scale: Array,
    weight_scale: Array,
    mask: Array | None = None,
    x_zero: Array | None = None,
    weight_zero: Array | None = None,
    past: Array | None = None,
) -> tuple[Array, ...]:
    weight_zero = None if weight_zero is None else weight_zero.ravel()
    projected = matmul_integer_to_float(
        node, x, weights, x_scale.ravel(), weight_scale.ravel(), x_zero, weight_zero, bias
    )
    return _self_attention(node, projected, mask, past, None, None)


def _self_attention(
    node: Node,
    projected: Array,
    mask: Array | None,
    past: Array | None,
    bias: Array | None,
    past_length: Array | None,
) -> tuple[Array, ...]:
    width = (node.attributes.get("qkv_hidden_sizes") or [projected.shape[2] // 3])[0]
    parts = np.split(projected, [width, 2 * width], 2)
    query, key, value = (split_heads(part, node.attributes["num_heads"]) for part in parts)
    present = []
    if past is not None or node.has_output(1):
        new = np.stack([key, value])
        whole, filled = (new, new) if past is None else _extended(node, past, new, past_length)
        present, (key, value) = [whole], filled
    return merge_heads(attend(query, key, value, _scoring(node, query, key, mask, bias))), *present


def _extended(node: Node, past: Array, new: Array, length: Array | None) -> tuple[Array, Array]:
    """The present cache, and the part of it that is filled."""
    if length is None or past_length_position(node) is None:
        present = np.concatenate([past, new], -2)
        return present, present
    used, capacity, count = int(length.item()), past.shape[-2], new.shape[-2]
    if not 0 <= used <= capacity - count:
        room = f"the cache has {capacity} rows and there are {count} new keys"
        raise ValueError(f"past_sequence_length is {used}, but {room}")
    present = past.copy()
    present[..., used : used + count, :] = new
    return present, present[..., : used + count, :]


def _by_head(
    heads: int, query: Array, key: Array | None, value: Array | None, bias: Array | None
) -> list[Array]:
    """Keys and values of rank 4 come from a cache, and already have their bias."""
    if key is None:
        parts = list(query.transpose(3, 0, 2, 1, 4))
    elif value is None:
        parts = [split_heads(query, heads), *key.transpose(3, 0, 2, 1, 4)]
    else:
        parts = [x if x.ndim == 4 else split_heads(x, heads) for x in (query, key, value)]
    if bias is not None:
        width = heads * parts[0].shape[3]
        shifts = np.split(bias, [width, 2 * width])
        for index in range(1 if key is not None and key.ndim == 4 else 3):
            parts[index] = parts[index] + shifts[index].reshape(heads, 1, parts[index].shape[3])
    return parts


def _scoring(
    node: Node, query: Array, key: Array, mask: Array | None, bias: Array | None
) -> Scoring:
    (batch, _, length, _), total = query.shape, key.shape[2]
    masks = [] if bias is None else [bias]
    if mask is not None:
        # As in the original BERT, padding gets a large penalty, so no row is left empty.
        penalty = np.float32(node.attributes["mask_filter_value"])
        masks.append(np.where(_unpadded(mask, batch, length, total), np.float32(0), penalty))
    stop = np.arange(total - length, total) + 1 if node.attributes["unidirectional"] else None
    return Scoring(scale=node.attributes["scale"] or None, masks=masks, stop=stop)


def _unpadded(mask: Array, batch: int, length: int, total: int) -> Array:
    """Which keys are not padding, in a form that broadcasts to the scores."""
    if mask.ndim == 1:
        starts = mask[batch:, None] if len(mask) == 2 * batch else 0
        keys = np.arange(total)
        mask = (starts <= keys) & (keys < mask[:batch, None])
    elif mask.ndim == 4:
        mask = mask[:, 0, total - length : total, :total]
    return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0
