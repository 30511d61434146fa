"""The state of one plan's lowering.

Fusion needs no pass of its own. A product or an elementwise chain is not emitted at once, but left
pending, and the lowering of its one consumer may extend it. It is emitted when a view is asked for.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

from epkit_api.dims import Condition, Dim, Facts, Shape, product
from epkit_api.graph import Array, Constant, DType, Graph, Node, Value
from epkit_api.lowering.elements import FLOAT, FLOATS
from epkit_api.ops import NotKnown, Site
from epkit_api.toolkit.views import Buffer, Order, View

SIZED_BY_DATA = "its sizes depend on data"

Operand: TypeAlias = View | Buffer
"""A bare buffer stands for the object in it, whatever that is."""


class Decline(Exception):
    """This use of an operator cannot be lowered. Users read the reason, so leave names out."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)


class Pending(ABC):
    """A computation that is not emitted yet. It reads only views, so it may wait."""

    nodes: tuple[Node, ...]

    @abstractmethod
    def emit(self, builder: Any) -> View:
        """It must not decline, since its nodes already count as lowered."""

    def may_wait(self, builder: Any, value: Value) -> bool:
        """Whether to leave it, as that value, to its first consumer."""
        return builder.graph.sole_consumer(value) is not None


AnyPending = TypeVar("AnyPending", bound=Pending)
Fact = TypeVar("Fact")


class Builder:
    dtypes: Collection[DType]
    """The element types that can at least be moved."""

    def __init__(self, graph: Graph, facts: Facts, *, fuse: bool = True) -> None:
        self.graph, self.facts, self._fuse = graph, facts, fuse
        self.steps: list[Any] = []
        self.nodes: tuple[Node, ...] = ()
        """Those that the steps now emitted stand for."""
        self.inputs = [Buffer("object") for _ in graph.inputs]
        self._known: dict[Hashable, Any] = dict(zip(graph.inputs, self.inputs, strict=True))
        self._overwritten: list[tuple[Hashable, Any]] = []
        self._constants: dict[Hashable, Buffer] = {}

    def close(self) -> None:
        """What was pending refers back to the builder, in a cycle that would hold the weights."""
        self._known.clear()
        self._overwritten.clear()
        self._constants.clear()

    def attempt(self, lowering: Callable[[Any, Node], None], node: Node) -> str | None:
        """Lower the node. If that is declined, leave no trace of it, and give the reason."""
        count, self.nodes = len(self.steps), (node,)
        self._overwritten.clear()
        try:
            lowering(self, node)
        except (Decline, NotKnown) as refusal:
            del self.steps[count:]
            self._known.update(reversed(self._overwritten))
            return str(refusal) or SIZED_BY_DATA
        return None

    def note(self, key: Hashable, fact: Fact) -> Fact:
        """Keep something that depends on the steps so far, for later nodes."""
        self._overwritten.append((key, self._known.get(key)))
        self._known[key] = fact
        return fact

    def noted(self, key: Hashable) -> Any:
        return self._known.get(key)

    def set(self, value: Value | None, result: Operand | Pending) -> None:
        if value is not None:
            self.note(value, result)
            if isinstance(result, Pending) and not (self._fuse and result.may_wait(self, value)):
                self.operand(value)

    def set_all(self, node: Node, *results: View | None) -> None:
        """Set those of the node's outputs that are asked for."""
        for value, result in zip(node.outputs, results, strict=False):
            if result is not None:
                self.set(value, result)

    def pending(self, value: Value, kind: type[AnyPending]) -> AnyPending | None:
        """The value's computation, if it is of that kind and the caller may extend it."""
        result = self._known.get(value)
        return result if isinstance(result, kind) else None

    def operand(self, value: Value) -> Operand:
        result: Operand | Pending | None = self._known.get(value)
        if result is None:
            return self.note(value, self._from_outside(value))
        return self.note(value, self.emitted(result)) if isinstance(result, Pending) else result

    def emitted(self, result: View | Pending) -> View:
        if isinstance(result, View):
            return result
        outer, self.nodes = self.nodes, result.nodes
        view = result.emit(self)
        self.nodes = outer
        return view

    def view(self, value: Value) -> View:
        dtype, shape = self.dtype(value), self.shape(value)
        operand = self.operand(value)
        return operand if isinstance(operand, View) else View.dense(operand, dtype, shape)

    def optional_view(self, value: Value | None) -> View | None:
        return None if value is None else self.view(value)

    def dtype(self, value: Value) -> DType:
        dtype = value.dtype
        if dtype is None:
            raise Decline("it takes only tensors of known types")
        if dtype not in self.dtypes:
            raise Decline(f"it has no kernels for {value.type}")
        return dtype

    def float_type(self, *values: Value | None) -> DType:
        """The one float type that all of them must have."""
        return self._one_type(values, self.floats)

    def real_type(self, *values: Value | None) -> DType:
        """The same, for what may be in float64 too."""
        return self._one_type(values, self.reals)

    @property
    def floats(self) -> frozenset[DType]:
        """The float types that products, norms and the like take."""
        return frozenset(filter(self.dtypes.__contains__, FLOATS))

    @property
    def reals(self) -> frozenset[DType]:
        """Those, and float64 if maps, reductions and matrix products compute in it."""
        return self.floats

    def shape(self, value: Value) -> Shape:
        shape = value.shape
        if shape is None or not self.facts.knows(shape):
            raise Decline(SIZED_BY_DATA)
        return shape

    def known(self, dim: Dim) -> Dim:
        """A number from some value's `contents`, which the plan's sizes must tell."""
        if not self.facts.knows([dim]):
            raise Decline(SIZED_BY_DATA)
        return dim

    def site(self, node: Node) -> Site:
        return Site(node, self.facts)

    def assumes(self, *conditions: Condition) -> bool:
        """Whether the plan may rely on all of them. If not, take a general way."""
        return all(map(self.facts.assume, conditions))

    def order(self, view: View) -> Order:
        return view.order(self.facts.estimate)

    def new(self, shape: Shape, dtype: DType = FLOAT, order: Order | None = None) -> View:
        return View.dense(Buffer("arena", product(shape) * dtype.itemsize), dtype, shape, order)

    def constant(self, data: Constant | Array) -> View:
        constant = data if isinstance(data, Constant) else Constant.of(data)
        return View.dense(self._buffer_of(constant), constant.dtype, constant.shape)

    def from_sizes(self, value: Value) -> Operand:
        """A value that no node writes, and whose `contents` follow from the plan's sizes."""
        raise NotImplementedError

    def _one_type(self, values: Sequence[Value | None], allowed: frozenset[DType]) -> DType:
        dtypes = {self.dtype(value) for value in values if value is not None}
        if len(dtypes) != 1 or not dtypes <= allowed:
            names = " or ".join(sorted(map(str, allowed)))
            raise Decline(f"it takes this operator only with all its numbers in {names}")
        return dtypes.pop()

    def _from_outside(self, value: Value) -> Operand:
        return self._buffer_of(value.constant) if value.constant else self.from_sizes(value)

    def _buffer_of(self, constant: Constant) -> Buffer:
        return self._constants.setdefault(constant.key, Buffer("constant", constant=constant))
