"""Microsoft's multi-head attention, with and without the projection of its input."""

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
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
    *refused: None,
) -> tuple[Array | None, ...]:
    query, key, value = _by_head(node.attributes["num_heads"], query, key, value, bias)
    if past_key is not None and past_value is not None and any(node.outputs[1:3]):
        key, value = np.concatenate([past_key, key], 2), np.concatenate([past_value, value], 2)
    scoring = _scoring(node, query, key, mask, attention_bias)
    if not node.has_output(3):
        return merge_heads(attend(query, key, value, scoring)), key, value
    result, scores = attend_and_report(query, key, value, scoring, Stage.MASKED)
    return merge_heads(result), key, value, np.maximum(scores, np.finfo(scores.dtype).min)


@implements("Attention", domain=MICROSOFT, widen=True)
def attention(
    node: Node,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    past: Array | None = None,
    attention_bias: Array | None = None,
    *refused: None,
) -> tuple[Array, ...]:
    projected = products.matmul(x, weights)
    if bias is not None:
        projected += bias
    return _self_attention(node, projected, mask, past, attention_bias)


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
    return _self_attention(node, projected, mask, past, None)


def _self_attention(
    node: Node, projected: Array, mask: Array | None, past: Array | None, bias: Array | None
) -> tuple[Array, ...]:
    width = (node.attributes.get("qkv_hidden_sizes") or [projected.shape[2] // 3])[0]
    parts = np.split(projected, [width, 2 * width], 2)
    query, key, value = (split_heads(part, node.attributes["num_heads"]) for part in parts)
    present = []
    if past is not None or node.has_output(1):
        new = np.stack([key, value])
        present = [new if past is None else np.concatenate([past, new], 3)]
        key, value = present[0]
    return merge_heads(attend(query, key, value, _scoring(node, query, key, mask, bias))), *present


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
