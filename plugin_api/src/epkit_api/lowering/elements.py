"""The element types that lowerings name."""

import numpy as np

from epkit_api.graph import DType, DTypes

BOOL: DType = np.dtype(np.bool_)
FLOAT: DType = np.dtype(np.float32)
DOUBLE: DType = np.dtype(np.float64)
HALF: DType = np.dtype(np.float16)
INT8: DType = np.dtype(np.int8)
INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT8: DType = np.dtype(np.uint8)
UINT16: DType = np.dtype(np.uint16)

FLOATS = DTypes("float float16 bfloat16")
"""Those that are computed in float32."""
HALVES = DTypes("float16 bfloat16")
BYTES = frozenset([INT8, UINT8])
