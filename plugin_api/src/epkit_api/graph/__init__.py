"""The graph that core and providers share."""

from epkit_api.graph.constant import Constant
from epkit_api.graph.graph import MAX_CONTENTS, Graph, ModelMetadata, Node, Value
from epkit_api.graph.types import (
    MAX_RANK,
    Array,
    DType,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
    dtype_from_onnx,
    dtype_to_onnx,
)

__all__ = [
    "MAX_CONTENTS",
    "MAX_RANK",
    "Array",
    "Constant",
    "DType",
    "Graph",
    "MapType",
    "ModelMetadata",
    "Node",
    "OptionalType",
    "SequenceType",
    "TensorType",
    "Type",
    "Value",
    "dtype_from_onnx",
    "dtype_to_onnx",
]
