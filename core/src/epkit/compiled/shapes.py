"""Shape arithmetic in a compiled model: folded for the providers, and spelt out beside them.

A compiled model cannot be planned again. So its inputs' sizes are unrelated symbols, and the little
that is assumed of them is checked by nodes of the model itself.
"""

import contextlib
from dataclasses import replace
from typing import TypeAlias

from epkit_api import Graph, InvalidModel, Value
from epkit_api.dims import (
    Cautious,
    Condition,
    Dim,
    Facts,
    evaluate,
    is_positive,
    maximum,
    symbols_of,
)
from epkit_api.dims.expr import paired
from epkit_api.inference import Simplifier
from epkit_api.toolkit.shape_nodes import ShapeNodes

Checks: TypeAlias = dict[str, list[Condition]]
"""Conditions, by the name of the node that fails with them: any runtime's error shows that."""

_REFUSAL = "a size is 0 or huge, which this compiled model cannot take. Run the original model"
_BEYOND_ANY_TENSOR = 2**62


class _Limits(Cautious):
    """Assumes only limits, which need no check."""

    def insist(self, condition: Condition) -> bool:
        return False


def with_typed_shapes(graph: Graph, simplifier: Simplifier) -> Graph:
    """The same nodes, with all the types and contents that hold for inputs of any size."""
    facts = _Limits(symbols_of(_input_sizes(graph)))
    return replace(simplifier, max_rewrites=0)(graph, graph.inputs, facts)


def with_folded_shapes(graph: Graph, simplifier: Simplifier) -> tuple[Graph, Checks]:
    """The graph without the nodes that follow from its inputs' sizes, and what that relies on."""
    symbols = symbols_of(_input_sizes(graph))
    plain, assumed = Facts(symbols, assuming=False), Cautious(symbols)
    exact = simplifier(graph, graph.inputs, plain)
    with contextlib.suppress(InvalidModel):  # the assumptions may be what is at fault
        folded = simplifier(graph, graph.inputs, assumed)
        # They must buy something, and any check needs a shape tensor to be a part of.
        if len(folded.nodes) < len(exact.nodes) and _shape_tensors(folded):
            return folded, _checks(folded, assumed)
    checks = _checks(exact, plain)
    return (graph, {}) if checks and not _shape_tensors(exact) else (exact, checks)


def with_spelt_shapes(graph: Graph, checks: Checks) -> Graph:
    """The graph with nodes that compute its shape tensors, and fail if a check does."""
    tensors, shapes = _shape_tensors(graph), ShapeNodes(graph)
    for value in tensors:
        contents = value.contents or ()
        elements = [shapes.size(dim) for dim in contents]
        if checks and value is tensors[0]:
            ones = [_checked_one(shapes, name, conditions) for name, conditions in checks.items()]
            at = next(at for at, dim in enumerate(contents) if not isinstance(dim, int))
            elements[at] = shapes.node("Mul", elements[at], paired(shapes.larger, ones))
        shapes.assemble(elements, value)
    return replace(graph, nodes=(*shapes.nodes, *graph.nodes))


def _checks(graph: Graph, facts: Facts) -> Checks:
    """The assumptions, and the requirements of the nodes that are no longer there to fail."""
    kept, zeros = set(map(repr, graph.nodes)), dict.fromkeys(facts.symbols, 0)
    checks: Checks = {}
    for condition, complaint in facts.checks.items():
        if complaint and complaint.subject not in kept:
            checks.setdefault(f"the sizes do not suit {complaint.subject}", []).append(condition)
        # That a product fits in 64 bits is true of any tensor, and cannot be computed in them.
        elif not complaint and evaluate(condition.dim, zeros) < _BEYOND_ANY_TENSOR:
            checks.setdefault(_REFUSAL, []).append(condition)
    return checks


def _checked_one(shapes: ShapeNodes, name: str, conditions: list[Condition]) -> Value:
    """A 1, from a Reshape that fails unless the conditions hold.

    Inference takes the result for an expression. So it folds the Reshape only where it knows the
    sizes, and can make a requirement of it.
    """
    count = 1 + is_positive(paired(maximum, [_excess(condition) for condition in conditions]))
    one = shapes.node("Reshape", shapes.constant([1]), shapes.size(count), name=name)
    return shapes.node("Shape", one)


def _excess(condition: Condition) -> Dim:
    """What is positive just when the condition fails."""
    if condition.relation == ">=":
        return -condition.dim
    distance = maximum(condition.dim, -condition.dim)
    return distance if condition.relation == "==" else 1 - distance


def _input_sizes(graph: Graph) -> list[Dim]:
    return [dim for value in graph.inputs for dim in value.shape or ()]


def _shape_tensors(graph: Graph) -> list[Value]:
    """The values that nothing gives but their `contents`."""
    needed = dict.fromkeys([*(v for node in graph.nodes for v in node.reads), *graph.outputs])
    given = set(graph.inputs)
    return [v for v in needed if not (v in given or v.constant or graph.producer(v))]
