"""The types of values, and how each is held at run time.

A tensor is a numpy array: types that numpy lacks come from ml_dtypes, one element to a byte or
more, and strings are `str` objects. A sequence is a list, a map is a dict, and an optional is its
element or None.
"""

from __future__ import annotations

from typing import Any, TypeAlias

from numpy.typing import NDArray

from epkit_api.dims import Shape
from epkit_api.graph.elements import DType, element_name
from epkit_api.records import dataclass

Array: TypeAlias = NDArray[Any]

MAX_RANK = 32


@dataclass(frozen=True, slots=True)
class TensorType:
    """A dtype or a shape of None is not known until the model runs."""

    dtype: DType | None
    shape: Shape | None = None

    def __str__(self) -> str:
        return f"tensor({'?' if self.dtype is None else element_name(self.dtype)})"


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
        return f"map({element_name(self.key)},{self.element or '?'})"


Type: TypeAlias = TensorType | SequenceType | OptionalType | MapType
"""`str` of a type is ONNX's spelling of it, such as `seq(tensor(float))`."""
