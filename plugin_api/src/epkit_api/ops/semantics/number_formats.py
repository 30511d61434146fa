"""What kind of number a dtype holds. numpy's `kind` does not tell for the types of ml_dtypes."""

import importlib
from typing import Any

import numpy as np

from epkit_api.graph import DType
from epkit_api.graph.elements import packed_bits


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu" or dtype.type.__name__.startswith(("int", "uint"))


def bit_width(dtype: DType) -> int:
    """The bits of one element in ONNX. An array gives each element at least a byte."""
    return packed_bits(dtype) or 8 * dtype.itemsize


def finite_range(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest finite number. Those of an integer type are exact ints."""
    numpy_has_it = dtype.type.__module__ == "numpy"
    library: Any = np if numpy_has_it else importlib.import_module("ml_dtypes")
    if is_integer(dtype):
        integers = library.iinfo(dtype)
        return int(integers.min), int(integers.max)
    floats = library.finfo(dtype)
    return float(floats.min), float(floats.max)
