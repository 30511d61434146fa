"""Finding out before a run, from the inputs alone, whether OpenVINO can be given its sizes."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from epkit_api import Array, EpkitError, Graph
from epkit_api.dims import Dim, Facts, as_symbol, bounds, compile_dims, evaluate, symbols_of
from epkit_api.dims.plain import DimReader, DimWriter, Plain
from epkit_api.inference import Evaluate, Simplifier
from epkit_api.toolkit.signature import Signature
from epkit_openvino.size_limits import limits_of


class Obstacle(NamedTuple):
    cause: str
    empty_outputs: list[list[int]] | None
    """The outputs' shapes, if none of them has an element."""


class _Place(NamedTuple):
    """Where a symbol's value is: in an input's shape, or among its elements."""

    input: int
    position: int
    is_element: bool

    def read(self, inputs: Sequence[Array]) -> int:
        array = inputs[self.input]
        return int(array.flat[self.position] if self.is_element else array.shape[self.position])


class SizeCheck:
    def __init__(self, described: Plain) -> None:
        reader = DimReader(described["table"])
        dims = reader.dims(dim for dim, _ in described["places"])
        self._symbols = [bare for dim in dims for bare in symbols_of([dim])]
        self._places = [_Place(*place) for _, place in described["places"]]
        self._facts = reader.facts(described["facts"])
        self._limits = compile_dims([reader.dim(dim) for dim, _ in described["limits"]])
        self._causes: list[str] = [cause for _, cause in described["limits"]]
        self._outputs = [reader.dims(shape) for shape in described["outputs"]]
        self._last_passed: list[int] | None = None

    def obstacle(self, inputs: Sequence[Array]) -> Obstacle | None:
        """Raises InvalidArgument for sizes that ONNX forbids, since OpenVINO lets many pass."""
        numbers = [place.read(inputs) for place in self._places]
        if numbers == self._last_passed:
            return None
        sizes = dict(zip(self._symbols, numbers, strict=True))
        is_exact = self._facts.check(sizes)
        for cause, number in zip(self._causes, self._limits(sizes), strict=True):
            if number < 1:
                shapes = [[evaluate(dim, sizes) for dim in shape] for shape in self._outputs]
                are_empty = is_exact and all(min(shape, default=1) == 0 for shape in shapes)
                return Obstacle(cause, shapes if are_empty else None)
        self._last_passed = numbers
        return None


def describe_sizes(partition: Graph, plain_path: Evaluate | None) -> Plain:
    """What a SizeCheck needs, as data that is stored with the blob. None if all is static."""
    if not any(value.symbols for value in partition.inputs):
        return None
    inferred, facts = _inferred_again(partition, plain_path)
    places = _places(partition) | _places(inferred)
    shown, writer = symbols_of(places), DimWriter()
    limits = _limits(inferred) | _limits(partition)
    shapes = [value.shape or () for value in inferred.outputs]
    return {
        "places": [[writer.dim(dim), place] for dim, place in places.items()],
        "facts": writer.facts(facts),
        "limits": [[writer.dim(d), why] for d, why in limits.items() if symbols_of([d]) <= shown],
        # A shape that the inputs do not tell passes for a scalar's, which is never empty.
        "outputs": [writer.dims(shape if symbols_of(shape) <= shown else ()) for shape in shapes],
        "table": writer.table,
    }


def _inferred_again(partition: Graph, plain_path: Evaluate | None) -> tuple[Graph, Facts]:
    """In terms of the partition's own inputs, which may show only half of a height, say."""
    if plain_path:
        signature = Signature(partition.inputs)
        facts, infer = Facts(signature.symbols), Simplifier(evaluate=plain_path, max_rewrites=0)
        with contextlib.suppress(EpkitError):  # what it assumed led to a contradiction
            return infer(partition, signature.inputs, facts), facts
    return partition, Facts()


def _limits(graph: Graph) -> dict[Dim, str]:
    """Each limit that may be broken, with a message about the first node that has it."""
    limits: dict[Dim, str] = {}
    for node in graph.nodes:
        for dim, reason in limits_of(node):
            if dim not in limits and bounds(dim)[0] < 1:
                limits[dim] = f"{node}: {reason}"
    return limits


def _places(graph: Graph) -> dict[Dim, _Place]:
    """Of the bare symbols that the inputs show."""
    return {
        dim: _Place(index, position, is_element)
        for is_element in (True, False)
        for index, value in enumerate(graph.inputs)
        for position, dim in enumerate((value.contents if is_element else value.shape) or ())
        if as_symbol(dim)
    }
