"""The types of values, and how each is held at run time.

A tensor is a numpy array: types that numpy lacks come from ml_dtypes, one element to a byte or
more, and strings are `str` objects. A sequence is a list, a map is a dict, and an optional is its
element or None.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from epkit_api.dims import Shape
from epkit_api.errors import InvalidModel

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

MAX_RANK = 32

_NAMES = {number: name.lower() for name, number in onnx.TensorProto.DataType.items() if number}
_DTYPES: dict[int, DType] = {n: np.dtype(onnx.helper.tensor_dtype_to_np_dtype(n)) for n in _NAMES}
_NUMBERS = {dtype: number for number, dtype in _DTYPES.items()}


def dtype_from_onnx(number: int) -> DType:
    """The dtype for a value of ONNX's `TensorProto.DataType`."""
    if number not in _DTYPES:
        raise InvalidModel(f"{number} is not an ONNX element type")
    return _DTYPES[number]


def dtype_to_onnx(dtype: DType) -> int:
    return _NUMBERS[dtype]


@dataclass(frozen=True, slots=True)
class TensorType:
    """A dtype or a shape of None is not known until the model runs."""

    dtype: DType | None
    shape: Shape | None = None

    def __str__(self) -> str:
        return f"tensor({'?' if self.dtype is None else _NAMES[_NUMBERS[self.dtype]]})"


@dataclass(frozen=True, slots=True)
class SequenceType:
    element: Type | None

    def __str__(self) -> str:
        return f"seq({self.element or '?'})"


@dataclass(frozen=True, slots=True)
class OptionalType:
    element: Type | None

    def __str__(self) -> str:
        return f"optional({self.element or '?'})"


@dataclass(frozen=True, slots=True)
class MapType:
    key: DType
    element: Type | None

    def __str__(self) -> str:
        return f"map({_NAMES[_NUMBERS[self.key]]},{self.element or '?'})"


Type: TypeAlias = TensorType | SequenceType | OptionalType | MapType
"""`str` of a type is ONNX's spelling of it, such as `seq(tensor(float))`."""
