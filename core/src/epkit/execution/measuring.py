"""Values of which a partition needs only the shape, so that their data can stay where it is."""

from epkit_api import Graph, Node, Value
from epkit_api.toolkit.control_flow import is_control_flow


def is_only_measured(value: Value, graph: Graph) -> bool:
    """Whether an input goes to nothing but Shape and Size, in the bodies that capture it too."""
    if value.contents is not None or graph.is_output(value):  # contents are read to bind sizes
        return False
    return all(only_measures(node, value) for node in graph.consumers(value))


def only_measures(node: Node, value: Value) -> bool:
    if not is_control_flow(node) or value in node.inputs:
        return node.is_a("Shape", "Size")
    return all(
        is_only_measured(inner, body)
        for body in node.bodies.values()
        for outer, inner in zip(reversed(node.captures), reversed(body.inputs), strict=False)
        if outer is value
    )
