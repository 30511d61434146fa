"""The element types that kernels know."""

import numpy as np
from onnx import TensorProto

from epkit_api.graph import DType, dtype_from_onnx

BOOL: DType = np.dtype(np.bool_)
FLOAT: DType = np.dtype(np.float32)
HALF: DType = np.dtype(np.float16)
BFLOAT: DType = dtype_from_onnx(TensorProto.BFLOAT16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT8: DType = np.dtype(np.uint8)

FLOATS = frozenset([FLOAT, HALF, BFLOAT])

C_TYPES: dict[DType, str] = {
    BOOL: "bool",
    FLOAT: "float",
    HALF: "Half",
    BFLOAT: "BFloat",
    np.dtype(np.int8): "signed char",
    np.dtype(np.int16): "short",
    INT32: "int",
    INT64: "Index",
    UINT8: "unsigned char",
    np.dtype(np.uint16): "unsigned short",
    np.dtype(np.uint32): "unsigned",
    np.dtype(np.uint64): "unsigned long long",
}


def float_bits(number: float) -> int:
    with np.errstate(over="ignore"):
        return int(np.float32(number).view(np.uint32))
