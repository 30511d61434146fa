"""Rotary position embeddings, ONNX's and Microsoft's."""

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
from epkit_api.ops.semantics.rotary_sections import position_of_each_pair
from epkit_cpu.reference.common.attending import merge_heads, split_heads
from epkit_cpu.reference.common.rotation import angles_at, rotate
from epkit_cpu.reference.registry import implements


@implements("RotaryEmbedding")
def rotary_embedding(
    node: Node, x: Array, cos: Array, sin: Array, positions: Array | None = None
) -> Array:
    if positions is not None:
        cos, sin = angles_at(positions, cos, sin)
    interleaved = bool(node.attributes["interleaved"])
    if x.ndim == 4:
        return rotate(x, cos, sin, interleaved=interleaved)
    if not x.size:
        return x
    heads = node.attributes.get("num_heads") or x.shape[2] // (2 * cos.shape[-1])
    return merge_heads(rotate(split_heads(x, heads), cos, sin, interleaved=interleaved))


@implements("RotaryEmbedding", domain=MICROSOFT)
def microsoft_rotary_embedding(
    node: Node, x: Array, positions: Array, cos: Array, sin: Array
) -> Array:
    if positions.ndim < 2:
        positions = positions.reshape(1, 1) + np.arange(x.shape[-2])
    return rotary_embedding(node, x, cos, sin, positions)


@implements("MRotaryEmbedding", domain=MICROSOFT)
def multimodal_rotary_embedding(
    node: Node, x: Array, positions: Array, cos: Array, sin: Array
) -> Array:
    kinds = position_of_each_pair(node)
    cos, sin = (np.choose(kinds, angles) for angles in angles_at(positions, cos, sin))
    return rotary_embedding(node, x, cos, sin)
