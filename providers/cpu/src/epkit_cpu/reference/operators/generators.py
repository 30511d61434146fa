"""Operators that make a tensor from a few numbers."""

import numpy as np

from epkit_api.graph import Array, Node, dtype_from_onnx
from epkit_api.ops.semantics.generated import range_length
from epkit_cpu.reference.common.arguments import scalar, sizes
from epkit_cpu.reference.registry import implements


@implements("ConstantOfShape")
def constant_of_shape(node: Node, shape: Array) -> Array:
    value = node.attributes.get("value")
    filling = np.zeros((), np.float32) if value is None else scalar(value.read(), "its value")
    return np.full(sizes(shape, "the shape"), filling)


@implements("Range")
def range_(node: Node, start: Array, limit: Array, delta: Array) -> Array:
    first, step = scalar(start, "the start").item(), scalar(delta, "the delta").item()
    length = range_length(first, scalar(limit, "the limit").item(), step)
    # Each element is computed by itself, so that rounding errors do not add up.
    elements: Array = np.arange(length, dtype=np.int64 if start.dtype.kind == "i" else np.float64)
    elements *= step
    elements += first
    return elements.astype(start.dtype, copy=False)


@implements("EyeLike")
def eye_like(node: Node, x: Array) -> Array:
    dtype = dtype_from_onnx(node.attributes["dtype"]) if "dtype" in node.attributes else x.dtype
    rows, columns = x.shape
    return np.eye(rows, columns, node.attributes["k"], dtype)
