"""What a shape rule sees of its node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from epkit_api.dims import Condition, Dim, Facts, Shape, broadcast, depth, equal, static, symbol
from epkit_api.errors import InvalidModel
from epkit_api.graph import Array, Node, Value


class NotKnown(Exception):
    """Ends a rule that needs what only a run can tell. The outputs then have unknown rank."""


class Site:
    """A node whose inputs have their types, with the means to reason about their sizes.

    Whatever is not known here is inferred again when it is, so a rule may always give up. What it
    does return must be exact: native kernels trust it.
    """

    __slots__ = ("attributes", "facts", "node")

    def __init__(self, node: Node, facts: Facts) -> None:
        self.node, self.attributes, self.facts = node, node.attributes, facts

    def has(self, index: int) -> bool:
        return self.node.input(index) is not None

    def value(self, index: int) -> Value:
        value = self.node.input(index)
        return value if value is not None else self.fail("input {} is missing", index)

    def shape(self, index: int, *ranks: int) -> Shape:
        """An input's shape, which must have one of `ranks` if any are given."""
        value = self.value(index)
        shape = value.shape
        if shape is None:
            raise NotKnown
        if ranks and len(shape) not in ranks:
            wanted = " or ".join(map(str, ranks))
            self.fail("'{}' must have rank {}, but has shape {}", value.name, wanted, list(shape))
        return shape

    def dims(self, index: int) -> tuple[Dim, ...]:
        """The flattened elements of an integer input, which may be symbolic."""
        value = self.value(index)
        if value.contents is not None:
            return value.contents
        return tuple(map(int, self.constant(index).ravel().tolist()))

    def ints(self, index: int) -> tuple[int, ...]:
        """The flattened elements of an integer input that must be plain numbers, such as axes."""
        numbers = static(self.dims(index))
        if numbers is None:
            raise NotKnown
        return numbers

    def constant(self, index: int) -> Array:
        constant = self.value(index).constant
        if constant is None:
            raise NotKnown
        return constant.read()

    def is_known(self, index: int) -> bool:
        """Whether the input's elements are constant, or follow from shapes."""
        value = self.value(index)
        return value.constant is not None or value.contents is not None

    def axis(self, axis: int, rank: int) -> int:
        """`axis`, counted from the front."""
        if not -rank <= axis < rank:
            self.fail("axis {} is out of range for rank {}", axis, rank)
        return axis % rank

    def axes(self, axes: Sequence[int], rank: int) -> tuple[int, ...]:
        counted = tuple(self.axis(axis, rank) for axis in axes)
        if len(set(counted)) < len(counted):
            self.fail("axes {} name one axis twice", list(axes))
        return counted

    def fresh(self, rank: int) -> Shape:
        """Sizes that only the data will tell."""
        return tuple(symbol() for _ in range(rank))

    def assume(self, condition: Condition) -> bool:
        return self.facts.assume(condition)

    def require(self, condition: Condition, template: str, *details: object) -> None:
        """State a rule of ONNX. `details`, once bound, fill the `{}` in `template`."""
        if not condition.proved():
            self.facts.require(condition, repr(self.node), template, *details)

    def same(self, a: Dim, b: Dim, what: str) -> Dim:
        """Require two sizes to be equal, and return the plainer."""
        if a != b:
            self.require(equal(a, b), "{} must agree, but are {} and {}", what, a, b)
        return b if isinstance(b, int) or not self.facts.knows([a]) else a

    def broadcast(self, *shapes: Shape) -> Shape:
        """The shape that `shapes` broadcast to, as in numpy."""
        result = max(shapes, key=len)
        for shape in shapes:
            if shape != result:
                lead = len(result) - len(shape)
                pairs = zip(result[lead:], shape, strict=True)
                result = result[:lead] + tuple(self._broadcast(a, b, shapes) for a, b in pairs)
        return result

    def broadcast_to(self, shape: Shape, target: Shape, what: str) -> None:
        """Require that `shape` stretches to `target`, leaving it as it is."""
        template = "{} has shape {}, which does not broadcast to {}"
        if len(shape) > len(target):
            self.fail(template, what, list(shape), list(target))
        for size, wanted in zip(reversed(shape), reversed(target), strict=False):
            if size != wanted:
                self.require(equal((size - wanted) * (size - 1), 0), template, what, shape, target)

    def fail(self, template: str, *details: Any) -> NoReturn:
        raise InvalidModel(f"{self.node}: {template.format(*details)}")

    def _broadcast(self, a: Dim, b: Dim, shapes: tuple[Shape, ...]) -> Dim:
        if a != b and a != 1 and b != 1:
            if not isinstance(a, int) and not isinstance(b, int) and self.assume(equal(a, b)):
                return min(a, b, key=depth)
            compatible = equal((a - b) * (a - 1) * (b - 1), 0)
            self.require(compatible, "the shapes {} do not broadcast together", shapes)
        return broadcast(a, b)
