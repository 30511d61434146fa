"""QuantizeLinear with its ties rounded first.

OpenVINO adds the zero point before it rounds to even, so an odd one sends each tie the other way.
"""

import numpy as np

from epkit_api import Array, Node, Value
from epkit_api.toolkit.quantized import Quantization, quantized_by
from epkit_openvino.rewrites.steps import Rule, Steps


def has_exact_ties(quantization: Quantization) -> Array:
    """For each scale, whether it is a power of two. Otherwise a quotient's error decides a tie."""
    return np.asarray(np.frexp(quantization.scale)[0] == 0.5)


def _quantize(node: Node, steps: Steps) -> None:
    quantized = quantized_by(node)
    if quantized is None:
        return
    x, quantization = node.reads[0], quantized.quantization
    if ((quantization.zero_point % 2 == 1) & has_exact_ties(quantization)).any():
        shape = [-1 if axis == quantization.axis else 1 for axis in range(len(x.shape or ()))]
        scale = Value.of("scale", quantization.scale.reshape(shape))
        rounded = steps.add("Mul", steps.add("Round", steps.add("Div", x, scale)), scale)
        steps.finish(node.op_type, rounded, *node.inputs[1:], **node.attributes)


RULES: dict[str, Rule] = {"QuantizeLinear": _quantize}
