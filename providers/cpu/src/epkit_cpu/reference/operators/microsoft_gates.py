"""The gates around linear attention and shared experts."""

from dataclasses import replace

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
from epkit_cpu.reference.operators.activations import logistic, softplus
from epkit_cpu.reference.operators.normalization import rms_normalization
from epkit_cpu.reference.registry import implements


@implements("GatedAdd", domain=MICROSOFT)
def gated_add(node: Node, x: Array, y: Array, gate: Array, weight: None = None) -> Array:
    result: Array = x + y * gate
    return result


@implements("GatedRMSNorm", domain=MICROSOFT, widen=True)
def gated_rms_norm(node: Node, x: Array, scale: Array, gate: Array) -> Array:
    norm = replace(node, attributes={**node.attributes, "axis": -1, "stash_type": 1})
    groups = x.reshape(x.size // max(scale.size, 1), scale.size)
    opening = logistic(gate) * (1 if node.attributes["activation"] == "sigmoid" else gate)
    result: Array = rms_normalization(norm, groups, scale).reshape(x.shape) * opening
    return result


@implements("LinearAttentionGate", domain=MICROSOFT, widen=True)
def linear_attention_gate(
    node: Node, a: Array, bias: Array, scale: Array, b: Array | None = None
) -> tuple[Array, Array | None]:
    return scale.ravel() * softplus(node, a + bias.ravel()), None if b is None else logistic(b)
