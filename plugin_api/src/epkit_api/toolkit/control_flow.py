"""What If, Loop, Scan and SequenceMap do around their bodies, whoever runs those."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from epkit_api.errors import RunError
from epkit_api.graph import Array, Node, Value

Body: TypeAlias = Callable[[list[Any]], Sequence[Any]]
"""Runs a nested graph on host values. It must not reuse the memory of what it returned."""


def is_control_flow(node: Node) -> bool:
    return node.is_a(*_RUNNERS)


def run_control_flow(node: Node, values: Sequence[Any], bodies: Mapping[str, Body]) -> list[Any]:
    """Run the node on `values`, its inputs and then its captures. A result may be one of them."""
    inputs, captures = list(values[: len(node.inputs)]), list(values[len(node.inputs) :])
    return _RUNNERS[node.op_type](node, inputs, captures, bodies)[: len(node.outputs)]


def _if(
    node: Node, inputs: list[Any], captures: list[Any], bodies: Mapping[str, Body]
) -> list[Any]:
    return list(bodies["then_branch" if _scalar(node, inputs[0]) else "else_branch"](captures))


def _loop(
    node: Node, inputs: list[Any], captures: list[Any], bodies: Mapping[str, Body]
) -> list[Any]:
    limit, condition, *state = inputs + [None] * (2 - len(inputs))
    graph = node.bodies["body"]
    counter_shape, condition_shape = (
        (1,) if v.shape and len(v.shape) == 1 else () for v in graph.inputs[:2]
    )
    going = condition is None or bool(_scalar(node, condition))
    rows = []
    for trip in itertools.count() if limit is None else range(_scalar(node, limit)):
        if not going:
            break
        head = [np.full(counter_shape, trip, np.int64), np.full(condition_shape, True)]
        condition, *results = bodies["body"](head + state + captures)
        going = bool(_scalar(node, condition))
        state = results[: len(state)]
        if len(results) > len(state):
            rows.append(results[len(state) :])
    scanned = graph.outputs[1 + len(state) :]
    return state + [_stack(node, [row[i] for row in rows], v, 0) for i, v in enumerate(scanned)]


def _scan(
    node: Node, inputs: list[Any], captures: list[Any], bodies: Mapping[str, Body]
) -> list[Any]:
    if node.version < 9:
        return _scan_batches(node, inputs, captures, bodies["body"])
    return _scan_once(node, inputs, captures, bodies["body"])


def _scan_once(node: Node, inputs: list[Any], captures: list[Any], body: Body) -> list[Any]:
    def per_tensor(*names: str) -> "itertools.chain[int]":
        given = next((node.attributes[name] for name in names if name in node.attributes), ())
        return itertools.chain(given, itertools.repeat(0))

    count = len(inputs) - node.attributes["num_scan_inputs"]
    state = inputs[:count]
    reading = per_tensor("scan_input_axes"), per_tensor("scan_input_directions", "directions")
    scans = [
        np.moveaxis(array, axis, 0)[:: -1 if backward else 1]
        for array, axis, backward in zip(inputs[count:], *reading, strict=False)
    ]
    if len({len(scan) for scan in scans}) > 1:
        raise RunError(f"{node}: its scan inputs differ in length: {[len(s) for s in scans]}")
    rows = []
    for step in range(len(scans[0])):
        results = list(body(state + [scan[step, ...].copy() for scan in scans] + captures))
        state = results[:count]
        rows.append(results[count:])
    writing = per_tensor("scan_output_axes"), per_tensor("scan_output_directions")
    scanned = zip(node.bodies["body"].outputs[count:], *writing, strict=False)
    return state + [
        _stack(node, [row[i] for row in rows][:: -1 if backward else 1], value, axis)
        for i, (value, axis, backward) in enumerate(scanned)
    ]


def _scan_batches(node: Node, inputs: list[Any], captures: list[Any], body: Body) -> list[Any]:
    """Opset 8's Scan, whose tensors have a batch axis and whose rows may end early."""
    lengths, *tensors = inputs
    count = len(tensors) - node.attributes["num_scan_inputs"]
    batch, longest = tensors[count].shape[:2]
    rows = []
    for row in range(batch):
        length = longest if lengths is None else int(lengths[row])
        if not 0 < length <= longest:
            raise RunError(f"{node}: a sequence length is {length}, expected 1 to {longest}")
        state = [tensor[row, ...].copy() for tensor in tensors[:count]]
        results = _scan_once(
            node, state + [t[row, :length] for t in tensors[count:]], captures, body
        )
        padding = [(0, longest - length)]
        rows.append(
            results[:count]
            + [np.pad(r, padding + [(0, 0)] * (r.ndim - 1)) for r in results[count:]]
        )
    outputs = node.bodies["body"].outputs
    return [_stack(node, [row[i] for row in rows], value, 0) for i, value in enumerate(outputs)]


def _sequence_map(
    node: Node, inputs: list[Any], captures: list[Any], bodies: Mapping[str, Body]
) -> list[Any]:
    lengths = [len(item) for item in inputs if isinstance(item, list)]
    if len(set(lengths)) > 1:
        raise RunError(f"{node}: its sequences differ in length: {lengths}")
    rows = [
        bodies["body"]([item[at] if isinstance(item, list) else item for item in inputs] + captures)
        for at in range(lengths[0])
    ]
    return [[row[index] for row in rows] for index in range(len(node.outputs))]


def _scalar(node: Node, array: Array) -> int:
    if array.size != 1:
        raise RunError(f"{node}: expected one element, got the shape {list(array.shape)}")
    return int(array.item())


def _stack(node: Node, items: list[Array], declared: Value, axis: int) -> Array:
    if not items:
        shape = [dim if isinstance(dim, int) else 0 for dim in declared.shape or ()]
        shape.insert(axis % (len(shape) + 1), 0)
        return np.zeros(shape, np.float32 if declared.dtype is None else declared.dtype)
    if len(shapes := {item.shape for item in items}) > 1:
        found = [list(shape) for shape in sorted(shapes)[:2]]
        raise RunError(f"{node}: '{declared.name}' must keep one shape, but had {found}")
    return np.stack(items, axis)


_RUNNERS = {"If": _if, "Loop": _loop, "Scan": _scan, "SequenceMap": _sequence_map}
