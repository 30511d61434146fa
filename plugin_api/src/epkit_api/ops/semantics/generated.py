"""The element type and the length of tensors that an operator makes from nothing."""

import math

import numpy as np

from epkit_api.graph import DType, Node, dtype_from_onnx


def requested_dtype(node: Node) -> list[DType | None]:
    """What the `dtype` attribute names, or else the dtype of the first input."""
    if "dtype" in node.attributes:
        return [dtype_from_onnx(node.attributes["dtype"])]
    return [node.reads[0].dtype]


def filling_dtype(node: Node) -> list[DType | None]:
    value = node.attributes.get("value")
    return [np.dtype(np.float32) if value is None else value.dtype]


def range_length(start: float, limit: float, delta: float) -> int:
    """How many elements a Range has. Integers are exact, and floats count in double precision."""
    if delta == 0:
        raise ValueError("its delta must not be 0")
    if isinstance(delta, int):
        return max(int(-((start - limit) // delta)), 0)
    count = (limit - start) / delta
    if math.isnan(count) or count == math.inf:
        raise ValueError(f"the range from {start} to {limit} by {delta} has no finite length")
    return math.ceil(max(count, 0))
