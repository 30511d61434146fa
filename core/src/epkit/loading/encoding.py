"""How ONNX stores a tensor's elements: as raw bytes, or in a typed field."""

import math
from collections.abc import Iterable

import numpy as np

from epkit.loading.protos import pb
from epkit_api.errors import InvalidModel
from epkit_api.graph import Array, DType, ElementType, dtype_from_onnx

_PACKED_BITS = {
    dtype_from_onnx(number): bits
    for bits, numbers in (
        (2, (ElementType.INT2, ElementType.UINT2)),
        (4, (ElementType.INT4, ElementType.UINT4, ElementType.FLOAT4E2M1)),
        (6, (ElementType.FLOAT6E2M3, ElementType.FLOAT6E3M2)),
    )
    for number in numbers
}
_FIELDS = {
    ElementType.FLOAT: "float_data",
    ElementType.COMPLEX64: "float_data",
    ElementType.DOUBLE: "double_data",
    ElementType.COMPLEX128: "double_data",
    ElementType.INT64: "int64_data",
    ElementType.UINT32: "uint64_data",
    ElementType.UINT64: "uint64_data",
    ElementType.STRING: "string_data",
}
_FIELD_DTYPES = {
    "float_data": np.float32,
    "double_data": np.float64,
    "int32_data": np.int32,
    "int64_data": np.int64,
    "uint64_data": np.uint64,
}


def stored_bytes(dtype: DType, count: int) -> int:
    """The length of the raw data of `count` elements."""
    return (count * _PACKED_BITS.get(dtype, 8 * dtype.itemsize) + 7) // 8


def is_stored_as_held(dtype: DType) -> bool:
    """Whether the raw bytes are the array, with nothing to decode."""
    return dtype not in _PACKED_BITS and dtype.kind != "b"


def from_raw(raw: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The tensor whose raw data is this array of uint8, which has the right length."""
    if bits := _PACKED_BITS.get(dtype):
        raw = _unpacked(raw, bits, math.prod(shape))
    elif dtype.kind == "b":
        # Kernels may count on a true byte being 1.
        raw = raw != 0
    return raw.view(dtype).reshape(shape)


def from_typed_field(tensor: pb.TensorProto, dtype: DType, shape: tuple[int, ...]) -> Array:
    field = _FIELDS.get(tensor.data_type, "int32_data")
    items, count = getattr(tensor, field), math.prod(shape)
    packed = _PACKED_BITS.get(dtype) in (2, 4)
    needed = stored_bytes(dtype, count) if packed else count * (2 if dtype.kind == "c" else 1)
    if len(items) != needed:
        raise InvalidModel(
            f"its {field} has {len(items)} entries, but {dtype}{list(shape)} needs {needed}"
        )
    if dtype.hasobject:
        return strings(items).reshape(shape)
    numbers = np.array(items, _FIELD_DTYPES[field])
    if packed:
        return from_raw(numbers.astype(np.uint8), dtype, shape)
    if dtype.kind == "b":
        return numbers.astype(dtype).reshape(shape)
    if numbers.itemsize > dtype.itemsize:
        # The low bits of each entry are the element's own, for floats too.
        numbers = numbers.astype(f"u{dtype.itemsize}")
    return numbers.view(dtype).reshape(shape)


def strings(items: Iterable[bytes | str]) -> Array:
    """A string tensor. Bytes that are not UTF-8 become surrogates, so none is lost."""
    decoded = [s if isinstance(s, str) else s.decode(errors="surrogateescape") for s in items]
    return np.array(decoded, object)


def _unpacked(raw: Array, bits: int, count: int) -> Array:
    """One byte for each element of a stream that starts at the lowest bit."""
    group_bits = math.lcm(bits, 8)
    if spare := -len(raw) % (group_bits // 8):
        raw = np.pad(raw, (0, spare))
    groups = raw.reshape(-1, group_bits // 8)
    elements = np.empty((len(groups), group_bits // bits), np.uint8)
    for index in range(group_bits // bits):
        byte, shift = divmod(index * bits, 8)
        column = groups[:, byte] >> shift
        if shift + bits > 8:
            column |= groups[:, byte + 1] << (8 - shift)
        np.bitwise_and(column, (1 << bits) - 1, out=elements[:, index])
    return elements.reshape(-1)[:count]
