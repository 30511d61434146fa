"""ONNX Runtime's tensors and their types."""

import math
from collections.abc import Callable

import numpy as np

from epkit_api import Array, Constant, TensorType
from epkit_api.dims import symbol
from epkit_api.graph import DType, dtype_from_onnx
from epkit_api.ops.semantics.number_formats import bit_width
from epkit_api.toolkit.raw import from_raw
from epkit_bridge.abi import CData, OnnxType, ffi
from epkit_bridge.export.api import Api


def is_plain(dtype: DType | None) -> bool:
    """Whether numpy and ONNX Runtime lay its elements out alike."""
    return not (dtype is None or dtype.hasobject or bit_width(dtype) < 8)


def declared_type(api: Api, value_info: CData) -> TensorType | None:
    """None if it is no tensor. Each dynamic size gets its own symbol, since names may mislead."""
    info = api.get("GetValueInfoTypeInfo", value_info)
    if not info or api.get("GetOnnxTypeFromTypeInfo", info) != OnnxType.TENSOR:
        return None
    tensor = api.get("CastTypeInfoToTensorInfo", info)
    dtype = dtype_from_onnx(api.get("GetTensorElementType", tensor))
    if not api.table.TensorTypeAndShape_HasShape(tensor):
        return TensorType(dtype)
    sizes = ffi.new("int64_t[]", api.get("GetDimensionsCount", tensor))
    api.check(api.table.GetDimensions(tensor, sizes, len(sizes)))
    return TensorType(dtype, tuple(symbol() if size < 0 else size for size in sizes))


def view_of(api: Api, value: CData) -> Array:
    """An array over the memory of a tensor with a plain type."""
    dtype, shape = _type_of(api, value)
    if not math.prod(shape):
        return np.empty(shape, dtype)
    data = ffi.buffer(api.get("GetTensorMutableData", value), math.prod(shape) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(shape)


def constant_of(api: Api, value: CData, before_reading: Callable[[], None]) -> Constant:
    """Each read makes a copy. `before_reading` raises if the tensor may be gone."""
    dtype, shape = _type_of(api, value)

    def load() -> Array:
        before_reading()
        if is_plain(dtype) or not math.prod(shape):
            return view_of(api, value).copy()
        size = api.get("GetTensorSizeInBytes", value)
        data = bytes(ffi.buffer(api.get("GetTensorData", value), size))
        return from_raw(np.frombuffer(data, np.uint8), dtype, shape)

    return Constant(dtype, shape, load, object())


def _type_of(api: Api, value: CData) -> tuple[DType, tuple[int, ...]]:
    number, sizes, rank = ffi.new("int*"), ffi.new("int64_t**"), ffi.new("size_t*")
    api.check(api.table.GetTensorElementTypeAndShapeDataReference(value, number, sizes, rank))
    return dtype_from_onnx(number[0]), tuple(sizes[0][0 : rank[0]]) if rank[0] else ()
