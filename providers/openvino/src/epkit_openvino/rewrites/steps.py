"""Writing the nodes that take one node's place."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from epkit_api import Graph, Node, Value


class Steps:
    """The nodes are of ONNX's default domain, and in the normal form of `Node`."""

    def __init__(self, graph: Graph, original: Node) -> None:
        self._graph, self._original = graph, original
        self._version = default_version(graph) if original.domain else original.version
        self.nodes: list[Node] = []

    @property
    def readers(self) -> Sequence[Node]:
        """Those of the original's first output."""
        return self._graph.consumers(self._original.output)

    def add(self, op_type: str, *inputs: Value | None, **attributes: Any) -> Value:
        result = Value(f"{self._original.name}.{op_type}")
        self.write(result, op_type, *inputs, **attributes)
        return result

    def write(self, output: Value, op_type: str, *inputs: Value | None, **attributes: Any) -> None:
        self._append(op_type, inputs, (output,), attributes)

    def finish(self, op_type: str, *inputs: Value | None, **attributes: Any) -> None:
        """Add the node that writes the original's outputs."""
        self._append(op_type, inputs, self._original.outputs, attributes)

    def opaque(self, value: Value, output: Value | None = None) -> Value:
        """The same numbers, from a node that none of OpenVINO's transformations looks through."""
        output = output or replace(value, contents=None)
        self.write(output, "Max", value, value)
        return output

    def integers(self, numbers: int | Sequence[int]) -> Value:
        return Value.of("integers", np.array(numbers, np.int64))

    def real(self, number: float) -> Value:
        """A scalar of the type of the original's first input."""
        return Value.of("real", np.array(number, self._original.reads[0].dtype))

    def _append(
        self,
        op_type: str,
        inputs: tuple[Value | None, ...],
        outputs: tuple[Value | None, ...],
        attributes: dict[str, Any],
    ) -> None:
        self.nodes.append(
            Node(op_type, inputs, outputs, attributes, "", self._version, self._original.name)
        )


def default_version(graph: Graph) -> int:
    """The opset for a node that is added to the graph."""
    return next((node.version for node in graph.nodes if not node.domain), 13)


Rule: TypeAlias = Callable[[Node, Steps], None]
"""Adds no step if the node can stay as it is."""
