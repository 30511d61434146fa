"""What kind of number a dtype holds. numpy's `kind` does not tell for the types of ml_dtypes."""

from collections.abc import Callable

import ml_dtypes

from epkit_api.graph import DType
from epkit_api.graph.elements import packed_bits

# These cover numpy's types too, but come without annotations.
_integer_info: Callable[[DType], ml_dtypes.iinfo] = ml_dtypes.iinfo
_float_info: Callable[[DType], ml_dtypes.finfo] = ml_dtypes.finfo


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu" or dtype.type.__name__.startswith(("int", "uint"))


def bit_width(dtype: DType) -> int:
    """The bits of one element in ONNX. An array gives each element at least a byte."""
    return packed_bits(dtype) or 8 * dtype.itemsize


def finite_range(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest finite number. Those of an integer type are exact ints."""
    if is_integer(dtype):
        integers = _integer_info(dtype)
        return int(integers.min), int(integers.max)
    floats = _float_info(dtype)
    return float(floats.min), float(floats.max)
