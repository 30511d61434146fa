"""Which nodes might meet an int64 that does not fit in the 32 bits that QNN gives it."""

import numpy as np

from epkit_api import Graph, Node, Value
from epkit_api.ops import Trait, has_trait

_INDEXING = "Gather GatherElements GatherND ScatterElements ScatterND".split()
_MAKING_INDICES = ("ArgMax", "ArgMin", "NonZero")
_CHOOSING = "Max Min Pad ReduceMax ReduceMin ScatterElements ScatterND TopK Where".split()
_NARROW = np.iinfo(np.int32)


def narrowed(graph: Graph) -> list[Node]:
    small: set[Value] = set()
    found = []
    for node in graph.nodes:
        reads_fit = all(value in small or _fits(value) for value in _operands(node))
        if _writes_small(node) and (reads_fit or node.is_a(*_MAKING_INDICES)):
            small.update(node.writes)
        if not (reads_fit and all(value in small or _fits(value) for value in node.writes)):
            found.append(node)
    return found


def _operands(node: Node) -> list[Value]:
    """Indices fit if they are valid, and the bounds of a slice are clamped."""
    if node.is_a("Slice"):
        return node.reads[:1]
    return [v for i, v in enumerate(node.reads) if not (i == 1 and node.is_a(*_INDEXING))]


def _writes_small(node: Node) -> bool:
    if node.is_a("Cast"):
        source = node.reads[0].dtype
        return source is not None and (np.can_cast(source, np.int32) or source == np.int64)
    if node.is_a("ReduceMax", "ReduceMin") and 0 in (node.reads[0].shape or ()):
        return False  # the extreme of nothing is the type's own
    accumulates = node.attributes.get("reduction", "none") != "none"
    keeps_values = has_trait(node, Trait.MOVING) or node.is_a(*_CHOOSING)
    return (keeps_values or node.is_a(*_MAKING_INDICES)) and not accumulates


def _fits(value: Value) -> bool:
    if value.dtype is None or value.dtype.kind not in "iu" or value.dtype.itemsize < 8:
        return True
    if value.constant is None:
        return False
    numbers = value.constant.read()
    return bool(numbers.min(initial=0) >= _NARROW.min and numbers.max(initial=0) <= _NARROW.max)
