"""Shape tensors as ONNX nodes again, for compilers that do their own shape inference.

To such a compiler, an input that holds [batch, length, 12, 32] is four unknown numbers, and so is
the shape of whatever is reshaped by it.
"""

import numpy as np
from onnx import GraphProto, numpy_helper

from epkit_api.dims import Dim
from epkit_api.graph import Value
from epkit_api.toolkit.protos import UniqueNames


class ShapeNodes:
    def __init__(
        self,
        proto: GraphProto,
        inputs: dict[Value, str],
        value_names: UniqueNames,
        node_names: UniqueNames,
    ) -> None:
        self._proto, self._value_names, self._node_names = proto, value_names, node_names
        self._axes: dict[Dim, tuple[str, int]] = {}
        for value, name in inputs.items():
            for axis, dim in enumerate(value.shape or ()):
                self._axes.setdefault(dim, (name, axis))
        self._shapes: dict[str, str] = {}
        self._elements: dict[Dim, str] = {}

    def rebuilt(self, value: Value, name: str) -> str:
        """The name to read in place of this input's.

        Each element is a constant, or the size of an input's axis, or else picked from the input.
        """
        contents = value.contents
        if not contents or value.dtype != np.int64 or len(value.shape or ()) != 1:
            return name
        for index, dim in enumerate(contents):
            if dim not in self._elements:
                self._elements[dim] = self._element(dim, name, index)
        return self._node("Concat", *[self._elements[dim] for dim in contents], axis=0)

    def _element(self, dim: Dim, source: str, index: int) -> str:
        if isinstance(dim, int):
            return self._constant(dim)
        if dim in self._axes:
            tensor, index = self._axes[dim]
            if tensor not in self._shapes:
                self._shapes[tensor] = self._node("Shape", tensor)
            source = self._shapes[tensor]
        return self._node("Gather", source, self._constant(index))

    def _constant(self, number: int) -> str:
        name = self._value_names.claim("shape.constant")
        self._proto.initializer.append(numpy_helper.from_array(np.array([number], np.int64), name))
        return name

    def _node(self, op_type: str, *inputs: str, **integers: int) -> str:
        label = f"shape.{op_type}"
        output = self._value_names.claim(label)
        node = self._proto.node.add(
            op_type=op_type, name=self._node_names.claim(label), input=inputs, output=[output]
        )
        for name, number in integers.items():
            node.attribute.add(name=name, i=number, type="INT")
        return output
