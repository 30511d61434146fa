"""Detours that exporters take, each of which would cost a device a launch or more.

The nodes made here are only lowered, and take their shapes from their outputs.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from epkit_api.graph import Constant, Graph, Node, TensorType, Value
from epkit_api.lowering.elements import INT64
from epkit_api.toolkit.views import Buffer, View

Replacements: TypeAlias = dict[Node, list[Node]]


def with_shortcuts(graph: Graph) -> Graph:
    replacements: Replacements = {}
    for node in graph.nodes:
        if shortcut := _SHORTCUTS.get(node.op_type):
            replacements.update(shortcut(graph, node) or {})
    return graph.rewritten(replacements)


def _gather_of_everything(graph: Graph, node: Node) -> Replacements | None:
    """A GatherND at each element's own coordinates, in order, is a Reshape."""
    (table, indices), shape = node.reads, node.output.shape
    tuples = graph.producer(indices)
    if node.attributes.get("batch_dims") or not (tuples and tuples.is_a("Concat")):
        return None
    if shape is None or tuples.attributes["axis"] not in (-1, len(shape)):
        return None
    axes = []
    for part in tuples.reads:
        counts = _as_counting(graph, part)
        if counts is None or counts.shape != (*shape, 1):
            return None
        axes += [axis for axis, size in enumerate(shape) if size != 1 and counts.strides[axis] == 1]
    is_whole = len(axes) == len(tuples.reads) and tuple(shape[axis] for axis in axes) == table.shape
    if not is_whole or axes != [axis for axis, size in enumerate(shape) if size != 1]:
        return None
    return {node: [replace(node, op_type="Reshape", inputs=(table,), attributes={})]}


def _as_counting(graph: Graph, value: Value) -> View | None:
    """The value as a view of 0, 1, 2 and so on, along one of its axes."""
    node, shape = graph.producer(value), value.shape
    if node is None or shape is None:
        return None
    if node.is_a("Range"):
        counts = (node.reads[0].contents, node.reads[2].contents) == ((0,), (1,))
        return View.dense(Buffer("arena"), INT64, shape) if counts else None
    source = _as_counting(graph, node.reads[0]) if node.is_a("Expand", "Unsqueeze") else None
    return source and (
        source.broadcast_to(shape) if node.is_a("Expand") else source.reshaped(shape)
    )


def _gather_before_repeating(graph: Graph, node: Node) -> Replacements | None:
    """Rows whose indices are repeated are fetched once."""
    table, spread = node.reads[0], graph.producer(node.reads[1])
    if node.domain or node.attributes["axis"] or not (spread and spread.is_a("Expand")):
        return None
    few = spread.reads[0]
    if few.shape is None or not table.shape or few.contents is not None:
        return None
    rows = Value(node.output.name, TensorType(table.dtype, (*few.shape, *table.shape[1:])))
    gather = replace(node, inputs=(table, few), outputs=(rows,))
    return {node: [gather, replace(spread, inputs=(rows,), outputs=node.outputs)]}


def _attention_without_idle_bias(graph: Graph, node: Node) -> Replacements | None:
    """Where nothing is hidden, some exports still add a mask that is 0 everywhere."""
    bias, other = node.inputs[4:]
    constant = _source_of(graph, bias) if bias else None
    if constant is None or constant.read().any():
        return None
    return {node: [replace(node, inputs=(*node.inputs[:4], other, None))]}


def _source_of(graph: Graph, value: Value) -> Constant | None:
    """The constant that all of the value's elements come from."""
    node = graph.producer(value)
    if node and node.is_a("Expand"):
        return _source_of(graph, node.reads[0])
    if node and node.is_a("Where") and (condition := _source_of(graph, node.reads[0])):
        return _source_of(graph, node.reads[1]) if condition.read().all() else None
    return value.constant


def _one_bias_for_two_convolutions(graph: Graph, node: Node) -> Replacements | None:
    """A pointwise one is a product, which adds a bias for nothing."""
    branches = [graph.producer(value) for value in node.reads if graph.sole_consumer(value)]
    convolutions = [each for each in branches if each and each.is_a("Conv") and each.input(2)]
    biases = [constant for each in convolutions if (constant := each.reads[2].constant)]
    if len(biases) != 2 or any(value.shape != node.output.shape for value in node.reads):
        return None
    giver, taker = sorted(convolutions, key=_is_pointwise)
    with np.errstate(all="ignore"):
        total = biases[0].read() + biases[1].read()
    if not _is_pointwise(taker) or not np.isfinite(total).all():
        return None
    both = Value.of(taker.reads[2].name, Constant.of(total, ("sum", biases[0].key, biases[1].key)))
    return {
        giver: [replace(giver, inputs=giver.inputs[:2])],
        taker: [replace(taker, inputs=(*taker.inputs[:2], both))],
    }


def _is_pointwise(conv: Node) -> bool:
    (x, filters), shape = conv.reads[:2], conv.output.shape or ()
    return set((filters.shape or ())[2:]) == {1} and (x.shape or ())[2:] == shape[2:]


_SHORTCUTS: dict[str, Callable[[Graph, Node], Replacements | None]] = {
    "Add": _one_bias_for_two_convolutions,
    "Gather": _gather_before_repeating,
    "GatherND": _gather_of_everything,
    "ScaledDotProduct": _attention_without_idle_bias,
}
