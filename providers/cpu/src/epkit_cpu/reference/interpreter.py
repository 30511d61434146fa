"""A whole graph on the plain numpy path, one node at a time and with no inference."""

from collections.abc import Sequence
from typing import Any

from epkit_api.graph import Graph, Value
from epkit_cpu.reference.registry import evaluate


def interpret(graph: Graph, inputs: Sequence[Any]) -> list[Any]:
    known: dict[Value, Any] = dict(zip(graph.inputs, inputs, strict=True))

    def read(value: Value | None) -> Any:
        if value is None:
            return None
        return known[value] if value.constant is None else value.constant.read()

    for node in graph.nodes:
        results = evaluate(node, [read(value) for value in node.inputs + node.captures])
        known.update({v: r for v, r in zip(node.outputs, results, strict=True) if v is not None})
    return [read(value) for value in graph.outputs]
