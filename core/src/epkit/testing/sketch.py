"""Building a small model with dynamic shapes, and its expected answers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper

from epkit.loading import load_model
from epkit.providers.registry import registry
from epkit.testing.case import Case, Sample
from epkit_api import Array, FallbackFactory, RunContext
from epkit_api.toolkit.interpreter import node_by_node
from epkit_api.toolkit.protos import tensor_proto

_OPSET = helper.make_opsetid("", 17)
# Sizes shrink to 1 and then grow past the first, which shows a plan or a buffer kept too long.
_SIZES = ({"batch": 2, "length": 7}, {"batch": 1, "length": 1}, {"batch": 3, "length": 19})


class Sketch:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self._graph = onnx.GraphProto(name="sketch")
        self._inputs: dict[str, tuple[tuple[int | str, ...], int | None]] = {}

    def input(self, *shape: int | str, below: int | None = None) -> str:
        """A float32 input, or an int64 one whose elements are `below` a bound."""
        name = f"x{len(self._inputs)}"
        element = onnx.TensorProto.FLOAT if below is None else onnx.TensorProto.INT64
        self._graph.input.append(helper.make_tensor_value_info(name, element, shape))
        self._inputs[name] = shape, below
        return name

    def weight(self, *shape: int) -> Array:
        return self.random.standard_normal(shape, np.float32) / np.float32(4)

    def node(self, op_type: str, *operands: Any, **attributes: Any) -> str:
        """Add a node, and return its output. An operand that is no name becomes a constant."""
        name = f"{op_type.lower()}{len(self._graph.node)}"
        inputs = [item if isinstance(item, str) else self._constant(item) for item in operands]
        self._graph.node.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def case(self, name: str, *outputs: str, slack: float = 0.0) -> Case:
        self._graph.output.extend(onnx.ValueInfoProto(name=output) for output in outputs)
        model = helper.make_model(self._graph, opset_imports=[_OPSET], ir_version=8)
        fallback = registry().fallback.factory
        assert isinstance(fallback, FallbackFactory)
        reference = node_by_node(load_model(model.SerializeToString()).graph, fallback.evaluate)
        all_feeds = [self._feeds(sizes) for sizes in _SIZES]
        samples = [Sample(f, reference(list(f.values()), RunContext())) for f in all_feeds]
        return Case(f"graph_{name}", model, samples, slack)

    def _constant(self, data: Any) -> str:
        name = f"c{len(self._graph.initializer)}"
        self._graph.initializer.append(tensor_proto(np.asarray(data), name))
        return name

    def _feeds(self, sizes: Mapping[str, int]) -> dict[str, Array]:
        feeds: dict[str, Array] = {}
        for name, (dims, below) in self._inputs.items():
            shape = [sizes[dim] if isinstance(dim, str) else dim for dim in dims]
            if below is None:
                feeds[name] = self.random.standard_normal(shape, np.float32)
            else:
                feeds[name] = self.random.integers(below, size=shape)
        return feeds
