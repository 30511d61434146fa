"""Types through If, Loop, Scan, SequenceMap and the searches: into their bodies, and out again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from epkit_api.dims import Dim, as_symbol, at_least, maximum, symbol, symbols_of
from epkit_api.graph import Graph, Node, OptionalType, SequenceType, TensorType, Type, Value
from epkit_api.inference.node_types import declared_kind, infer_types
from epkit_api.ops import Site
from epkit_api.ops.semantics.searches import fixed_sizes, is_search, own_inputs, takes_one_token
from epkit_api.ops.semantics.trips import trip_count

SimplifyBody: TypeAlias = Callable[[Graph, Sequence[Value]], Graph]
Types: TypeAlias = list[Type | None]

_INT64, _BOOL = np.dtype(np.int64), np.dtype(np.bool_)
_ATTEMPTS = 3


def infer_bodies(site: Site, simplify: SimplifyBody, *, may_retry: bool) -> tuple[Node, Types]:
    """The node with simplified bodies, which hold the constants they read, and its output types.

    With `may_retry`, a loop's body is tried with the shapes that its state starts with, and again
    without the sizes that turn out to change. Nested loops must not, or the cost would be
    exponential.
    """
    typer = _Typer(site, simplify, may_retry)
    node = site.node
    handlers = {
        "If": typer.branches,
        "Loop": typer.loop,
        "Scan": typer.scan,
        "SequenceMap": typer.sequence_map,
    }
    types = infer_types(node, site.facts)  # also checks the inputs' dtypes
    if node.is_a(*handlers):
        types = handlers[node.op_type]()
    elif is_search(node):
        typer.search()
    else:
        typer.as_declared()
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
        self._outer = symbols_of(dim for value in self.node.reads for dim in _dims_of(value))

    def branches(self) -> Types:
        first, second = self._body("then_branch", []), self._body("else_branch", [])
        if len(first) != len(second):
            self.site.fail("its branches give {} and {} outputs", len(first), len(second))
        return [self._outside(self._either(a, b)) for a, b in zip(first, second, strict=True)]

    def loop(self) -> Types:
        declared = self.node.bodies["body"].inputs
        if len(declared) < 2:
            self.site.fail("its body must take the iteration and the condition")
        counter, condition = ((1,) if len(v.shape or ()) == 1 else () for v in declared[:2])
        head: Types = [TensorType(_INT64, counter), TensorType(_BOOL, condition)]
        state = [value.type if value else None for value in self.node.inputs[2:]]
        final, scanned = self._iterate(head, state, [], skip=1)
        trips = trip_count(self.node, self.bodies["body"])
        return final + [self._stacked(type_, trips, 0) for type_ in scanned]

    def scan(self) -> Types:
        site, first = self.site, int(self.node.version < 9)
        tensors = [site.value(index) for index in range(first, len(self.node.inputs))]
        scans = self.node.attributes["num_scan_inputs"]
        if not 1 <= scans <= len(tensors):
            site.fail("its num_scan_inputs is {}, but it has {} tensors", scans, len(tensors))
        types, count = [value.type for value in tensors], len(tensors) - scans
        if self.node.version < 9:
            return self._scan_batches(types, count)
        self._per_tensor("scan_input_directions", scans)
        axes = self._per_tensor("scan_input_axes", scans)
        length, slices = self._sliced(types[count:], axes, "the scan inputs' lengths")
        final, scanned = self._iterate([], types[:count], slices, skip=0)
        self._per_tensor("scan_output_directions", len(scanned))
        pairs = zip(scanned, self._per_tensor("scan_output_axes", len(scanned)), strict=True)
        return final + [self._stacked(type_, length, axis) for type_, axis in pairs]

    def sequence_map(self) -> Types:
        types = [self.site.value(index).type for index in range(len(self.node.inputs))]
        if isinstance(types[0], TensorType):
            self.site.fail("its first input must be a sequence, but is {}", types[0])
        items = [declared_kind(t.element) if isinstance(t, SequenceType) else t for t in types]
        return [SequenceType(declared_kind(type_)) for type_ in self._body("body", items)]

    def search(self) -> None:
        """The subgraphs keep the declared sizes that the search reads, and checks at each step."""
        for name in self.node.bodies:
            types = [_as_searched(value.type) for value in own_inputs(self.node, name)]
            if name == "decoder" and "encoder" in self.node.bodies and takes_one_token(self.node):
                types[0] = TensorType(self.node.bodies[name].inputs[0].dtype, (symbol(), 1))
            self._body(name, types)

    def as_declared(self) -> None:
        """Type the bodies of an operator of which it is not known how it feeds them."""
        for name in self.node.bodies:
            self._body(name, [declared_kind(value.type) for value in own_inputs(self.node, name)])

    def _scan_batches(self, types: Types, count: int) -> Types:
        """Opset 8's Scan, whose tensors have a batch axis and whose rows may end early."""
        self._per_tensor("directions", len(types) - count)
        batch, rows = self._sliced(types, [0] * len(types), "the batch sizes")
        length, slices = self._sliced(rows[count:], [0] * len(rows), "the scan inputs' lengths")
        final, scanned = self._iterate([], rows[:count], slices, skip=0)
        scanned = [self._stacked(type_, symbol(), 0) for type_ in scanned]
        return [_with_front(type_, (batch,), 0) for type_ in final] + [
            _with_front(type_, (batch, length), 1) for type_ in scanned
        ]

    def _per_tensor(self, attribute: str, count: int) -> Sequence[int]:
        numbers: Sequence[int] = self.node.attributes.get(attribute) or [0] * count
        if len(numbers) != count:
            self.site.fail(
                "its {} must have {} entries, but is {}", attribute, count, list(numbers)
            )
        return numbers

    def _sliced(self, types: Types, axes: Sequence[int], what: str) -> tuple[Dim, Types]:
        """The size that the tensors share along their axes, and their types without those."""
        shared: Dim | None = None
        slices: Types = []
        for type_, axis in zip(types, axes, strict=False):
            if isinstance(type_, TensorType) and (shape := type_.shape) is not None:
                axis = self.site.axis(axis, len(shape))
                shared = (
                    shape[axis] if shared is None else self.site.same(shared, shape[axis], what)
                )
                type_ = TensorType(type_.dtype, shape[:axis] + shape[axis + 1 :])
            slices.append(type_)
        return symbol() if shared is None else shared, slices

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
        given, needed = len(self.node.bodies["body"].outputs), skip + len(state)
        if given < needed:
            self.site.fail("its body must give at least {} outputs, but gives {}", needed, given)

        def iterate_once(before: Types) -> tuple[Types, Types]:
            outputs = self._body("body", head + before + tail)
            return list(map(self._either, before, outputs[skip:needed])), outputs[needed:]

        for _ in range(_ATTEMPTS if self._may_retry else 0):
            wider, scanned = iterate_once(state)
            if wider == state:
                return list(map(self._outside, state)), scanned
            state = wider
        return iterate_once(list(map(declared_kind, state)))

    def _either(self, a: Type | None, b: Type | None) -> Type | None:
        """A type that covers both. It is `a` itself if that leaves open whatever differs."""
        if isinstance(a, TensorType) and isinstance(b, TensorType):
            agree = a.dtype is not None and b.dtype is not None and a.dtype == b.dtype
            dtype = a.dtype if agree else None
            if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
                return TensorType(dtype)
            pairs = zip(a.shape, b.shape, strict=True)
            shape = tuple(symbol() if x != y and self._is_outer(x) else x for x, y in pairs)
            return TensorType(dtype, shape)
        if isinstance(a, SequenceType) and isinstance(b, SequenceType):
            return SequenceType(self._either(declared_kind(a.element), b.element))
        # An optional may arrive as its element, and the reverse.
        if isinstance(a, OptionalType) or isinstance(b, OptionalType):
            a, b = (t.element if isinstance(t, OptionalType) else t for t in (a, b))
            return OptionalType(self._either(declared_kind(a), b))
        return a if a == b else None

    def _outside(self, type_: Type | None) -> Type | None:
        """The type without the sizes that have a meaning only inside a body."""
        if not isinstance(type_, TensorType) or type_.shape is None:
            return type_
        return replace(
            type_, shape=tuple(d if self._is_outer(d) else symbol() for d in type_.shape)
        )

    def _stacked(self, item: Type | None, count: Dim, axis: int) -> Type | None:
        if not isinstance(item, TensorType) or item.shape is None:
            return declared_kind(item)
        readable = self._outer
        if not at_least(count, 1).proved():
            # With no iteration to look at, a run knows only the sizes that the body's inputs show.
            inputs = self.bodies["body"].inputs
            readable &= symbols_of(d for value in inputs for d in _dims_of(value) if as_symbol(d))
        shape = [maximum(d, 0) if symbols_of([d]) <= readable else symbol() for d in item.shape]
        shape.insert(self.site.axis(axis, len(shape) + 1), count)
        return TensorType(item.dtype, tuple(shape))

    def _is_outer(self, dim: Dim) -> bool:
        return symbols_of([dim]) <= self._outer


def _as_searched(declared: Type | None) -> Type | None:
    if not isinstance(declared, TensorType) or (sizes := fixed_sizes(declared)) is None:
        return declared
    return TensorType(declared.dtype, tuple(symbol() if size is None else size for size in sizes))


def _dims_of(value: Value) -> tuple[Dim, ...]:
    return (*(value.shape or ()), *(value.contents or ()))


def _with_front(type_: Type | None, sizes: tuple[Dim, ...], replaced: int) -> Type | None:
    """The tensor type with `sizes` in place of its first `replaced` sizes."""
    if not isinstance(type_, TensorType) or type_.shape is None:
        return type_
    return TensorType(type_.dtype, sizes + type_.shape[replaced:])
