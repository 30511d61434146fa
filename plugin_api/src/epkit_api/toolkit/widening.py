"""Computing a float16 graph in float32.

Values between widened nodes are not rounded, which only brings them nearer the exact result. Any
other node, a Cast among them, and every output still sees float16.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from epkit_api.graph import Constant, DType, ElementType, Graph, Node, TensorType, Value
from epkit_api.graph.recipes import from_half
from epkit_api.ops import Trait, has_trait, normalized

_HALF: DType = np.dtype(np.float16)
_FLOAT: DType = np.dtype(np.float32)

# A rounding that is left out could flip their result, or their meaning depends on the type.
_KEPT = frozenset(
    "Cast CastLike Ceil ConstantOfShape Equal Floor Greater GreaterOrEqual IsInf Less "
    "LessOrEqual Mod RandomNormalLike Round".split()
)


def widened(graph: Graph, is_wanted: Callable[[Node], bool]) -> Graph:
    """The graph with the wanted float16 nodes in float32, and casts around them."""
    wide: dict[Value, Value] = {}
    replacements = {}
    for node in graph.nodes:
        halves = [value for value in node.reads if value.dtype == _HALF]
        if not halves or not is_wanted(node) or not _may_widen(node):
            continue
        if _only_follows(node) and not any(v in wide and graph.producer(v) for v in halves):
            continue
        before = []
        for value in halves:
            if value not in wide:
                wide[value] = _wide(value)
                before += [] if value.constant else [_cast(node, value, wide[value])]
        results = [value for value in node.writes if value.dtype == _HALF]
        wide.update({value: _wide(value) for value in results})
        inputs, outputs = (
            tuple(v and wide.get(v, v) for v in vs) for vs in (node.inputs, node.outputs)
        )
        after = [_cast(node, wide[value], value) for value in results]
        replacements[node] = [*before, replace(node, inputs=inputs, outputs=outputs), *after]
    return graph.rewritten(replacements)


def was_float16(value: Value) -> bool:
    """Whether it is a constant that `widened` made."""
    return bool(
        value.constant and value.constant.recipe and value.constant.recipe.func is from_half
    )


def _only_follows(node: Node) -> bool:
    """Whether it gains nothing by itself, but must not force a rounding on its neighbours."""
    return has_trait(node, Trait.MOVING) or node.is_a(
        "IsNaN", "Pad", "Scatter", "ScatterElements", "ScatterND", "Trilu", "Where"
    )


def _may_widen(node: Node) -> bool:
    if node.is_a("Clip"):  # a missing bound is the type's largest number
        return node.input(1) is not None and node.input(2) is not None
    return node.op_type not in _KEPT and not node.op_type.endswith("uantizeLinear")


def _wide(value: Value) -> Value:
    half = value.constant
    if half is None:
        return Value(value.name, TensorType(_FLOAT, value.shape))
    return Value.of(value.name, Constant.derived(_FLOAT, half.shape, from_half, half))


def _cast(near: Node, source: Value, target: Value) -> Node:
    attributes = {"to": ElementType.FLOAT16 if target.dtype == _HALF else ElementType.FLOAT}
    return normalized(
        Node("Cast", (source,), (target,), attributes, "", 21, near.name, near.sources)
    )
