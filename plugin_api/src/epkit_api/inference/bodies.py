"""Types through If, Loop and Scan: into their bodies, and out again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from epkit_api.dims import Dim, Symbol, at_least, symbol, symbols_of
from epkit_api.graph import Graph, Node, OptionalType, SequenceType, TensorType, Type, Value
from epkit_api.inference.node_types import declared_kind, infer_types
from epkit_api.ops import Site

SimplifyBody: TypeAlias = Callable[[Graph, Sequence[Value]], Graph]
Types: TypeAlias = list[Type | None]

_INT64, _BOOL = np.dtype(np.int64), np.dtype(np.bool_)


def infer_bodies(site: Site, simplify: SimplifyBody, *, may_retry: bool) -> tuple[Node, Types]:
    """The node with simplified bodies, which hold the constants they read, and its output types.

    With `may_retry`, a loop's body is tried with the shapes that its state starts with. That can
    take two passes, so nested loops must not, or the cost would be exponential.
    """
    typer = _Typer(site, simplify, may_retry)
    node = site.node
    handlers = {"If": typer.branches, "Loop": typer.loop, "Scan": typer.scan}
    types = handlers[node.op_type]() if node.is_a(*handlers) else typer.other()
    captures = tuple(value for value in node.captures if value.constant is None)
    if len(types) < len(node.outputs):
        site.fail("it has {} outputs, but its body gives {}", len(node.outputs), len(types))
    typed = replace(node, attributes={**node.attributes, **typer.bodies}, captures=captures)
    return typed, types[: len(node.outputs)]


class _Typer:
    def __init__(self, site: Site, simplify: SimplifyBody, may_retry: bool) -> None:
        self.site, self.node = site, site.node
        self._simplify, self._may_retry = simplify, may_retry
        self.bodies: dict[str, Graph] = {}
        self._outer: frozenset[Symbol] = symbols_of(
            dim for v in self.node.reads for dim in (*(v.shape or ()), *(v.contents or ()))
        )

    def branches(self) -> Types:
        first, second = self._body("then_branch", []), self._body("else_branch", [])
        if len(first) != len(second):
            self.site.fail("its branches give {} and {} outputs", len(first), len(second))
        return [self._either(a, b) for a, b in zip(first, second, strict=True)]

    def loop(self) -> Types:
        declared = self.node.bodies["body"].inputs
        if len(declared) < 2:
            self.site.fail("its body must take the iteration and the condition")
        counter, condition = ((1,) if len(v.shape or ()) == 1 else () for v in declared[:2])
        head: Types = [TensorType(_INT64, counter), TensorType(_BOOL, condition)]
        state = [value.type if value else None for value in self.node.inputs[2:]]
        final, scanned = self._iterate(head, state, [], skip=1)
        trips = symbol()
        return final + [self._stacked(type_, trips, 0, may_be_empty=True) for type_ in scanned]

    def scan(self) -> Types:
        attributes = self.node.attributes
        if self.node.version < 9:
            return self.other()
        count = len(self.node.inputs) - attributes["num_scan_inputs"]
        axes = attributes.get("scan_input_axes") or [0] * attributes["num_scan_inputs"]
        length: Dim | None = None
        slices: Types = []
        for value, axis in zip(self.node.reads[count:], axes, strict=False):
            shape = value.shape
            if shape is not None:
                axis = self.site.axis(axis, len(shape))
                size = shape[axis]
                length = size if length is None else self.site.same(length, size, "scan lengths")
                shape = shape[:axis] + shape[axis + 1 :]
            slices.append(TensorType(value.dtype, shape))
        state = [value.type for value in self.node.reads[:count]]
        final, scanned = self._iterate([], state, slices, skip=0)
        length = symbol() if length is None else length
        empty = not at_least(length, 1).proved()
        axes = attributes.get("scan_output_axes") or [0] * len(scanned)
        pairs = zip(scanned, axes, strict=False)
        return final + [self._stacked(t, length, axis, may_be_empty=empty) for t, axis in pairs]

    def other(self) -> Types:
        for name, body in self.node.bodies.items():
            own = body.inputs[: len(body.inputs) - len(self.node.captures)]
            self._body(name, [declared_kind(value.type) for value in own])
        return infer_types(self.node, self.site.facts)

    def _body(self, name: str, types: Types) -> Types:
        body, captures = self.node.bodies[name], self.node.captures
        if len(body.inputs) != len(types) + len(captures):
            taken = len(body.inputs) - len(captures)
            self.site.fail("its {} takes {} inputs, but is given {}", name, taken, len(types))
        inputs = [Value(v.name, type_) for v, type_ in zip(body.inputs, types, strict=False)]
        inputs += [value if value.constant else replace(value) for value in captures]
        self.bodies[name] = self._simplify(body, inputs)
        return [value.type for value in self.bodies[name].outputs]

    def _iterate(self, head: Types, state: Types, tail: Types, skip: int) -> tuple[Types, Types]:
        """The types of the final state and of one iteration's other outputs."""
        if self._may_retry:
            outputs = self._body("body", head + state + tail)[skip:]
            if outputs[: len(state)] == state and all(map(_is_exact, state)):
                return state, outputs[len(state) :]
        # An optional state may arrive as its element, and the reverse.
        loose = [
            declared_kind(type_) if not isinstance(type_, OptionalType) else None for type_ in state
        ]
        outputs = self._body("body", head + loose + tail)[skip:]
        if len(outputs) < len(state):
            self.site.fail("it carries {} values, but its body gives {}", len(state), len(outputs))
        return [declared_kind(t) for t in outputs[: len(state)]], outputs[len(state) :]

    def _either(self, a: Type | None, b: Type | None) -> Type | None:
        if not isinstance(a, TensorType) or not isinstance(b, TensorType):
            return a if str(a) == str(b) and not isinstance(a, TensorType) else None
        dtype = (
            a.dtype if a.dtype is not None and b.dtype is not None and a.dtype == b.dtype else None
        )
        if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
            return TensorType(dtype)
        pairs = zip(a.shape, b.shape, strict=True)
        return TensorType(
            dtype, tuple(x if x == y and self._is_outer(x) else symbol() for x, y in pairs)
        )

    def _stacked(
        self, item: Type | None, count: Dim, axis: int, *, may_be_empty: bool
    ) -> Type | None:
        if not isinstance(item, TensorType) or item.shape is None:
            return declared_kind(item)
        # With no iteration to look at, a run gives 0 for every size that is not a plain number.
        shape = [
            dim if isinstance(dim, int) or (self._is_outer(dim) and not may_be_empty) else symbol()
            for dim in item.shape
        ]
        shape.insert(self.site.axis(axis, len(shape) + 1), count)
        return TensorType(item.dtype, tuple(shape))

    def _is_outer(self, dim: Dim) -> bool:
        return symbols_of([dim]) <= self._outer


def _is_exact(type_: Type | None) -> bool:
    return isinstance(type_, TensorType | SequenceType)
