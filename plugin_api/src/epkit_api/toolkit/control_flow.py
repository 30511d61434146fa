"""What If, Loop, Scan, SequenceMap and the searches do around their bodies, whoever runs those."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from epkit_api.dims import Symbol, as_symbol, evaluate, symbols_of
from epkit_api.errors import RunError
from epkit_api.graph import Array, Node, Value
from epkit_api.toolkit.signature import is_tensor

Body: TypeAlias = Callable[[list[Any]], Sequence[Any]]
"""Runs a nested graph on host values. It must not reuse the memory of what it returned."""


class Trips(NamedTuple):
    """A loop that runs at least once. Its body takes these four lists, in order."""

    head: list[Array]
    """A Loop's counter and condition. A Scan has neither."""
    state: list[Any]
    scans: list[Array]
    """Each trip takes the next item along their first axis."""
    captures: list[Any]
    limit: int | None


class Repeated(NamedTuple):
    state: list[Any]
    stacked: list[Array]
    """The body's other results, with the trips as their first axis."""


Repeat: TypeAlias = Callable[[Trips], Repeated | None]
"""Runs all of a loop's trips in a faster way of a provider's own, or declines with None."""


class _Bodies(NamedTuple):
    by_name: Mapping[str, Body]
    repeat: Repeat | None


def is_control_flow(node: Node) -> bool:
    return node.is_a(*_RUNNERS) or _is_search(node)


def run_control_flow(
    node: Node, values: Sequence[Any], bodies: Mapping[str, Body], repeat: Repeat | None = None
) -> list[Any]:
    """Run the node on `values`, its inputs and then its captures. A result may be one of them."""
    inputs, captures = list(values[: len(node.inputs)]), list(values[len(node.inputs) :])
    if _is_search(node):
        from epkit_api.toolkit.search import run_search

        return run_search(node, inputs, captures, bodies)[: len(node.outputs)]
    return _RUNNERS[node.op_type](node, inputs, captures, _Bodies(bodies, repeat))[
        : len(node.outputs)
    ]


def _is_search(node: Node) -> bool:
    if not node.domain:  # which spares a start from stored plans the operators' definitions
        return False
    from epkit_api.ops.semantics.searches import is_search

    return is_search(node)


def _if(node: Node, inputs: list[Any], captures: list[Any], bodies: _Bodies) -> list[Any]:
    taken = "then_branch" if _scalar(node, inputs[0], "the condition") else "else_branch"
    return list(bodies.by_name[taken](captures))


def _loop(node: Node, inputs: list[Any], captures: list[Any], bodies: _Bodies) -> list[Any]:
    limit, condition, *state = inputs + [None] * (2 - len(inputs))
    graph, count = node.bodies["body"], len(state)
    counter_shape, condition_shape = (
        (1,) if len(value.shape or ()) == 1 else () for value in graph.inputs[:2]
    )
    going = condition is None or _scalar(node, condition, "the condition")
    most = None if limit is None else _scalar(node, limit, "the limit")
    if bodies.repeat and going and (most is None or most > 0):
        head = [np.zeros(counter_shape, np.int64), np.full(condition_shape, True)]
        if repeated := bodies.repeat(Trips(head, state, [], captures, most)):
            return repeated.state + repeated.stacked
    rows = []
    for trip in itertools.count() if most is None else range(most):
        if not going:
            break
        head = [np.full(counter_shape, trip, np.int64), np.full(condition_shape, True)]
        condition, *results = bodies.by_name["body"](head + state + captures)
        # The body can end the loop even if the node has no condition. ONNX's text says otherwise,
        # but ONNX Runtime does this, and a loop with no limit could not end without it.
        going = _scalar(node, condition, "the body's condition")
        state = results[:count]
        if len(results) > count:
            rows.append(results[count:])
    fed = [None, None, *state, *captures]
    return state + [
        _stack(node, value, [row[index] for row in rows], 0, fed)
        for index, value in enumerate(graph.outputs[1 + count :])
    ]


def _scan(node: Node, inputs: list[Any], captures: list[Any], bodies: _Bodies) -> list[Any]:
    if node.version < 9:
        return _scan_batches(node, inputs, captures, bodies.by_name["body"])
    count = len(inputs) - node.attributes["num_scan_inputs"]
    reading = _per_tensor(node, "scan_input_axes"), _per_tensor(node, "scan_input_directions")
    scans = [
        np.moveaxis(array, _axis(node, axis, array.ndim), 0)[:: -1 if backward else 1]
        for array, axis, backward in zip(inputs[count:], *reading, strict=False)
    ]
    writing = _per_tensor(node, "scan_output_axes"), _per_tensor(node, "scan_output_directions")
    length, *others = {len(scan) for scan in scans}
    trips = Trips([], inputs[:count], scans, captures, length)
    if bodies.repeat and length and not others and (repeated := bodies.repeat(trips)):
        return repeated.state + [
            np.moveaxis(array[:: -1 if backward else 1], 0, _axis(node, axis, array.ndim))
            for array, axis, backward in zip(repeated.stacked, *writing, strict=False)
        ]
    state, rows = _steps(node, inputs[:count], scans, captures, bodies.by_name["body"])
    fed = [*state, *[_blank(scan.shape[1:], scan) for scan in scans], *captures]
    scanned = zip(node.bodies["body"].outputs[count:], *writing, strict=False)
    return state + [
        _stack(node, value, [row[index] for row in rows][:: -1 if backward else 1], axis, fed)
        for index, (value, axis, backward) in enumerate(scanned)
    ]


