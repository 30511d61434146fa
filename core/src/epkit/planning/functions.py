"""Offering a refused operator again, as the function body that ONNX defines for it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from epkit_api import Capability, EpkitError, Graph, Node, Value
from epkit_api.dims import Facts
from epkit_api.inference import Simplifier


def claimed_bodies(
    graph: Graph,
    refused: Iterable[Node],
    ask: Callable[[Graph], Capability],
    simplifier: Simplifier,
) -> dict[Node, list[Node]]:
    """The refused nodes whose whole bodies the provider claims, with those bodies."""
    accepted = {}
    hopeless: set[Hashable] = set()
    for node in refused:
        kind = node.domain, node.op_type, *[(v.dtype, len(v.shape or ())) for v in node.reads]
        if kind in hopeless:
            continue
        body = _typed_body(node, simplifier)
        if body:
            inputs = tuple(dict.fromkeys(value for value in node.reads if value.constant is None))
            offer = replace(graph, inputs=inputs, outputs=tuple(node.writes), nodes=tuple(body))
            if ask(offer).claimed.issuperset(body):
                accepted[node] = body
                continue
        hopeless.add(kind)
    return accepted


def _typed_body(node: Node, simplifier: Simplifier) -> list[Node]:
    """Nodes that compute the node's own outputs from its inputs, or none."""
    from epkit.loading.schema_bodies import function_body

    if node.bodies:
        return []
    try:
        body = function_body(node)
        if body is None:
            return []
        body = simplifier(body, node.reads, Facts())
    except EpkitError:
        return []
    renamed: dict[Value, Value] = {}
    copies = []
    for result, output in zip(body.outputs, node.writes, strict=True):
        if len({len(v.shape) for v in (result, output) if v.shape is not None}) > 1:
            return []  # as from Celu's body, whose alpha makes a vector of a scalar
        if body.producer(result) and result not in renamed:
            renamed[result] = output
        else:
            copies.append(
                replace(
                    node,
                    op_type="Identity",
                    domain="",
                    inputs=(result,),
                    outputs=(output,),
                    attributes={},
                )
            )
    return list(replace(body, nodes=(*body.nodes, *copies)).substituted(renamed).nodes)
