"""Norms of 16-bit floats that a model widens by hand. Every norm computes in float32 anyway."""

from collections.abc import Callable
from dataclasses import replace

from epkit_api.graph import Graph, Node
from epkit_api.lowering.chains import NORMS
from epkit_api.lowering.elements import FLOAT, HALVES


def with_narrow_norms(graph: Graph, why_not: Callable[[Node], str | None]) -> Graph:
    """Each takes in the Casts around it, and a scale that follows them."""
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if node.op_type in NORMS and (nodes := _between_casts(graph, node)):
            inputs = [nodes[0].reads[0], *node.inputs[1:]]
            if scaling := _scaling(graph, node, nodes[-1]):
                inputs[1] = next(value for value in scaling.reads if value.constant)
                nodes.append(scaling)
            sources = tuple(source for each in nodes for source in each.sources)
            whole = replace(node, inputs=tuple(inputs), outputs=nodes[-1].outputs, sources=sources)
            if not why_not(whole):
                replacements[nodes[-1]] = [whole]
    return graph.rewritten(replacements)


def _between_casts(graph: Graph, norm: Node) -> list[Node] | None:
    if norm.writes != [norm.outputs[0]] or norm.output.dtype != FLOAT:
        return None
    before, after = graph.producer(norm.reads[0]), graph.sole_consumer(norm.output)
    if not (before and before.is_a("Cast") and after and after.is_a("Cast")):
        return None
    is_narrow = after.output.dtype in HALVES and after.output.type == before.reads[0].type
    return [before, norm, after] if is_narrow else None


def _scaling(graph: Graph, norm: Node, cast: Node) -> Node | None:
    """A Mul by a constant row, after a raised norm that has no weights of its own."""
    node, shape = graph.sole_consumer(cast.output), cast.output.shape or ()
    if not (node and node.is_a("Mul") and node.output.type == cast.output.type):
        return None
    is_bare = len(norm.reads) == 1 and norm.attributes.get("axes") == (len(shape) - 1,)
    is_row = any(value.constant and value.shape == shape[-1:] for value in node.reads)
    return node if is_bare and is_row else None
