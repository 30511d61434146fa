"""Mixtures of experts, with float or with quantized weights."""

import math
from dataclasses import dataclass, replace

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
from epkit_cpu.reference.common.bit_fields import dequantize_rows, unpack
from epkit_cpu.reference.common.products import blas_product
from epkit_cpu.reference.operators.activations import gelu, logistic
from epkit_cpu.reference.registry import implements


@dataclass(frozen=True)
class _Layer:
    """One projection of all the experts. Only those that a token chose are ever widened."""

    weights: Array
    bias: Array | None
    scales: Array | None = None
    zero_points: Array | None = None
    bits: int = 8

    def apply(self, x: Array, expert: int) -> Array:
        result = blas_product(x, self._matrix(expert).astype(x.dtype, copy=False).T)
        return result if self.bias is None else result + self.bias[expert].astype(x.dtype)

    def _matrix(self, expert: int) -> Array:
        matrix: Array = self.weights[expert]
        if self.scales is None:
            return matrix
        scales = self.scales[expert].astype(np.float32)
        by_block = scales if scales.ndim == 2 else scales[:, None]
        zeros = None
        if self.zero_points is not None:
            zeros = unpack(self.zero_points[expert], self.bits)[..., : scales.shape[-1]]
            zeros = zeros.reshape(by_block.shape)
        return dequantize_rows(matrix, self.bits, by_block, zeros)


@implements("MoE", domain=MICROSOFT)
def mixture_of_experts(node: Node, x: Array, logits: Array, *rest: Array | None) -> Array:
    given = [*rest, None, None, None]
    layers = [_Layer(w, given[i + 1]) for i in (0, 2, 4) if (w := given[i]) is not None]
    return _mixed(node, x, logits, None, layers)


@implements("QMoE", domain=MICROSOFT)
def quantized_mixture_of_experts(node: Node, x: Array, logits: Array, *rest: Array | None) -> Array:
    given, layers = [*rest, *[None] * 8], []
    for layer, zero_points in enumerate(given[9:12]):
        weights, scales, bias = given[3 * layer : 3 * layer + 3]
        default = node.attributes["expert_weight_bits"]
        bits = node.attributes.get(f"fc{layer + 1}_expert_weight_bits", default)
        if weights is not None:
            layers.append(_Layer(weights, bias, scales, zero_points, bits))
    return _mixed(node, x, logits, given[12], layers)


def _mixed(
    node: Node, x: Array, logits: Array, given_shares: Array | None, layers: list[_Layer]
) -> Array:
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    tokens = x.astype(dtype, copy=False).reshape(math.prod(x.shape[:-1]), x.shape[-1])
    chosen, shares = _routed(node, logits.astype(dtype), given_shares)
    result = np.zeros(tokens.shape, dtype)
    first, second, *third = layers
    for expert in np.unique(chosen).tolist():
        rows, ranks = np.nonzero(chosen == expert)
        own = tokens[rows]
        linear = third[0].apply(own, expert) if third else None
        hidden = _activated(node, first.apply(own, expert), linear)
        result[rows] += shares[rows, ranks, None] * second.apply(hidden, expert)
    return result.reshape(x.shape).astype(x.dtype, copy=False)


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
    attributes, kind = node.attributes, node.attributes["activation_type"]
    if kind in ("swiglu", "geglu") and linear is None:
        is_interleaved = attributes["swiglu_fusion"] == 1
        x, linear = (x[:, 0::2], x[:, 1::2]) if is_interleaved else np.split(x, 2, 1)
    if kind == "swiglu" and linear is not None:
        limit = attributes.get("swiglu_limit", math.inf)
        x = np.minimum(x, limit)
        x = x * logistic(attributes["activation_alpha"] * x)
        linear = linear.clip(-limit, limit) + attributes["activation_beta"]
    elif kind == "relu":
        x = np.maximum(x, 0)
    elif kind == "silu":
        x = x * logistic(x)
    elif kind in ("gelu", "geglu"):
        x = gelu(replace(node, attributes={"approximate": "tanh"}), x)
    return x if linear is None else x * linear
