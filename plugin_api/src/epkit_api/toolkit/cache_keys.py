"""A digest of all that a graph computes, weights included."""

import hashlib
from typing import Any

import numpy as np

from epkit_api.dims import Dim
from epkit_api.dims.plain import DimWriter, Plain
from epkit_api.graph import Constant, Graph, TensorType, Value


def graph_digest(graph: Graph, *extras: str) -> str:
    """The same in every process for the same graph. `extras` are whatever else must match."""
    digest = _Digest()
    digest.add(*extras, sorted(graph.metadata.custom_metadata_map.items()))
    digest.graph(graph)
    digest.add(digest.dims.table)
    return digest.hash.hexdigest()


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._values: dict[Value, int] = {}
        self.dims = DimWriter()

    def add(self, *items: object) -> None:
        self.hash.update(ascii(items).encode())

    def graph(self, graph: Graph) -> None:
        self._value_list(graph.inputs)
        for node in graph.nodes:
            self.add(node.domain, node.op_type, node.version)
            for name in sorted(node.attributes.keys() - {"random_stream"}):
                self.add(name)
                self._attribute(node.attributes[name])
            for values in (node.inputs, node.captures, node.outputs):
                self._value_list(values)
        self._value_list(graph.outputs)

    def _attribute(self, attribute: Any) -> None:
        if isinstance(attribute, Graph):
            self.graph(attribute)
        elif isinstance(attribute, Constant):
            self._constant(attribute)
        elif (
            isinstance(attribute, tuple)
            and attribute
            and isinstance(attribute[0], Graph | Constant)
        ):
            for item in attribute:
                self._attribute(item)
        else:
            self.add(attribute)

    def _value_list(self, values: tuple[Value | None, ...]) -> None:
        self.add(len(values))
        for value in values:
            if value is None or value in self._values:
                self.add(value and self._values[value])
                continue
            self._values[value] = len(self._values)
            self.add(value.name, str(value.type), self._sizes(value.contents))
            if isinstance(value.type, TensorType):
                self.add(self._sizes(value.shape))
            if value.constant is not None:
                self._constant(value.constant)

    def _sizes(self, dims: tuple[Dim, ...] | None) -> list[Plain] | None:
        return None if dims is None else self.dims.dims(dims)

    def _constant(self, constant: Constant) -> None:
        array = constant.read()
        self.add(array.dtype.name, array.shape)
        if array.dtype.hasobject:
            self.add(array.tolist())
        else:
            self.hash.update(array.reshape(-1).view(np.uint8).data)
