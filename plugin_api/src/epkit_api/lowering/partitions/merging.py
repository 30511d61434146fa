"""One product in place of several that share their input, as queries, keys and values do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from epkit_api.dims import Shape
from epkit_api.graph import Constant, Graph, Node, TensorType, Value
from epkit_api.lowering.elements import FLOATS


def with_merged_products(graph: Graph) -> Graph:
    """The parts are views of the one result. If each has a bias, so does that."""
    groups: dict[tuple[Value, Shape], list[Node]] = {}
    for node in graph.nodes:
        if _has_weights(node) and not graph.is_output(node.output):
            x, weights = node.reads
            groups.setdefault((x, (weights.shape or ())[:1]), []).append(node)
    replacements: dict[Node, list[Node]] = {}
    for products in (group for group in groups.values() if len(group) > 1):
        sums = [after for node in products if (after := _adding_bias(graph, node))]
        sums = sums if len(sums) == len(products) else []
        replacements.update({node: [] for node in products + sums})
        replacements[products[0]] = _merged(products, sums)
    return graph.rewritten(replacements)


def _has_weights(node: Node) -> bool:
    weights = node.reads[1].constant if node.is_a("MatMul") else None
    is_matrix = weights and len(weights.shape) == 2 and weights.dtype in FLOATS
    return bool(is_matrix and node.output.shape)


def _adding_bias(graph: Graph, product: Node) -> Node | None:
    node = graph.sole_consumer(product.output)
    if node is None or not node.is_a("Add") or graph.is_output(node.output):
        return None
    columns = (product.output.shape or ())[-1:]
    return node if any(v.constant and v.shape == columns for v in node.reads) else None


def _merged(products: Sequence[Node], sums: Sequence[Node]) -> list[Node]:
    first, weights = products[0], _side_by_side(products)
    sources = tuple(source for node in (*products, *sums) for source in node.sources)
    shape = (*(first.output.shape or ())[:-1], (weights.shape or ())[-1])

    def whole() -> tuple[Value]:
        return (Value(first.output.name, TensorType(first.output.dtype, shape)),)

    nodes = [replace(first, inputs=(first.reads[0], weights), outputs=whole(), sources=sources)]
    if sums:
        nodes.append(
            replace(sums[0], inputs=(nodes[0].output, _side_by_side(sums)), outputs=whole())
        )
    parts = tuple(node.output for node in sums or products)
    return [*nodes, Node("Split", (nodes[-1].output,), parts, {"axis": -1}, name=first.name)]


def _side_by_side(nodes: Sequence[Node]) -> Value:
    """The nodes' constants, joined along their last axis."""
    parts = [next(v.constant for v in node.reads[::-1] if v.constant) for node in nodes]
    shape = (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts))
    joined = Constant(
        parts[0].dtype,
        shape,
        lambda: np.concatenate([part.read() for part in parts], -1),
        ("side by side", *(part.key for part in parts)),
        1 + sum(part.cost for part in parts),
    )
    return Value.of(nodes[0].name, joined)
