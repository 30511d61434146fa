"""Which nodes an emitter's provider takes: those that can be lowered."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from epkit_api.contract.capability import Capability
from epkit_api.dims import Cautious, Facts
from epkit_api.errors import InvalidModel
from epkit_api.graph import Graph, Node, Value
from epkit_api.inference import Simplifier
from epkit_api.lowering.builder import SIZED_BY_DATA, Decline
from epkit_api.lowering.emitter import lowerings_of
from epkit_api.lowering.partitions.assumptions import declared_inputs
from epkit_api.lowering.plan.emitter import PlanEmitter
from epkit_api.toolkit.signature import Signature

NewEmitter: TypeAlias = Callable[[Graph, Facts], PlanEmitter]

_MOST_ROUNDS = 4


def claims(graph: Graph, simplifier: Simplifier, new_emitter: NewEmitter) -> Capability:
    """Each node is judged with the types that compiling will give it.

    A refusal cuts the graph, and may hide sizes from the nodes behind it, so those are asked again.
    It may also reveal a size that depends on data, which then arrives with an input.
    """
    direct = new_emitter(Graph((), (), ()), Facts()).direct
    refusals = {
        node: f"it has no kernel for {node.op_type}"
        for node in graph.nodes
        if not any(lowerings_of(node.domain, node.op_type, direct))
        and not node.is_a("Shape", "Size")
    }
    for left in reversed(range(_MOST_ROUNDS)):
        found = _refusals(
            graph, [n for n in graph.nodes if n not in refusals], simplifier, new_emitter
        )
        causes = {node: why for node, why in found.items() if not node.is_a("Shape", "Size")}
        if left and len(causes) < len(found) and SIZED_BY_DATA in causes.values():
            refusals.update(causes)
            continue
        refusals.update(found)
        touched = [*graph.inputs, *(value for node in found for value in node.writes)]
        if not found or not any(value.symbols or value.contents for value in touched):
            break
    return Capability.by_node(graph, refusals.get)


def why_not(node: Node, new_emitter: NewEmitter) -> str | None:
    """Lower the node by itself. It may assume nothing, or a run could find it with no plan."""
    with contextlib.closing(_emitter_for(node, new_emitter)) as emitter:
        return _why_not_held(emitter, node.reads + node.writes) or emitter.lower(node)


def _refusals(
    graph: Graph, nodes: Sequence[Node], simplifier: Simplifier, new_emitter: NewEmitter
) -> dict[Node, str]:
    numbered = {node: replace(node, sources=(str(number),)) for number, node in enumerate(nodes)}
    written = tuple(value for node in nodes for value in node.writes)
    part = graph.subgraph(nodes)
    candidates = replace(part, nodes=tuple(numbered.values()), outputs=written)
    signature = Signature(declared_inputs(candidates))
    try:
        simple = simplifier(candidates, signature.inputs, facts := Facts(signature.symbols))
    except InvalidModel:  # an assumption may be to blame
        simple = simplifier(candidates, signature.inputs, facts := Cautious(signature.symbols))
    remaining: dict[tuple[str, ...], list[Node]] = {}
    for kept in simple.nodes:
        remaining.setdefault(kept.sources, []).append(kept)
    simplified = dict(zip(written, simple.outputs, strict=True))
    spent = _spent_on_sizes(simple, [simplified.get(value, value) for value in part.outputs])
    unneeded = {value for value in written if simplified[value] in spent}
    refusals = {}
    for node in nodes:
        if unneeded.issuperset(node.writes):
            continue
        if (stand_ins := remaining.get(numbered[node].sources)) is None:
            # It folds away, but its tensors may still enter and leave the partition.
            emitter = new_emitter(Graph((), (), ()), facts)
            held = [value for value in node.reads + node.writes if value not in unneeded]
            reason = _why_not_held(emitter, held, is_sized=False)
        else:
            reasons = (
                SIZED_BY_DATA if kept.is_a("Shape", "Size") else why_not(kept, new_emitter)
                for kept in stand_ins
            )
            reason = next(filter(None, reasons), None)
        if reason:
            refusals[node] = reason
    return refusals


def _spent_on_sizes(graph: Graph, outputs: Sequence[Value]) -> set[Value]:
    """The floats that follow from sizes, and that nothing needs once the sizes are folded."""
    live, spent = set(replace(graph, outputs=tuple(outputs)).pruned().nodes), set[Value]()
    for node in graph.nodes:
        if node not in live and all(v.constant or v.contents or v in spent for v in node.reads):
            spent.update(node.writes)
    return spent


def _emitter_for(node: Node, new_emitter: NewEmitter) -> PlanEmitter:
    inputs = tuple(dict.fromkeys(value for value in node.reads if value.constant is None))
    facts = Cautious([symbol for value in inputs for symbol in value.symbols])
    return new_emitter(Graph(inputs, tuple(node.writes), (node,)), facts)


def _why_not_held(
    emitter: PlanEmitter, values: Sequence[Value], *, is_sized: bool = True
) -> str | None:
    try:
        for value in values:
            if is_sized or value.constant is None:
                emitter.dtype(value)
            if is_sized:
                emitter.shape(value)
    except Decline as reason:
        return str(reason)
    return None
