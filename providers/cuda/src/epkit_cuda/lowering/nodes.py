"""Lowering one node, or finding out why that cannot be done."""

from collections.abc import Sequence

from epkit_api import Graph, Node, Value
from epkit_api.dims import Facts
from epkit_api.ops import NotKnown
from epkit_cuda.lowering import operators
from epkit_cuda.lowering.builder import SIZED_BY_DATA, Builder, Target, Weights
from epkit_cuda.lowering.registry import LOWERINGS, Decline

operators.load()


def has_lowering(node: Node) -> bool:
    return (node.domain, node.op_type) in LOWERINGS


def lower_node(builder: Builder, node: Node) -> None:
    if not has_lowering(node):
        raise Decline(f"it has no kernel for {node.op_type}")
    _check_tensors(builder, node.reads + node.writes)
    builder.nodes = (node,)
    try:
        LOWERINGS[node.domain, node.op_type](builder, node)
    except NotKnown:
        raise Decline(SIZED_BY_DATA) from None


def why_not(node: Node, target: Target) -> str | None:
    """Lower the node by itself, assuming nothing. So what is claimed is what can be compiled."""
    try:
        lower_node(_builder_for(node, target), node)
    except Decline as reason:
        return str(reason)
    return None


def why_not_held(node: Node, target: Target) -> str | None:
    """For a node that folds away: its tensors may still enter and leave the partition."""
    try:
        _check_tensors(_builder_for(node, target), node.reads)
    except Decline as reason:
        return str(reason)
    return None


def _builder_for(node: Node, target: Target) -> Builder:
    inputs = tuple(dict.fromkeys(value for value in node.reads if value.constant is None))
    facts = Facts([s for value in inputs for s in value.symbols], assuming=False)
    return Builder(Graph(inputs, tuple(node.writes), (node,)), facts, target, Weights())


def _check_tensors(builder: Builder, values: Sequence[Value]) -> None:
    for value in values:
        builder.dtype(value)
        builder.shape(value)
