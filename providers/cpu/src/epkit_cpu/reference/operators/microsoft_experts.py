"""Mixtures of experts, with float or with quantized weights."""

import math
from dataclasses import replace

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
from epkit_api.ops.semantics.experts import GIVEN_SHARES, Projection, gating_of, projections_of
from epkit_cpu.reference.common.bit_fields import dequantize_rows, unpack
from epkit_cpu.reference.common.products import blas_product
from epkit_cpu.reference.operators.activations import gelu, logistic
from epkit_cpu.reference.registry import implements


@implements("MoE", "QMoE", domain=MICROSOFT)
def mixture_of_experts(node: Node, x: Array, logits: Array, *rest: Array | None) -> Array:
    inputs = [x, logits, *rest]
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    tokens = x.astype(dtype, copy=False).reshape(math.prod(x.shape[:-1]), x.shape[-1])
    given_shares = inputs[GIVEN_SHARES] if len(inputs) > GIVEN_SHARES else None
    chosen, shares = _routed(node, logits.astype(dtype), given_shares)
    result = np.zeros(tokens.shape, dtype)
    first, second, *third = projections_of(node, inputs)
    for expert in np.unique(chosen).tolist():
        rows, ranks = np.nonzero(chosen == expert)
        own = tokens[rows]
        linear = _projected(own, third[0], expert) if third else None
        hidden = _activated(node, _projected(own, first, expert), linear)
        result[rows] += shares[rows, ranks, None] * _projected(hidden, second, expert)
    return result.reshape(x.shape).astype(x.dtype, copy=False)


def _projected(x: Array, layer: Projection[Array], expert: int) -> Array:
    result = blas_product(x, _matrix(layer, expert).astype(x.dtype, copy=False).T)
    return result if layer.bias is None else result + layer.bias[expert].astype(x.dtype)


def _matrix(layer: Projection[Array], expert: int) -> Array:
    """Only the matrices that a token chose are ever widened."""
    matrix: Array = layer.weights[expert]
    if layer.scales is None:
        return matrix
    scales = layer.scales[expert].astype(np.float32)
    by_block = scales if scales.ndim == 2 else scales[:, None]
    zeros = None
    if layer.zero_points is not None:
        zeros = unpack(layer.zero_points[expert], layer.bits)[..., : scales.shape[-1]]
        zeros = zeros.reshape(by_block.shape)
    return dequantize_rows(matrix, layer.bits, by_block, zeros)


def _routed(node: Node, logits: Array, given: Array | None) -> tuple[Array, Array]:
    """Each token's experts and their shares. Despite its name, router_probs holds logits."""
    chosen = np.argsort(logits, 1, kind="stable")[:, -node.attributes["k"] :]
    if given is None:
        every = np.exp(logits - logits.max(1, keepdims=True))
        every /= every.sum(1, keepdims=True)
    else:
        every = given.astype(logits.dtype)
    shares = np.take_along_axis(every, chosen, 1)
    if node.attributes["normalize_routing_weights"]:
        totals = shares.sum(1, keepdims=True)
        shares /= np.where(totals == 0, 1, totals)
    return chosen, shares


def _activated(node: Node, x: Array, linear: Array | None) -> Array:
    function, fusion, alpha, beta, limit = gating_of(node)
    if fusion:
        x, linear = (x[:, 0::2], x[:, 1::2]) if fusion == 1 else np.split(x, 2, 1)
    x = np.minimum(x, limit)
    if function == "swish":
        x = x * logistic(alpha * x)
    elif function == "relu":
        x = np.maximum(x, 0)
    elif function == "gelu":
        x = gelu(replace(node, attributes={"approximate": "tanh"}), x)
    return x if linear is None else x * (linear.clip(-limit, limit) + beta)
