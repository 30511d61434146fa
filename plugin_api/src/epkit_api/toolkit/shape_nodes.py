"""Sizes and shape tensors as ONNX nodes again.

They use only what every opset has for integers, in forms that a `Simplifier` folds away.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from epkit_api.dims import Dim, Expr, bounds, maximum, minimum
from epkit_api.dims.expr import Applied, Atom, broadcast_operands, paired
from epkit_api.graph import Graph, Node, TensorType, Value, dtype_to_onnx
from epkit_api.ops import normalized
from epkit_api.toolkit.opsets import OPSET_WITHOUT_NODES

_INT64 = np.dtype(np.int64)


class ShapeNodes:
    """Collects the nodes that compute sizes from the shapes of a graph's inputs."""

    def __init__(self, graph: Graph, version: int | None = None) -> None:
        versions = (node.version for node in graph.walk() if not node.domain)
        self._version = version or max(versions, default=OPSET_WITHOUT_NODES)
        self.nodes: list[Node] = []
        self._axes: dict[Dim, tuple[Value, int]] = {}
        for value in graph.inputs:
            for axis, dim in enumerate(value.shape or ()):
                self._axes.setdefault(dim, (value, axis))
        self._shapes: dict[Value, Value] = {}
        self._sizes: dict[Dim, Value] = {}

    def assemble(self, elements: Sequence[Value], value: Value) -> None:
        """Write `value` from one vector for each of its elements."""
        assert value.dtype is not None and value.static_shape is not None
        result = self.node("Concat", *elements, axis=0)
        if len(value.static_shape) != 1:
            result = self.node("Reshape", result, self.constant(value.static_shape))
        if value.dtype != _INT64:
            self.node("Cast", result, to=dtype_to_onnx(value.dtype))
        self.nodes[-1] = replace(self.nodes[-1], outputs=(value,))

    def rebuilt(self, value: Value) -> Value:
        """What to read in place of an input.

        Each element is a constant, or the size of an input's axis, or else picked from the input.
        """
        if not value.contents or value.dtype != _INT64 or len(value.shape or ()) != 1:
            return value
        for index, dim in enumerate(value.contents):
            if isinstance(dim, Expr) and dim not in self._axes and dim not in self._sizes:
                self._sizes[dim] = self.node("Gather", value, self.constant([index]))
        result = replace(value, name="shape.Concat")
        self.assemble([self.size(dim) for dim in value.contents], result)
        return result

    def size(self, dim: Dim) -> Value:
        """A vector that holds `dim` alone. Its symbols must be the sizes of inputs' axes."""
        if dim not in self._sizes:
            self._sizes[dim] = self._spelt(dim)
        return self._sizes[dim]

    def constant(self, numbers: Sequence[int]) -> Value:
        # A sum that fits in 64 bits is right even if its terms wrap around.
        wrapped = np.array([number % 2**64 for number in numbers], np.uint64)
        return Value.of("shape.constant", wrapped.view(_INT64))

    def node(self, op_type: str, *inputs: Value, name: str = "", **attributes: Any) -> Value:
        label = f"shape.{op_type}"
        output = Value(label, TensorType(_INT64))
        node = Node(op_type, inputs, (output,), attributes, "", self._version, name or label)
        self.nodes.append(normalized(node))
        return output

    def larger(self, a: Value, b: Value) -> Value:
        return self._extreme("ReduceMax", a, b)

    def _extreme(self, op_type: str, a: Value, b: Value) -> Value:
        """Min and Max take no integers before opset 12."""
        return self.node(op_type, self.node("Concat", a, b, axis=0))

    def _spelt(self, dim: Dim) -> Value:
        if not isinstance(dim, Expr):
            return self.constant([dim])
        if dim in self._axes:
            source, axis = self._axes[dim]
            if source not in self._shapes:
                self._shapes[source] = self.node("Shape", source)
            return self.node("Gather", self._shapes[source], self.constant([axis]))
        terms = [self._term(monomial, factor) for monomial, factor in dim.terms.items()]
        return paired(lambda a, b: self.node("Add", a, b), terms)

    def _term(self, atoms: Sequence[Atom], factor: int) -> Value:
        factors = [self._atom(atom) for atom in atoms]
        if factor != 1 or not factors:
            factors.append(self.size(factor))
        return paired(lambda a, b: self.node("Mul", a, b), factors)

    def _atom(self, atom: Atom) -> Value:
        dim = Expr({(atom,): 1})
        if dim not in self._sizes and dim not in self._axes:
            assert isinstance(atom, Applied), f"no input shows the size {atom}"
            self._sizes[dim] = self._call(dim, atom)
        return self.size(dim)

    def _call(self, dim: Expr, call: Applied) -> Value:
        if call.function == "floordiv":
            return self._floor_quotient(call.left, call.right)
        if call.function == "broadcast":
            sizes = broadcast_operands(dim)
            return self.size(paired(maximum, sizes) * minimum(paired(minimum, sizes), 1))
        op_type = "ReduceMin" if call.function == "min" else "ReduceMax"
        return self._extreme(op_type, self.size(call.left), self.size(call.right))

    def _floor_quotient(self, dividend: Dim, divisor: Dim) -> Value:
        """Div truncates, and must never meet a 0. So it gets only what is known to be positive."""
        if bounds(divisor)[0] < 1:
            sign = maximum(minimum(divisor, 1), -1)
            dividend, divisor = dividend * sign, maximum(maximum(divisor, -divisor), 1)
        above = self.node("Div", self.size(maximum(dividend, 0)), self.size(divisor))
        if bounds(dividend)[0] >= 0:
            return above
        below = self.node("Div", self.size(maximum(-dividend, 0) + divisor - 1), self.size(divisor))
        return self.node("Sub", above, below)


def with_rebuilt_shapes(graph: Graph, version: int) -> Graph:
    """The graph for a compiler that does its own shape inference.

    To such a compiler, an input that holds [batch, length, 12, 32] is four unknown numbers, and so
    is the shape of whatever is reshaped by it.
    """
    shapes = ShapeNodes(graph, version)
    rebuilt = graph.substituted({value: shapes.rebuilt(value) for value in graph.inputs})
    return replace(rebuilt, inputs=graph.inputs, nodes=(*shapes.nodes, *rebuilt.nodes))
