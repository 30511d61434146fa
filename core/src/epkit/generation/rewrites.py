"""Changes to a decoder's graph that leave the next token's logits as they are."""

from dataclasses import replace

import numpy as np

from epkit_api import Graph, Node, Value
from epkit_api.graph import dtype_to_onnx
from epkit_api.ops import Trait, has_trait, normalized
from epkit_api.ops.contrib import MICROSOFT

_PRODUCTS = {("", "MatMul"), (MICROSOFT, "MatMulNBits"), (MICROSOFT, "MatMulBnb4")}
_TOKEN_AXIS = -2


def with_last_logits(graph: Graph, logits: Value, opset: int) -> Graph:
    """The last product sees only the last token, if just elementwise nodes come after it."""
    tail = _tail(graph, logits)
    if not tail:
        return graph
    product = tail[0]
    hidden, name = product.reads[0], f"{product.name}/last_token"
    bounds = {"start": -1, "end": np.iinfo(np.int64).max, "axis": _TOKEN_AXIS}
    constants = [Value.of(f"{name}/{k}", np.array([n], np.int64)) for k, n in bounds.items()]
    last = Node("Slice", (hidden, *constants), (Value(name),), version=opset, name=name)
    # New values, since the old ones are declared with the whole sequence's length.
    new: dict[Value | None, Value] = {node.output: Value(node.output.name) for node in tail}
    new[hidden] = last.output
    copies = [n.rewired(tuple(new.get(v, v) for v in n.inputs), (new[n.output],), ()) for n in tail]
    outputs = tuple(new[value] if value is logits else value for value in graph.outputs)
    return replace(graph, nodes=(*graph.nodes, last, *copies), outputs=outputs).pruned()


def with_float_logits(graph: Graph) -> Graph:
    """For the first output. numpy takes longer to widen it than a card takes for a token."""
    logits, *others = graph.outputs
    name = f"{logits.name}/float"
    attributes = {"to": dtype_to_onnx(np.dtype(np.float32))}
    cast = normalized(Node("Cast", (logits,), (Value(name),), attributes, version=21, name=name))
    return replace(graph, nodes=(*graph.nodes, cast), outputs=(cast.output, *others))


def with_whole_caches(graph: Graph) -> Graph:
    """Attention over a window keeps the keys that have left it, so that rewinding finds them."""
    return graph.rewritten(
        {
            node: [replace(node, attributes={**node.attributes, "sliding_window_cache": 0})]
            for node in graph.nodes
            if node.attributes.get("sliding_window_cache")
        }
    )


def _tail(graph: Graph, logits: Value) -> list[Node]:
    """The nodes from the last product to the logits, or none if they might mix tokens."""
    varying = set(graph.inputs)
    for each in graph.nodes:
        if not varying.isdisjoint(each.reads):
            varying.update(each.writes)
    tail: list[Node] = []
    node = graph.producer(logits)
    while node:
        tail.insert(0, node)
        data = [value for value in node.reads if value in varying]
        if (node.domain, node.op_type) in _PRODUCTS:
            return tail if data == node.reads[:1] else []
        others = [value for value in node.reads if value not in varying]
        if len(data) != 1 or not has_trait(node, Trait.ELEMENTWISE):
            break
        if any(value.shape is None or value.shape[-2:-1] not in ((), (1,)) for value in others):
            break
        node = graph.producer(data[0])
    return []
