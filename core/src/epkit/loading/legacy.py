"""Nodes from before opset 7, the oldest that epkit implements."""

from dataclasses import replace

import numpy as np

from epkit_api.errors import InvalidModel
from epkit_api.graph import Node, Value
from epkit_api.ops import schema_of

OLDEST_OPSET = 7

_WITHOUT_EFFECT = ("broadcast", "consumed_inputs", "is_test", "output_sequence")
_REDEFINED = frozenset("Cast GlobalLpPool LpPool Pad Tile Upsample".split())


def at_oldest_opset(node: Node) -> Node:
    """The same node at opset 7, if it means the same there."""
    old = schema_of("", node.op_type, node.version)
    new = schema_of("", node.op_type, OLDEST_OPSET)
    if old is None or new is None or old.since_version == new.since_version:
        return replace(node, version=OLDEST_OPSET)
    attributes = {**old.defaults, **node.attributes}
    if _differs(replace(node, attributes=attributes)):
        raise InvalidModel(
            f"{node}: this operator has changed since opset {node.version}, and the oldest opset "
            f"supported is {OLDEST_OPSET}. Convert the model with onnx.version_converter"
        )
    inputs = node.inputs
    if node.op_type == "Concat":
        attributes.setdefault("axis", 1)
    elif node.op_type == "Reshape":
        shape = np.array(attributes.pop("shape", ()), np.int64)
        inputs = (*inputs, Value.of(f"{node.name}.shape", shape))
    elif "broadcast" in attributes:
        attributes.pop("axis", None)
    kept = {name: value for name, value in attributes.items() if name not in _WITHOUT_EFFECT}
    return replace(node, inputs=inputs, attributes=kept, version=OLDEST_OPSET)


def _differs(node: Node) -> bool:
    attributes, second = node.attributes, node.input(1)
    if node.op_type == "PRelu":
        # A longer slope went along the channels, not along the last axis.
        return second is None or second.static_shape not in ((), (1,))
    if node.op_type == "Split":
        return second is not None
    if "is_test" in attributes:
        return not attributes["is_test"]
    # Without an axis, the old broadcasting matched the last axes, as numpy does.
    return node.op_type in _REDEFINED or bool(attributes.get("broadcast") and "axis" in attributes)
