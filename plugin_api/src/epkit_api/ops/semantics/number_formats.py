"""What kind of number a dtype holds. numpy's `kind` does not tell for the types of ml_dtypes."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from epkit_api.graph import DType

_SUB_BYTE_INTEGERS: dict[DType, int] = {
    np.dtype(ml_dtypes.int2): 2,
    np.dtype(ml_dtypes.uint2): 2,
    np.dtype(ml_dtypes.int4): 4,
    np.dtype(ml_dtypes.uint4): 4,
}
_SUB_BYTE: dict[DType, int] = {
    **_SUB_BYTE_INTEGERS,
    np.dtype(ml_dtypes.float4_e2m1fn): 4,
    np.dtype(ml_dtypes.float6_e2m3fn): 6,
    np.dtype(ml_dtypes.float6_e3m2fn): 6,
}

# These cover numpy's types too, but come without annotations.
_integer_info: Callable[[DType], ml_dtypes.iinfo] = ml_dtypes.iinfo
_float_info: Callable[[DType], ml_dtypes.finfo] = ml_dtypes.finfo


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu" or dtype in _SUB_BYTE_INTEGERS


def bit_width(dtype: DType) -> int:
    """The bits of one element in ONNX. An array gives each element at least a byte."""
    return _SUB_BYTE.get(dtype, 8 * dtype.itemsize)


def finite_range(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest finite number. Those of an integer type are exact ints."""
    if is_integer(dtype):
        integers = _integer_info(dtype)
        return int(integers.min), int(integers.max)
    floats = _float_info(dtype)
    return float(floats.min), float(floats.max)
