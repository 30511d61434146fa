"""Giving a graph's values the names that they will have in a compiled model."""

from collections.abc import Sequence
from dataclasses import replace

from epkit_api import Graph, Value
from epkit_api.toolkit.protos import UniqueNames


def with_final_names(graph: Graph, declared_outputs: Sequence[Value]) -> Graph:
    """A vendor's binary may know tensors by name, so no name may change once it is compiled."""
    names = UniqueNames()
    final = {value: names.claim(value.name) for value in graph.inputs}
    for value, declared in zip(graph.outputs, declared_outputs, strict=True):
        name = names.claim(declared.name)
        if value.constant is None:
            final.setdefault(value, name)
    for node in graph.nodes:
        for value in node.reads + node.writes:
            if value not in final:
                final[value] = names.claim(value.name or "value")
    return graph.substituted({v: replace(v, name=n) for v, n in final.items() if v.name != n})
