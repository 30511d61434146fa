"""Keeping OpenVINO from fusing nodes that only resemble one of its patterns.

Those of norms, softmax and activations look neither at `keepdims` nor at how a constant broadcasts.
"""

from epkit_api import Node, Value
from epkit_openvino.rewrites.steps import Rule, Steps


def _reduction(node: Node, steps: Steps) -> None:
    axes = node.input(1)
    if not node.attributes["keepdims"] and axes and axes.constant and axes.constant.size:
        kept = steps.add(node.op_type, *node.inputs, **{**node.attributes, "keepdims": 1})
        steps.finish("Squeeze", kept, axes)


def _arithmetic(node: Node, steps: Steps) -> None:
    variables = [value for value in node.reads if value.constant is None]
    if len(variables) == 1 and any(_enlarges(value, variables[0]) for value in node.reads):
        (operand,) = variables
        if added := len(node.output.shape or ()) - len(operand.shape or ()):
            operand = steps.add("Unsqueeze", operand, steps.integers(range(added)))
        hidden = steps.opaque(operand)
        inputs = [value if value.constant else hidden for value in node.reads]
        steps.finish(node.op_type, *inputs, **node.attributes)


def _enlarges(constant: Value, operand: Value) -> bool:
    """Whether broadcasting may add axes to a float operand, or lengthen its last one."""
    own, other = constant.shape or (), operand.shape or ()
    if constant.dtype is None or constant.dtype.kind != "f" or not own:
        return False
    return len(own) > len(other) or own[-1] not in (1, other[-1])


def _pad(node: Node, steps: Steps) -> None:
    """OpenVINO adds it to the next node's padding, which is right only for an explicit Conv's."""
    if any(
        reader.is_a("AveragePool", "ConvTranspose", "LpPool")
        or reader.attributes.get("auto_pad", "").startswith("SAME")
        for reader in steps.readers
    ):
        steps.opaque(steps.add("Pad", *node.inputs, **node.attributes), node.output)


RULES: dict[str, Rule] = {
    **dict.fromkeys(["ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum"], _reduction),
    **dict.fromkeys(["Add", "Div", "Max", "Min", "Mul", "Pow", "Sub"], _arithmetic),
    "Pad": _pad,
}
