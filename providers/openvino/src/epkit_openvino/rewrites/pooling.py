"""Pooling over windows and over whole planes."""

from dataclasses import replace

from epkit_api import Node
from epkit_api.dims import minimum
from epkit_api.ops.semantics.windows import sliding_windows
from epkit_openvino.rewrites.steps import Rule, Steps

POOLS = ("AveragePool", "LpPool", "MaxPool")


def rounding_down(node: Node) -> Node:
    """The same windows, from as much more padding as the last one may overhang."""
    attributes, kernel = node.attributes, node.attributes["kernel_shape"]
    if not attributes.get("ceil_mode"):
        return node
    changes: dict[str, object] = {"ceil_mode": 0}
    if not attributes["auto_pad"].startswith("SAME"):
        windows = sliding_windows(attributes, (node.reads[0].shape or ())[2:], kernel)
        after = [minimum(window.after + window.stride, window.span) - 1 for window in windows]
        pads = (*[window.before for window in windows], *after)
        changes |= {"auto_pad": "NOTSET", "pads": pads, "count_include_pad": 0}
    return replace(node, attributes={**attributes, **changes})


def _pool(node: Node, steps: Steps) -> None:
    """Under `ceil_mode`, OpenVINO keeps a window that starts in the padding."""
    if node.attributes.get("ceil_mode"):
        steps.finish(node.op_type, *node.inputs, **rounding_down(node).attributes)


def _global_max_pool(node: Node, steps: Steps) -> None:
    """Fused with a quantizer, it would round the maximum to a whole number before scaling it."""
    steps.opaque(steps.add(node.op_type, *node.inputs), node.output)


RULES: dict[str, Rule] = {**dict.fromkeys(POOLS, _pool), "GlobalMaxPool": _global_max_pool}
