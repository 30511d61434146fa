"""Microsoft's GELUs, and the additions that are fused with them."""

from dataclasses import replace

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
from epkit_cpu.reference.operators.activations import gelu, swish
from epkit_cpu.reference.registry import implements


@implements("Gelu", "BiasGelu", "FastGelu", domain=MICROSOFT, widen=True)
def biased_gelu(node: Node, x: Array, bias: Array | None = None) -> Array:
    form = {"approximate": "tanh" if node.op_type == "FastGelu" else "none"}
    return gelu(replace(node, attributes=form), x if bias is None else x + bias)


@implements("QuickGelu", domain=MICROSOFT, widen=True)
def quick_gelu(node: Node, x: Array) -> Array:
    return swish(node, x)


@implements("BiasSplitGelu", domain=MICROSOFT, widen=True)
def bias_split_gelu(node: Node, x: Array, bias: Array) -> Array:
    value, gate = np.split(x + bias, 2, -1)
    result: Array = value * biased_gelu(node, gate)
    return result


@implements("BiasAdd", domain=MICROSOFT, widen=True)
def bias_add(node: Node, x: Array, bias: Array, skip: Array) -> Array:
    result: Array = x + bias + skip
    return result
