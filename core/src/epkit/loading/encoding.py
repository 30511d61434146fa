"""How ONNX stores a tensor's elements in a typed field."""

import math
from collections.abc import Iterable

import numpy as np

from epkit.loading.protos import pb
from epkit_api.errors import InvalidModel
from epkit_api.graph import Array, DType, ElementType
from epkit_api.graph.elements import packed_bits
from epkit_api.toolkit.raw import from_raw, stored_bytes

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


def from_typed_field(tensor: pb.TensorProto, dtype: DType, shape: tuple[int, ...]) -> Array:
    field = _FIELDS.get(tensor.data_type, "int32_data")
    items, count = getattr(tensor, field), math.prod(shape)
    packed = packed_bits(dtype) in (2, 4)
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
