"""One product in place of several that share their input, as queries, keys and values do."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from epkit_api.graph import Array, Constant, Graph, Node, TensorType, Value
from epkit_api.lowering.elements import FLOATS


class _Branch(NamedTuple):
    """(x @ weights + bias) * factor, as these nodes compute it."""

    nodes: list[Node]
    weights: Constant
    columns: int
    bias: Constant | None
    factor: Constant | None


def with_merged_products(graph: Graph) -> Graph:
    """The parts are views of the one result, which also gets their biases and factors."""
    groups: dict[Hashable, list[_Branch]] = {}
    for node in graph.nodes:
        if branch := _branch_from(graph, node):
            depth = branch.weights.size // branch.columns
            groups.setdefault((node.reads[0], depth, _is_turned(node)), []).append(branch)
    replacements: dict[Node, list[Node]] = {}
    for branches in (group for group in groups.values() if len(group) > 1):
        replacements.update({node: [] for branch in branches for node in branch.nodes})
        replacements[branches[0].nodes[0]] = _merged(branches)
    return graph.rewritten(replacements)


def _branch_from(graph: Graph, product: Node) -> _Branch | None:
    if not product.is_a("Gemm", "MatMul") or graph.is_output(product.output):
        return None
    weights, addend, get = product.reads[1].constant, product.input(2), product.attributes.get
    if not weights or len(weights.shape) != 2 or weights.dtype not in FLOATS or not weights.size:
        return None
    columns, bias = weights.shape[not _is_turned(product)], addend.constant if addend else None
    is_plain = not get("transA") and get("alpha", 1) == get("beta", 1) == 1
    if not product.output.shape or not is_plain or (addend and not _is_row(bias, columns)):
        return None
    nodes = [product]

    def taken(op_type: str) -> Constant | None:
        """The constant row with which the next node combines the result."""
        result = nodes[-1].output
        node = graph.sole_consumer(result)
        if node is None or not node.is_a(op_type) or graph.is_output(node.output):
            return None
        row = next(value for value in node.reads if value is not result).constant
        if not _is_row(row, columns) or node.output.shape != result.shape:
            return None
        nodes.append(node)
        return row

    return _Branch(nodes, weights, columns, bias or taken("Add"), taken("Mul"))


def _is_turned(product: Node) -> bool:
    return bool(product.attributes.get("transB"))


def _is_row(constant: Constant | None, columns: int) -> bool:
    if constant is None:
        return False
    return constant.size == 1 or (constant.size, constant.shape[-1]) == (columns, columns)


def _merged(branches: Sequence[_Branch]) -> list[Node]:
    first, columns = branches[0].nodes[0], sum(branch.columns for branch in branches)
    sources = tuple(source for each in branches for node in each.nodes for source in node.sources)
    type_ = TensorType(first.output.dtype, (*(first.output.shape or ())[:-1], columns))
    weights = _side_by_side([branch.weights for branch in branches], 1 - _is_turned(first))
    inputs = first.reads[0], Value.of(first.name, weights)
    whole = Value(first.output.name, type_)
    nodes = [replace(first, inputs=inputs, outputs=(whole,), sources=sources)]
    # Adding -0 changes nothing, not even a zero's sign.
    for op_type, field, neutral in (("Add", "bias", -0.0), ("Mul", "factor", 1.0)):
        if any(getattr(branch, field) for branch in branches):
            rows = [_row(getattr(b, field), neutral, b) for b in branches]
            inputs = whole, Value.of(first.name, _side_by_side(rows, 0))
            whole = Value(first.output.name, type_)
            nodes.append(Node(op_type, inputs, (whole,), version=first.version, name=first.name))
    parts = tuple(branch.nodes[-1].output for branch in branches)
    return [*nodes, Node("Split", (whole,), parts, {"axis": -1}, name=first.name)]


def _row(given: Constant | None, neutral: float, branch: _Branch) -> Constant:
    source, columns = given or Constant.of(np.array(neutral, branch.weights.dtype)), branch.columns
    return Constant.derived(source.dtype, (columns,), _spread, source, columns)


def _spread(source: Constant, columns: int) -> Array:
    return np.broadcast_to(source.read().ravel(), columns)


def _side_by_side(parts: Sequence[Constant], axis: int) -> Constant:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return Constant.derived(parts[0].dtype, tuple(shape), _joined, axis, *parts)


def _joined(axis: int, *parts: Constant) -> Array:
    return np.concatenate([part.read() for part in parts], axis)
