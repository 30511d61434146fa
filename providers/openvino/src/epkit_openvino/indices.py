"""Checking indices, since OpenVINO answers one that is out of range with zeros, or worse."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from epkit_api import Array, Graph, Node, RunError, TensorType, Unsupported, Value
from epkit_api.dims import Shape, static
from epkit_openvino.rewrites.steps import default_version

_HARMLESS = ("Gather", "GatherBlockQuantized")
"""These touch no memory for a bad index, so it is enough to check after the run."""
INDEXED = (*_HARMLESS, "GatherElements", "GatherND", "ScatterElements", "ScatterND")
"""The operators whose second input indexes their first."""


class IndexCheck(NamedTuple):
    """Slots number the partition's inputs, and then the model's outputs."""

    node: str
    slot: int | None
    """Where the indices are, unless they are constant."""
    extremes: Sequence[int]
    """The least and the greatest of constant indices."""
    sizes: Sequence[int]
    """Those of the indexed axes, if they are static."""
    shape_slot: int | None
    """Otherwise, where the indexed tensor's shape is."""
    axis: int

    def can_precede_run(self, inputs: int) -> bool:
        return self.shape_slot is None and (self.slot is None or self.slot < inputs)

    def apply(self, slots: Sequence[Array]) -> None:
        indices = np.array(self.extremes) if self.slot is None else slots[self.slot]
        if not indices.size:
            return
        sizes = self.sizes if self.shape_slot is None else [int(slots[self.shape_slot][self.axis])]
        for position, size in enumerate(sizes):
            column = indices[..., position] if len(sizes) > 1 else indices
            low, high = int(column.min()), int(column.max())
            if low < -size or high >= size:
                raise RunError(
                    f"{self.node}: the index {low if low < -size else high} is out of range "
                    f"for an axis of size {size}"
                )


def why_unchecked(node: Node, *, computed_here: bool) -> str | None:
    """`computed_here` says whether OpenVINO would compute the node's indices too."""
    if node.op_type not in INDEXED:
        return None
    indices, sizes = node.reads[1], _indexed_sizes(node)
    is_static = sizes is not None and static(sizes) is not None
    if node.op_type not in _HARMLESS and (computed_here or not is_static):
        return "OpenVINO does not check indices, and these cannot be checked before it runs"
    if indices.constant and is_static:
        try:
            _static_check(node, 0).apply([indices.constant.read()])
        except RunError:
            return "an index is out of range, which OpenVINO would not report"
    return None


def with_checks(graph: Graph) -> tuple[Graph, list[IndexCheck]]:
    """The graph with the further outputs that the checks need, and the checks."""
    nodes, values = list(graph.nodes), [*graph.inputs, *graph.outputs]
    slots = {value: slot for slot, value in enumerate(values)}

    def slot_of(value: Value) -> int:
        if value not in slots:
            slots[value] = len(values)
            values.append(value)
        return slots[value]

    checks = []
    for node in graph.nodes:
        if node.op_type not in INDEXED:
            continue
        data, indices = node.reads[:2]
        if reason := why_unchecked(node, computed_here=graph.producer(indices) is not None):
            raise Unsupported(f"{node}: {reason}")
        if static(_indexed_sizes(node) or ()) is not None:
            if indices.constant is None:
                checks.append(_static_check(node, slot_of(indices)))
            continue
        shape = Value("indexed.shape", TensorType(np.dtype(np.int64), (len(data.shape or ()),)))
        nodes.append(Node("Shape", (data,), (shape,), version=default_version(graph)))
        slot, extremes = None, []
        if indices.constant is None:
            slot = slot_of(indices)
        elif (array := indices.constant.read()).size:
            extremes = [int(array.min()), int(array.max())]
        checks.append(IndexCheck(str(node), slot, extremes, (), slot_of(shape), _axis(node)))
    return replace(graph, nodes=tuple(nodes), outputs=tuple(values[len(graph.inputs) :])), checks


def _static_check(node: Node, slot: int) -> IndexCheck:
    return IndexCheck(str(node), slot, (), static(_indexed_sizes(node) or ()) or (), None, 0)


def _axis(node: Node) -> int:
    return int(node.attributes.get("axis", node.attributes.get("gather_axis", 0)))


def _indexed_sizes(node: Node) -> Shape | None:
    data, indices = (value.shape or () for value in node.reads[:2])
    if not node.op_type.endswith("ND"):
        return (data[_axis(node)],)
    first = node.attributes.get("batch_dims", 0)
    return data[first : first + indices[-1]] if isinstance(indices[-1], int) else None
