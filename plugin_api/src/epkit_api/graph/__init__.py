"""The graph that core and providers share."""

from epkit_api.graph.constant import Constant
from epkit_api.graph.elements import DType, DTypes, ElementType, dtype_from_onnx, dtype_to_onnx
from epkit_api.graph.graph import MAX_CONTENTS, Graph, ModelMetadata, Node, Value
from epkit_api.graph.types import (
    MAX_RANK,
    Array,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
)

__all__ = [
    "MAX_CONTENTS",
    "MAX_RANK",
    "Array",
    "Constant",
    "DType",
    "DTypes",
    "ElementType",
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
