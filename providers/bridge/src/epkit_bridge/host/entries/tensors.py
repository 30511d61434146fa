"""Tensors, types and shapes."""

import math

from epkit_api import DeviceTensor
from epkit_api.graph import dtype_from_onnx
from epkit_bridge.abi import CData, ErrorCode, OnnxType, ffi
from epkit_bridge.host.devices import Memory
from epkit_bridge.host.dispatch import entry, entry_also, fill
from epkit_bridge.host.handles import Refusal, address_of, decoded, resolved
from epkit_bridge.host.tensors import ShownTensor, ShownType


@entry
def CreateTensorWithDataAsOrtValue(
    memory: Memory, data: CData, nbytes: int, sizes: CData, rank: int, element: int
) -> ShownTensor:
    shown = _tensor_at(memory, data, tuple(sizes[i] for i in range(rank)), element)
    if nbytes < shown.nbytes:
        raise Refusal(ErrorCode.INVALID_ARGUMENT, f"it needs {shown.nbytes} bytes, not {nbytes}")
    return shown.given()


@entry
def CreateTensorAsOrtValue(allocator: CData, sizes: CData, rank: int, element: int) -> ShownTensor:
    shape = tuple(sizes[i] for i in range(rank))
    data = allocator.Alloc(allocator, max(1, math.prod(shape) * dtype_from_onnx(element).itemsize))
    if not data:
        raise MemoryError
    shown = _tensor_at(resolved(allocator.Info(allocator), Memory), data, shape, element)
    shown.on_release = lambda: allocator.Free(allocator, data)
    return shown.given()


def _tensor_at(memory: Memory, data: CData, shape: tuple[int, ...], element: int) -> ShownTensor:
    dtype = dtype_from_onnx(element)
    if dtype.hasobject:
        raise Refusal(ErrorCode.NOT_IMPLEMENTED, "epkit's bridge has no tensors of strings")
    return ShownTensor(DeviceTensor(memory.info, address_of(data), dtype, shape), memory)


@entry_also("HasValue")
def IsTensor(value: ShownTensor) -> int:
    return 1


@entry
def IsSparseTensor(value: ShownTensor) -> int:
    return 0


@entry_also("GetOnnxTypeFromTypeInfo")
def GetValueType(value: ShownTensor | ShownType) -> int:
    return OnnxType.TENSOR


@entry_also("GetTensorMutableData")
def GetTensorData(value: ShownTensor) -> CData:
    return ffi.cast("void*", value.tensor.address)


@entry
def GetTensorSizeInBytes(value: ShownTensor) -> int:
    return value.nbytes


@entry_also("Value_GetMemoryDevice")
def GetTensorMemoryInfo(value: ShownTensor) -> Memory:
    return value.memory


@entry_also("GetTypeInfo")
def GetTensorTypeAndShape(value: ShownTensor) -> ShownType:
    return ShownType(value.element, value.tensor.shape).given()


@entry
def GetTensorElementTypeAndShapeDataReference(value: ShownTensor) -> tuple[int, CData, int]:
    return value.element, value.c_shape if value.tensor.ndim else None, value.tensor.ndim


@entry
def CastTypeInfoToTensorInfo(type_: ShownType) -> ShownType:
    return type_


@entry
def GetTensorElementType(type_: ShownType) -> int:
    return type_.element


@entry
def TensorTypeAndShape_HasShape(type_: ShownType) -> bool:
    return type_.sizes is not None


@entry
def GetDimensionsCount(type_: ShownType) -> int:
    return len(type_.sizes or ())


@entry
def GetDimensions(type_: ShownType, out: CData, room: int) -> None:
    fill(out, room, (type_.sizes or ())[:room])


@entry
def GetSymbolicDimensions(type_: ShownType, out: CData, room: int) -> None:
    symbols = type_.symbols or [""] * len(type_.sizes or ())
    fill(out, room, [type_.c_string(symbol) for symbol in symbols[:room]])


@entry
def GetTensorShapeElementCount(type_: ShownType) -> int:
    sizes = type_.sizes or ()
    return int(ffi.cast("size_t", -1)) if min(sizes, default=0) < 0 else math.prod(sizes)


@entry
def CreateTensorTypeAndShapeInfo() -> ShownType:
    return ShownType(0, None).given()


@entry
def SetTensorElementType(type_: ShownType, element: int) -> None:
    type_.element = element


@entry
def SetDimensions(type_: ShownType, sizes: CData, rank: int) -> None:
    type_.sizes = [sizes[i] for i in range(rank)]


@entry
def SetSymbolicDimensions(type_: ShownType, symbols: CData, rank: int) -> None:
    type_.symbols = [decoded(symbols[i]) for i in range(rank)]
