"""The state of one stage's lowering.

Fusion needs no pass of its own. A product or an elementwise chain is not emitted at once, but left
pending, and the lowering of its one consumer may extend it. It is emitted when a view is asked for.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from epkit_api import Array, Graph, Node, RunContext, Value
from epkit_api.dims import Dim, DimTable, Facts, Shape, ceil_divide, product
from epkit_api.graph import DType
from epkit_api.ops import Site
from epkit_api.toolkit.sharing import shared
from epkit_api.toolkit.staging import is_sized
from epkit_api.toolkit.views import Buffer, Order, View
from epkit_cpu.lowering.registry import Decline
from epkit_cpu.plan.encoding import encode_step
from epkit_cpu.plan.machine import Machine
from epkit_cpu.plan.native_stretch import NativeStretch
from epkit_cpu.plan.steps import NativeStep, Operand, PlainStep

FLOAT: DType = np.dtype(np.float32)
NATIVE_DTYPES: frozenset[DType] = frozenset(map(np.dtype, "?bBhHiIqQefd"))
"""Those that kernels can at least move."""


class Pending(ABC):
    """A computation that is not emitted yet. It reads only views, so it may wait."""

    nodes: tuple[Node, ...]

    @abstractmethod
    def emit(self, builder: "Builder") -> View: ...


AnyPending = TypeVar("AnyPending", bound=Pending)


class Builder:
    def __init__(self, graph: Graph, facts: Facts, machine: Machine) -> None:
        self.graph, self.facts, self.machine, self.library = graph, facts, machine, machine.library
        self.steps: list[NativeStep | PlainStep] = []
        self.nodes: Sequence[Node] = ()
        """Those that the steps now emitted stand for."""
        self.inputs = [Buffer("object") for _ in graph.inputs]
        self.from_shapes: list[tuple[Value, Buffer]] = []
        self.joined: dict[Node, tuple[View, Dim, Order]] = {}
        """Results of Concats that their parts are written into, with their rows' stride."""
        self._values: dict[Value, Operand | Pending] = dict(
            zip(graph.inputs, self.inputs, strict=True)
        )

    def close(self) -> None:
        """What was pending refers back to the builder, in a cycle that would hold the weights."""
        self._values.clear()

    def site(self, node: Node) -> Site:
        return Site(node, self.facts)

    def set(self, value: Value, result: Operand | Pending) -> None:
        self._values[value] = result
        if self.graph.sole_consumer(value) is None:
            self.operand(value)

    def set_all(self, node: Node, *results: View | None) -> None:
        """Set those of the node's outputs that are asked for."""
        for value, result in zip(node.outputs, results, strict=False):
            if value is not None and result is not None:
                self.set(value, result)

    def pending(self, value: Value, kind: type[AnyPending]) -> AnyPending | None:
        """The value's computation, if it is of that kind and the caller may extend it."""
        result = self._values.get(value)
        return result if isinstance(result, kind) else None

    def operand(self, value: Value) -> Operand:
        result = self._values.get(value) or self._from_outside(value)
        if isinstance(result, Pending):
            outer, self.nodes = self.nodes, result.nodes
            result = result.emit(self)
            self.nodes = outer
        self._values[value] = result
        return result

    def view(self, value: Value) -> View:
        dtype, shape = self.dtype(value), self.shape(value)
        operand = self.operand(value)
        return operand if isinstance(operand, View) else View.dense(operand, dtype, shape)

    def dtype(self, value: Value) -> DType:
        if value.dtype is None or value.dtype not in NATIVE_DTYPES:
            raise Decline
        return value.dtype

    def shape(self, value: Value) -> Shape:
        if value.shape is None or not is_sized(value, self.facts):
            raise Decline
        return value.shape

    def require_floats(self, *values: Value | None) -> None:
        if any(value is not None and self.dtype(value) != FLOAT for value in values):
            raise Decline

    def order(self, view: View) -> Order:
        return view.order(self.facts.estimate)

    def new(self, shape: Shape, dtype: DType = FLOAT, order: Order | None = None) -> View:
        return View.dense(Buffer("arena", product(shape) * dtype.itemsize), dtype, shape, order)

    def scratch(self, floats: Dim) -> dict[str, Any]:
        """A kernel's Scratch argument, with room for this many floats for each thread."""
        size = ceil_divide(floats, 32) * 32
        return {"memory": self.new((self.machine.threads, size)), "size": size * FLOAT.itemsize}

    def in_vectors(self, count: Dim) -> Dim:
        """`count`, rounded up to whole vectors."""
        return ceil_divide(count, self.library.lanes) * self.library.lanes

    def emit(
        self,
        kernel: str,
        operations: Dim = 0,
        *,
        in_integers: bool = False,
        worst_case: Dim = 0,
        **arguments: Any,
    ) -> None:
        """Add a call of `epkit_<kernel>`. The arguments are named as its struct's fields are."""
        words = encode_step(self.library, kernel, arguments)
        self.steps.append(
            NativeStep(kernel, words, self.nodes, operations, in_integers, worst_case)
        )

    def run_now(self, kernel: str, **arguments: Any) -> None:
        """Call a kernel on constant views, with sizes that are plain numbers."""
        step, dims = (
            NativeStep(kernel, encode_step(self.library, kernel, arguments), self.nodes),
            DimTable(),
        )
        nothing: Array = np.zeros(1, np.int64)
        NativeStretch([step], {}, dims, self.machine).bind(nothing, nothing)([], RunContext())

    def emit_plain(
        self,
        node: Node,
        function: Callable[[list[Any], RunContext], Sequence[Any]],
        reads: Sequence[Operand | None] | None = None,
    ) -> None:
        """`function` makes the node's outputs, from its inputs unless `reads` are given."""
        if reads is None:
            reads = [
                self.operand(value) if value else None for value in node.inputs + node.captures
            ]
        writes = [None if value is None else Buffer("object") for value in node.outputs]
        self.steps.append(PlainStep(node, function, reads, writes))
        self._values.update(
            {v: buffer for v, buffer in zip(node.outputs, writes, strict=True) if v and buffer}
        )

    def _from_outside(self, value: Value) -> Buffer:
        if value.constant is not None:
            return Buffer("constant", array=shared(value.constant.key, value.constant.read))
        self.from_shapes.append((value, Buffer("object")))
        return self.from_shapes[-1][1]
