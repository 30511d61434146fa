"""The state of one plan's lowering."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from epkit_api import Array, Constant, Graph, Node, Value
from epkit_api.dims import Dim, Facts, Shape, product
from epkit_api.graph import DType
from epkit_api.ops import Site
from epkit_api.toolkit.views import Buffer, Order, View
from epkit_cuda.lowering.elements import BFLOAT, C_TYPES, FLOATS, INT32
from epkit_cuda.lowering.grids import Grid, thread_for_each
from epkit_cuda.lowering.registry import Decline
from epkit_cuda.lowering.source import Argument, Code, Kernel, entry, instance
from epkit_cuda.plan.steps import Kind

SIZED_BY_DATA = "its sizes depend on data"


@dataclass(frozen=True, kw_only=True)
class Target:
    """All that a plan depends on, beside its graph."""

    capability: int
    """90 for sm_90."""
    tf32: bool
    cudnn: bool
    fuse: bool


@dataclass
class Weights:
    """The weights that the plans of a partition share."""

    constants: dict[Buffer, Constant] = field(default_factory=dict)
    buffers: dict[Hashable, Buffer] = field(default_factory=dict)


class Call(NamedTuple):
    """A step whose tensors have no places yet."""

    kind: Kind
    name: str
    grid: Grid
    arguments: Sequence[View | Dim]
    nodes: Sequence[Node]
    kernel: Kernel | None = None


class Pending(Protocol):
    """A computation that waits, so that the one reader of its result can extend it."""

    def emit(self, builder: "Builder", order: Order | None = None) -> View: ...


class Builder:
    def __init__(self, graph: Graph, facts: Facts, target: Target, weights: Weights) -> None:
        self.graph, self.facts, self.target, self.weights = graph, facts, target, weights
        self.calls: list[Call] = []
        self.nodes: Sequence[Node] = ()
        """Those that the calls now emitted stand for."""
        self.inputs = {value: Buffer("object") for value in graph.inputs}
        self.faults: list[str] = []
        self.fault_cell = View.dense(Buffer("object"), INT32, ())
        self._values: dict[Value, View | Pending] = {}

    def site(self, node: Node) -> Site:
        return Site(node, self.facts)

    def set(self, value: Value | None, result: View | Pending) -> None:
        if value is None:
            return
        waits = self.target.fuse and self.graph.sole_consumer(value) is not None
        if not isinstance(result, View) and not waits:
            order = tuple(range(len(self.shape(value)))) if self.graph.is_output(value) else None
            result = result.emit(self, order)
        self._values[value] = result

    def pending(self, value: Value) -> Pending | None:
        result = self._values.get(value)
        return None if isinstance(result, View) else result

    def view(self, value: Value) -> View:
        result = self._values.get(value) or self._from_outside(value)
        view = self._values[value] = result if isinstance(result, View) else result.emit(self)
        return view

    def optional_view(self, value: Value | None) -> View | None:
        return None if value is None else self.view(value)

    def dtype(self, value: Value) -> DType:
        if value.dtype is None:
            raise Decline("it takes only tensors of known types")
        if value.dtype not in C_TYPES:
            raise Decline(f"it has no kernels for {value.type}")
        if value.dtype == BFLOAT and self.target.capability < 80:
            raise Decline("bfloat16 needs sm_80 or later")
        return value.dtype

    def shape(self, value: Value) -> Shape:
        if value.shape is None or not self.facts.knows(value.shape):
            raise Decline(SIZED_BY_DATA)
        return value.shape

    def float_type(self, *values: Value | None) -> DType:
        """The one float type that all of them must have."""
        dtypes = {self.dtype(value) for value in values if value is not None}
        if len(dtypes) != 1 or not dtypes <= FLOATS:
            raise Decline("it takes this operator only in one of float32, float16 and bfloat16")
        return dtypes.pop()

    def order(self, view: View) -> Order:
        return view.order(self.facts.estimate)

    def new(self, shape: Shape, dtype: DType, order: Order | None = None) -> View:
        return View.dense(Buffer("arena", product(shape) * dtype.itemsize), dtype, shape, order)

    def constant(self, data: Constant | Array) -> View:
        constant = data if isinstance(data, Constant) else Constant.of(data)
        buffer = self.weights.buffers.setdefault(constant.key, Buffer("constant"))
        self.weights.constants.setdefault(buffer, constant)
        return View.dense(buffer, constant.dtype, constant.shape)

    def fault(self, node: Node, message: str) -> Argument:
        """A kernel's Fault. If the kernel raises it, the run fails with this message."""
        self.faults.append(f"{node}: {message}")
        return [self.fault_cell, len(self.faults)]

    def launch(self, header: str, function: Code, grid: Grid, *arguments: Argument) -> None:
        """Add a call of a function in `kernels/<header>.cuh`."""
        if grid.blocks != 0:
            kernel, values = entry(header, function, arguments)
            self.calls.append(Call("kernel", kernel.name, grid, values, self.nodes, kernel))

    def call_library(self, kind: Kind, work: Dim, arguments: Sequence[View | Dim]) -> None:
        if work != 0:
            self.calls.append(Call(kind, kind, Grid(work, 0), arguments, self.nodes))

    def write_sequence(self, output: View, start: Dim, step: Dim) -> None:
        fields = {"output": output, "count": output.size, "start": start, "step": step}
        function = instance("sequence", output.dtype)
        self.launch("indexing", function, thread_for_each(output.size), fields)

    def _from_outside(self, value: Value) -> View:
        dtype, shape = self.dtype(value), self.shape(value)
        if value.constant is not None:
            return self.constant(value.constant)
        if value.contents is None:
            return View.dense(self.inputs[value], dtype, shape)
        # Its elements follow from sizes. As arguments they need no upload, which no graph can hold.
        flat = self.new((len(value.contents),), dtype)
        for index, element in enumerate(value.contents):
            self.write_sequence(flat.sliced(0, index, 1), element, 0)
        return View.dense(flat.buffer, dtype, shape)