def _scan_batches(node: Node, inputs: list[Any], captures: list[Any], body: Body) -> list[Any]:
    """Opset 8's Scan, whose tensors have a batch axis and whose rows may end early."""
    given, *tensors = inputs
    count = len(tensors) - node.attributes["num_scan_inputs"]
    batch, longest = tensors[count].shape[:2]
    lengths = [longest] * batch if given is None else given.ravel().tolist()
    if {len(lengths), *map(len, tensors)} != {batch}:
        raise RunError(f"{node}: its inputs differ in batch size")
    finals, rows = [], []
    for row, length in enumerate(lengths):
        if not 0 <= length <= longest:
            raise RunError(f"{node}: the length {length} is out of range for {longest} steps")
        scanned = zip(tensors[count:], _per_tensor(node, "directions"), strict=False)
        scans = [tensor[row, :length][:: -1 if backward else 1] for tensor, backward in scanned]
        state = [tensor[row, ...].copy() for tensor in tensors[:count]]
        final, steps = _steps(node, state, scans, captures, body)
        finals.append(final)
        rows += steps
    fed = [_blank(t.shape[1 if i < count else 2 :], t) for i, t in enumerate(tensors)] + captures
    outputs = node.bodies["body"].outputs
    results = [
        _stack(node, value, [final[index] for final in finals], 0, fed) if batch else tensors[index]
        for index, value in enumerate(outputs[:count])
    ]
    was_run = np.arange(longest) < np.reshape(lengths, (batch, 1))
    for index, value in enumerate(outputs[count:]):
        stacked = _stack(node, value, [row[index] for row in rows], 0, fed)
        results.append(_blank((batch, longest, *stacked.shape[1:]), stacked).copy())
        results[-1][was_run] = stacked
    return results


def _steps(
    node: Node, state: list[Any], scans: list[Array], captures: list[Any], body: Body
) -> tuple[list[Any], list[list[Any]]]:
    """The final state, and the other results of each step along the scans' first axis."""
    if len({len(scan) for scan in scans}) > 1:
        raise RunError(f"{node}: its scan inputs differ in length: {[len(s) for s in scans]}")
    count, rows = len(state), []
    for step in range(len(scans[0])):
        results = list(body(state + [scan[step, ...].copy() for scan in scans] + captures))
        state = results[:count]
        rows.append(results[count:])
    return state, rows


def _sequence_map(node: Node, inputs: list[Any], captures: list[Any], bodies: _Bodies) -> list[Any]:
    lengths = [len(item) for item in inputs if isinstance(item, list)]
    if len(set(lengths)) != 1:
        raise RunError(f"{node}: expected sequences of one length, got the lengths {lengths}")
    rows = [
        bodies.by_name["body"](
            [item[at] if isinstance(item, list) else item for item in inputs] + captures
        )
        for at in range(lengths[0])
    ]
    return [[row[index] for row in rows] for index in range(len(node.outputs))]


def _per_tensor(node: Node, attribute: str) -> Iterator[int]:
    return itertools.chain(node.attributes.get(attribute, ()), itertools.repeat(0))


def _scalar(node: Node, array: Array, what: str) -> int:
    if array.size != 1:
        raise RunError(f"{node}: {what} must have one element, but has shape {list(array.shape)}")
    return int(array.item())


def _axis(node: Node, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise RunError(f"{node}: axis {axis} is out of range for rank {rank}")
    return axis % rank


def _blank(shape: tuple[int, ...], like: Array) -> Array:
    """Zeros, or empty strings, that take no memory."""
    return np.broadcast_to(np.array("" if like.dtype.hasobject else 0, like.dtype), shape)


def _stack(node: Node, output: Value, items: list[Array], axis: int, fed: list[Any]) -> Array:
    """What the iterations gave for one of the body's outputs. `fed` is like the body's inputs."""
    if not items:
        shape = _shape_without_running(node, output, fed)
        shape.insert(axis % (len(shape) + 1), 0)
        return np.empty(shape, np.float32 if output.dtype is None else output.dtype)
    if not all(isinstance(item, np.ndarray) for item in items):
        raise RunError(f"{node}: '{output.name}' must be a tensor, to be stacked")
    if len(kinds := dict.fromkeys((item.dtype, item.shape) for item in items)) > 1:
        found = " and ".join(f"{dtype}{list(shape)}" for dtype, shape in list(kinds)[:2])
        raise RunError(f"{node}: '{output.name}' must keep one type and shape, but was {found}")
    return np.stack(items, _axis(node, axis, items[0].ndim + 1))


def _shape_without_running(node: Node, output: Value, fed: list[Any]) -> list[int]:
    """The output's shape as far as the body's inputs tell it, with 0 for any other size."""
    sizes: dict[Symbol, int] = {}
    for value, item in zip(node.bodies["body"].inputs, fed, strict=True):
        if is_tensor(item):
            pairs = list(zip(value.shape or (), item.shape, strict=False))
            if value.contents:
                pairs += zip(value.contents, item.ravel().tolist(), strict=False)
            sizes.update({bare: size for dim, size in pairs if (bare := as_symbol(dim))})
    return [
        max(evaluate(dim, sizes), 0) if symbols_of([dim]) <= sizes.keys() else 0
        for dim in output.shape or ()
    ]


_RUNNERS = {"If": _if, "Loop": _loop, "Scan": _scan, "SequenceMap": _sequence_map}
