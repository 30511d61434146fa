"""The element types that kernels know."""

import numpy as np

from epkit_api.graph import DType
from epkit_api.lowering import BFLOAT, BOOL, FLOAT, HALF, INT32, INT64, UINT8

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
