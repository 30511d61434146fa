"""Normalizations that are fused with the sums or the lookups before them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from epkit_api.graph import Array, ElementType, Node
from epkit_api.ops import MICROSOFT
from epkit_api.ops.semantics.statistics import stash_dtype
from epkit_cpu.reference.operators.activations import logistic
from epkit_cpu.reference.operators.normalization import (
    group_normalization,
    layer_normalization,
    rms_normalization,
)
from epkit_cpu.reference.registry import implements


@implements("SimplifiedLayerNormalization")
def simplified_layer_normalization(
    node: Node, x: Array, scale: Array
) -> tuple[Array, Array | None]:
    inverse = _inverse_root_mean_square(node, x) if node.has_output(1) else None
    return rms_normalization(node, x, scale), inverse


@implements("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_normalization(
    node: Node,
    x: Array,
    skip: Array,
    gamma: Array,
    beta: Array | None = None,
    bias: Array | None = None,
) -> tuple[Array, ...]:
    total = _sum(x, skip, bias)
    return *layer_normalization(_standard(node), total, gamma, beta), total.astype(x.dtype)


@implements("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_simplified_layer_normalization(
    node: Node, x: Array, skip: Array, gamma: Array, bias: Array | None = None
) -> tuple[Array | None, ...]:
    total, node = _sum(x, skip, bias), _standard(node)
    mean = np.zeros((*x.shape[:-1], 1), np.float32)
    inverse = _inverse_root_mean_square(node, total) if node.has_output(2) else None
    return rms_normalization(node, total, gamma), mean, inverse, total.astype(x.dtype)


@implements("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_normalization(
    node: Node,
    words: Array,
    segments: Array | None,
    word_table: Array,
    position_table: Array,
    segment_table: Array | None,
    gamma: Array,
    beta: Array,
    mask: Array | None = None,
    positions: Array | None = None,
) -> tuple[Array, Array, Array]:
    tables = (word_table, position_table, segment_table)
    total = _embedded(words, positions, segments, tables, lambda table, rows: rows)
    result = layer_normalization(_standard(node), total, gamma, beta)[0]
    return result, _lengths(mask, len(words)), total.astype(gamma.dtype)


@implements("QEmbedLayerNormalization", domain=MICROSOFT)
def quantized_embed_layer_normalization(
    node: Node,
    words: Array,
    segments: Array | None,
    word_table: Array,
    position_table: Array,
    segment_table: Array | None,
    gamma: Array,
    beta: Array,
    mask: Array | None,
    *scales_then_zero_points: Array,
) -> tuple[Array, Array]:
    def dequantized(index: int, levels: Array) -> Array:
        scale, zero = (x.reshape(()) for x in scales_then_zero_points[index::5])
        return (levels.astype(np.float32) - zero) * scale

    tables = (word_table, position_table, segment_table)
    total = _embedded(words, None, segments, tables, dequantized)
    gamma, beta = dequantized(3, gamma), dequantized(4, beta)
    return layer_normalization(_standard(node), total, gamma, beta)[0], _lengths(mask, len(words))


@implements("GroupNorm", domain=MICROSOFT, widen=True)
def group_norm(node: Node, x: Array, gamma: Array, beta: Array) -> Array:
    axis = -1 if node.attributes["channels_last"] else 1
    standard = _standard(node, num_groups=node.attributes["groups"])
    y = group_normalization(standard, np.moveaxis(x, axis, 1), gamma.astype(x.dtype), beta)
    return np.moveaxis(y * logistic(y) if node.attributes["activation"] else y, 1, axis)


@implements("SkipGroupNorm", domain=MICROSOFT, widen=True)
def skip_group_norm(
    node: Node, x: Array, gamma: Array, beta: Array, skip: Array, bias: Array | None = None
) -> tuple[Array, Array]:
    total = _sum(x, np.expand_dims(skip, tuple(range(1, 1 + x.ndim - skip.ndim))), bias)
    return group_norm(node, total, gamma, beta), total


def _standard(node: Node, **more: int) -> Node:
    """The node with the attributes that ONNX's own normalizations read."""
    attributes = {"axis": -1, "epsilon": node.attributes["epsilon"], **more}
    return replace(node, attributes={**attributes, "stash_type": ElementType.FLOAT})


def _sum(first: Array, *others: Array | None) -> Array:
    total: Array = first.astype(np.float64 if first.dtype == np.float64 else np.float32)
    for other in others:
        if other is not None:
            total += other.astype(total.dtype, copy=False)
    return total


def _inverse_root_mean_square(node: Node, x: Array) -> Array:
    axes = tuple(range(node.attributes["axis"] % x.ndim, x.ndim))
    squares = np.square(x.astype(np.float64))
    power: Array = squares.sum(axes, keepdims=True) / np.prod(x.shape[axes[0] :])
    return np.asarray((power + node.attributes["epsilon"]) ** -0.5, stash_dtype(node))


def _embedded(
    words: Array,
    positions: Array | None,
    segments: Array | None,
    tables: tuple[Array, Array, Array | None],
    decode: Callable[[int, Array], Array],
) -> Array:
    """The sum of the rows. `decode` is given a table's number and the rows taken from it."""
    positions = np.arange(words.shape[1]) if positions is None else positions
    parts = []
    for index, (name, ids) in enumerate(
        [("word", words), ("position", positions), ("segment", segments)]
    ):
        if ids is not None and (table := tables[index]) is not None:
            if (outside := ids[(ids < 0) | (ids >= len(table))]).size:
                raise IndexError(f"{name} {outside[0]} is outside a table of {len(table)} rows")
            parts.append(decode(index, table[ids]))
    return _sum(*parts)


def _lengths(mask: Array | None, batch: int) -> Array:
    return np.zeros(batch, np.int32) if mask is None else (mask == 1).sum(1, np.int32)
