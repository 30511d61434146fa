"""ONNX's numbers for element types, and their dtypes.

They are spelt out here, and ml_dtypes is imported only for its own types, so that a start pays for
neither it nor onnx.
"""

import functools
from collections.abc import Iterable, Iterator
from collections.abc import Set as AbstractSet
from typing import Any, TypeAlias

import numpy as np

from epkit_api.errors import InvalidModel, Unsupported

DType: TypeAlias = np.dtype[Any]


class ElementType:
    """As `TensorProto.DataType`."""

    FLOAT, UINT8, INT8, UINT16, INT16, INT32, INT64, STRING, BOOL, FLOAT16 = range(1, 11)
    DOUBLE, UINT32, UINT64, COMPLEX64, COMPLEX128, BFLOAT16 = range(11, 17)
    FLOAT8E4M3FN, FLOAT8E4M3FNUZ, FLOAT8E5M2, FLOAT8E5M2FNUZ = range(17, 21)
    UINT4, INT4, FLOAT4E2M1, FLOAT8E8M0, UINT2, INT2, FLOAT6E2M3, FLOAT6E3M2 = range(21, 29)


ELEMENT_NUMBERS = {name.lower(): n for name, n in vars(ElementType).items() if name.isupper()}
"""By the names in a type's spelling, such as `tensor(float)`."""

_NAMES = {number: name for name, number in ELEMENT_NUMBERS.items()}
_IN_NUMPY = "f4 u1 i1 u2 i2 i4 i8 O ? f2 f8 u4 u8 c8 c16"
_IN_ML_DTYPES = """
    bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz
    uint4 int4 float4_e2m1fn float8_e8m0fnu uint2 int2 float6_e2m3fn float6_e3m2fn
"""
_PACKED_BITS = {
    **dict.fromkeys(["int2", "uint2"], 2),
    **dict.fromkeys(["int4", "uint4", "float4_e2m1fn"], 4),
    **dict.fromkeys(["float6_e2m3fn", "float6_e3m2fn"], 6),
}
_DTYPES: dict[int, DType] = dict(enumerate(map(np.dtype, _IN_NUMPY.split()), 1))
_NUMBERS = {dtype: number for number, dtype in _DTYPES.items()}


class DTypes(AbstractSet[DType]):
    """Given as ONNX's names, between spaces. Asking for one of numpy's own imports nothing."""

    def __init__(self, names: str) -> None:
        self._numbers = frozenset(map(ELEMENT_NUMBERS.__getitem__, names.split()))

    def __contains__(self, dtype: Any) -> bool:
        if (number := _NUMBERS.get(dtype)) is None and dtype is not None:
            _add_ml_dtypes()
            number = _NUMBERS.get(dtype)
        return number in self._numbers

    def __iter__(self) -> Iterator[DType]:
        return map(dtype_from_onnx, filter(has_dtype, self._numbers))

    def __len__(self) -> int:
        """It counts those that an older ml_dtypes lacks too."""
        return len(self._numbers)

    @classmethod
    def _from_iterable(cls, dtypes: Iterable[Any]) -> frozenset[Any]:
        """What the operators of sets return."""
        return frozenset(dtypes)


def dtype_from_onnx(number: int) -> DType:
    """The dtype for a value of ONNX's `TensorProto.DataType`."""
    if number not in _DTYPES:
        if number not in _NAMES:
            raise InvalidModel(f"{number} is not an ONNX element type")
        if not has_dtype(number):
            raise Unsupported(
                f"the installed ml_dtypes lacks the type {_NAMES[number]}. Upgrade ml_dtypes"
            )
    return _DTYPES[number]


def has_dtype(number: int) -> bool:
    """An older ml_dtypes lacks the newest types."""
    if number not in _DTYPES:
        _add_ml_dtypes()
    return number in _DTYPES


def dtype_to_onnx(dtype: DType) -> int:
    if dtype not in _NUMBERS:
        _add_ml_dtypes()
    return _NUMBERS[dtype]


def element_name(dtype: DType) -> str:
    return _NAMES[dtype_to_onnx(dtype)]


def packed_bits(dtype: DType) -> int | None:
    """The width in ONNX of an element that takes less than a byte."""
    return _PACKED_BITS.get(dtype.type.__name__)


@functools.cache
def _add_ml_dtypes() -> None:
    import ml_dtypes

    for number, name in enumerate(_IN_ML_DTYPES.split(), ElementType.BFLOAT16):
        if hasattr(ml_dtypes, name):
            _DTYPES[number] = dtype = np.dtype(getattr(ml_dtypes, name))
            _NUMBERS[dtype] = number
