"""Products and convolutions that are fused with a transposition or an activation."""

from collections.abc import Mapping

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import ACTIVATIONS, MICROSOFT, newest_defaults
from epkit_cpu.reference.common import products
from epkit_cpu.reference.operators.convolution import causal_conv_with_state, conv
from epkit_cpu.reference.operators.linear_algebra import gemm
from epkit_cpu.reference.registry import evaluate, implements


@implements("FusedMatMul", "TransposeMatMul", domain=MICROSOFT, widen=True)
def fused_matmul(node: Node, a: Array, b: Array) -> Array:
    product = products.matmul(_transposed(node, a, "A"), _transposed(node, b, "B"))
    product *= node.attributes["alpha"]
    return product


@implements("FusedGemm", domain=MICROSOFT, widen=True)
def fused_gemm(node: Node, a: Array, b: Array, c: Array | None = None) -> Array:
    given = {
        name: node.attributes[f"activation_{name}"]
        for name in ACTIVATIONS[node.attributes.get("activation", "")]
        if f"activation_{name}" in node.attributes
    }
    return _activated(node, gemm(node, a, b, c), given)


@implements("FusedConv", domain=MICROSOFT, widen=True)
def fused_conv(
    node: Node, x: Array, w: Array, bias: Array | None = None, residual: Array | None = None
) -> Array:
    y = conv(node, x, w, bias)
    if residual is not None:
        y += residual
    activation = node.attributes.get("activation", "")
    given = node.attributes.get("activation_params", ())
    if activation == "Clip":
        clipped: Array = y.clip(*given)
        return clipped
    return _activated(node, y, dict(zip(ACTIVATIONS[activation], given, strict=True)))


@implements("NhwcConv", domain=MICROSOFT, widen=True)
def channels_last_conv(node: Node, x: Array, w: Array, bias: Array | None = None) -> Array:
    return np.moveaxis(conv(node, np.moveaxis(x, -1, 1), np.moveaxis(w, -1, 1), bias), 1, -1)


implements("CausalConvWithState", domain=MICROSOFT, widen=True)(causal_conv_with_state)


def _transposed(node: Node, x: Array, letter: str) -> Array:
    if node.attributes.get(f"transBatch{letter}"):
        x = np.moveaxis(x, 0, -2)
    return x.swapaxes(-1, -2) if node.attributes[f"trans{letter}"] and x.ndim > 1 else x


def _activated(node: Node, x: Array, given: Mapping[str, float]) -> Array:
    if not (op_type := node.attributes.get("activation", "")):
        return x
    attributes = {**newest_defaults("", op_type), **given}
    result: Array = evaluate(Node(op_type, (), node.outputs, attributes, name=node.name), [x])[0]
    return result
