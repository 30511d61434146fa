"""Activations whose operands OpenVINO lines up in its own way."""

from epkit_api import Node
from epkit_openvino.rewrites.steps import Rule, Steps


def _prelu(node: Node, steps: Steps) -> None:
    """Before 2026.5, a vector of slopes goes along the channels if it has their length."""
    x, slope = node.reads
    rank, shape = len(x.shape or ()), slope.shape or ()
    if rank > 2 and len(shape) == 1 and shape != (1,):
        along_last = steps.add("Reshape", slope, steps.integers([*[1] * (rank - 1), -1]))
        steps.finish("PRelu", x, along_last)


RULES: dict[str, Rule] = {"PRelu": _prelu}
