"""Tensors and their types, as a plugin sees them."""

from collections.abc import Callable, Sequence

import numpy as np

from epkit_api import Array, DeviceTensor
from epkit_api.graph import DType, dtype_to_onnx
from epkit_api.ops.semantics.number_formats import bit_width
from epkit_api.toolkit.raw import from_raw, stored_bytes, to_raw
from epkit_api.toolkit.support import cached_property
from epkit_bridge.abi import CData, ffi
from epkit_bridge.host.devices import HOST_MEMORY, Memory
from epkit_bridge.host.handles import Handle


class ShownType(Handle):
    """Stands for both OrtTypeInfo and OrtTensorTypeAndShapeInfo. A size of -1 is dynamic."""

    def __init__(
        self, element: int, sizes: Sequence[int] | None, symbols: Sequence[str] = ()
    ) -> None:
        super().__init__()
        self.element, self.sizes, self.symbols = element, sizes, symbols


class ShownTensor(Handle):
    """An OrtValue. Elements of less than a byte are packed in it."""

    def __init__(self, tensor: DeviceTensor, memory: Memory = HOST_MEMORY) -> None:
        super().__init__()
        self.tensor, self.memory, self.element = tensor, memory, dtype_to_onnx(tensor.dtype)
        self.on_release: Callable[[], object] | None = None

    def release(self) -> None:
        super().release()
        if self.on_release:
            self.on_release()

    @classmethod
    def of(cls, array: Array) -> "ShownTensor":
        tensor = DeviceTensor.of(array)
        if is_packed(array.dtype):
            packed = to_raw(array)
            tensor = DeviceTensor(
                tensor.memory, packed.ctypes.data, array.dtype, array.shape, packed
            )
        return cls(tensor)

    @property
    def nbytes(self) -> int:
        return stored_bytes(self.tensor.dtype, self.tensor.size)

    @cached_property
    def c_shape(self) -> CData:
        return ffi.new("int64_t[]", self.tensor.shape)

    def unpacked(self) -> Array:
        """The elements, if it is packed and on the host."""
        data = bytes(ffi.buffer(ffi.cast("char*", self.tensor.address), self.nbytes))
        return from_raw(np.frombuffer(data, np.uint8), self.tensor.dtype, self.tensor.shape)


def is_packed(dtype: DType | None) -> bool:
    return dtype is not None and bit_width(dtype) < 8
