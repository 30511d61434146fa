"""Which of ONNX Runtime's nodes to fuse, from what the provider claims of the simplified graph."""

from dataclasses import replace
from typing import NamedTuple

from epkit_api import Graph, Node, Provider, Value
from epkit_api.dims import Facts, static
from epkit_api.inference import Simplifier, as_array
from epkit_api.toolkit.grouping import group_nodes
from epkit_api.toolkit.quantized import with_unshared_dequantizers
from epkit_bridge.export.reading import OPAQUE

_OURS, _THEIRS = 0, 1


class Claims(NamedTuple):
    groups: list[list[Node]]
    known: dict[str, Value]
    """What inference knows of each value, by name. It holds no weight."""


def claims_of(provider: Provider, graph: Graph, simplifier: Simplifier) -> Claims:
    """A node that simplification removes, such as shape arithmetic, goes with its neighbours."""
    visible = graph.subgraph(node for node in graph.nodes if node.domain != OPAQUE)
    symbols = {symbol for value in visible.inputs for symbol in value.symbols}
    # Nothing is assumed, since ONNX Runtime's partitions cannot be formed again.
    typed, simple = (
        variant(visible, visible.inputs, Facts(symbols, assuming=False))
        for variant in (replace(simplifier, max_rewrites=0), simplifier)
    )
    simple = as_offered(provider, simple)
    offered = [node for node in simple.nodes if _suits(provider, node)]
    capability = provider.get_capability(simple.subgraph(offered))
    claimed = {node.sources for node in capability.claimed}
    removed = {node.sources for node in typed.nodes if _suits(provider, node)}
    removed -= {node.sources for node in simple.nodes}
    by_source = {node.sources: node for node in visible.nodes}
    groups = [[by_source[node.sources] for node in group] for group in capability.groups]
    claimed -= {n.sources for n in group_nodes(graph, dict.fromkeys(graph.nodes, 0), groups).broken}
    taken = claimed | removed
    colours = {node: _OURS if node.sources in taken else _THEIRS for node in graph.nodes}
    whole = [group for group in groups if all(node.sources in claimed for node in group)]
    partitions = [nodes for _, nodes in group_nodes(graph, colours, whole).partitions]
    values = [*typed.inputs, *(value for node in typed.nodes for value in node.writes)]
    return Claims(
        [nodes for nodes in partitions if any(node.sources in claimed for node in nodes)],
        {value.name: _settled(value) for value in values},
    )


def as_offered(provider: Provider, graph: Graph) -> Graph:
    return with_unshared_dequantizers(graph) if provider.unshared_dequantizers else graph


def _suits(provider: Provider, node: Node) -> bool:
    values = node.reads + node.writes
    return not provider.static_shapes or all(value.static_shape is not None for value in values)


def _settled(value: Value) -> Value:
    if value.contents is not None and static(value.contents) is not None:
        return Value.of(value.name, as_array(value))
    return value
