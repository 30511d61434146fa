"""Which nodes the provider takes."""

from dataclasses import replace

from epkit_api import Capability, Graph, Node
from epkit_api.inference import Simplifier
from epkit_cuda.lowering.assumptions import Cautious, signature_of
from epkit_cuda.lowering.builder import SIZED_BY_DATA, Target
from epkit_cuda.lowering.nodes import has_lowering, why_not, why_not_held


def capability_of_graph(graph: Graph, simplifier: Simplifier, target: Target) -> Capability:
    """Each node is judged as compiling will see it: with its shape arithmetic folded.

    That matters for a compiled model, whose graph comes with that arithmetic still in it.
    """
    numbered = {
        node: replace(node, sources=(str(number),))
        for number, node in enumerate(graph.nodes)
        if has_lowering(node) or node.is_a("Shape", "Size")
    }
    candidates = graph.subgraph(numbered)
    written = tuple(value for node in numbered for value in node.writes)
    candidates = replace(candidates, nodes=tuple(numbered.values()), outputs=written)
    signature = signature_of(candidates)
    simple = simplifier(candidates, signature.inputs, Cautious(signature.symbols))
    remaining = {node.sources: node for node in simple.nodes}

    def reason(node: Node) -> str | None:
        if node not in numbered:
            return f"it has no kernel for {node.op_type}"
        if (kept := remaining.get(numbered[node].sources)) is None:  # it folds away
            return why_not_held(node, target)
        return why_not(kept, target) if has_lowering(kept) else SIZED_BY_DATA

    return Capability.by_node(graph, reason)
