"""OrtValue: a run-time value in any memory."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from epkit.execution.traffic import Traffic
from epkit.memory import dlpack
from epkit.providers.device_memory import DeviceMemory
from epkit.providers.ep_devices import OrtSyncStream
from epkit.providers.memory_info import OrtMemoryInfo, named_memory
from epkit_api import HOST, Array, DeviceTensor, InvalidArgument, InvalidModel, TensorType
from epkit_api.contract.memory import Tensor, memory_of
from epkit_api.graph.elements import DType, dtype_from_onnx, dtype_to_onnx

ElementType: TypeAlias = DTypeLike | int
"""A numpy type, or a value of ONNX's `TensorProto.DataType`."""


class OrtValue:
    """Its data is complete whenever the call that made or changed it has returned."""

    def __init__(self, item: Any, home: DeviceMemory | None = None) -> None:
        self.item = item
        """An array, a DeviceTensor, or the list, dict or None of a value that is no tensor."""
        self.home = home
        """Held so that the way to the host outlives the session."""

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """On the host it shares the array's memory, if that is contiguous. A device gets a copy."""
        value = cls(_host_array(numpy_obj))
        if device_type.lower() == "cpu":
            return value
        shape, dtype = value.item.shape, value.item.dtype
        placed = cls.ortvalue_from_shape_and_type(shape, dtype, device_type, device_id, vendor_id)
        placed.update_inplace(value)
        return placed

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: Array, /, onnx_element_type: int
    ) -> "OrtValue":
        """The array's memory, read as another type of the same width."""
        array, dtype = _host_array(data), element_dtype(onnx_element_type)
        if array.itemsize != dtype.itemsize or array.dtype.hasobject or dtype.hasobject:
            raise InvalidArgument(f"{array.dtype} elements cannot be read as {dtype}")
        return cls(array.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        """A tensor whose elements are not set."""
        sizes, dtype = checked_shape(shape), element_dtype(element_type)
        home = (
            memory_info.find() if memory_info else named_memory(device_type, device_id, vendor_id)
        )
        if home is None:
            return cls(np.full(sizes, "", object) if dtype.hasobject else np.empty(sizes, dtype))
        is_pinned = memory_info is not None and memory_info.device_mem_type
        return cls((home.empty_pinned if is_pinned else home.empty)(sizes, dtype), home)

    @classmethod
    def from_dlpack(cls, data: object, /) -> "OrtValue":
        """Share the memory of a contiguous tensor, on the host or on a provider's device."""
        return cls(*dlpack.imported(data))

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("an OrtValue is shared where it is. For a copy, call numpy()")
        return dlpack.exported(self.tensor, max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(self.tensor)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False and isinstance(self.tensor, DeviceTensor):
            raise ValueError("a tensor on a device reaches the host only by a copy")
        array = self.numpy()
        return np.asarray(array, dtype) if copy is None else np.array(array, dtype, copy=copy)

    @property
    def tensor(self) -> Tensor:
        if not isinstance(self.item, np.ndarray | DeviceTensor):
            raise InvalidArgument(f"the value is no tensor, but a {type(self.item).__name__}")
        return self.item

    def numpy(self) -> Any:
        """The value itself if it is on the host, or else a copy."""
        if not isinstance(self.item, DeviceTensor):
            return self.item
        with Traffic() as traffic:
            return traffic.fetch([self.item], [HOST])[0]

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Overwrite the elements, and keep the address."""
        copy_tensors([data if isinstance(data, OrtValue) else OrtValue(_host_array(data))], [self])

    def data_ptr(self) -> int:
        return DeviceTensor.of(self.tensor).address

    def device_name(self) -> str:
        return memory_of(self.item).name.lower()

    def shape(self) -> list[int]:
        return list(self.tensor.shape)

    def data_type(self) -> str:
        if isinstance(self.item, list):
            return f"seq({OrtValue(self.item[0]).data_type() if self.item else '?'})"
        return str(TensorType(self.tensor.dtype))

    def element_type(self) -> int:
        return dtype_to_onnx(self.tensor.dtype)

    def tensor_size_in_bytes(self) -> int:
        return self.tensor.nbytes

    def has_value(self) -> bool:
        return self.item is not None

    def is_tensor(self) -> bool:
        return isinstance(self.item, np.ndarray | DeviceTensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self.item, list) and all(isinstance(e, np.ndarray) for e in self.item)

    def is_sparse_tensor(self) -> bool:
        return False


def copy_tensors(
    src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: OrtSyncStream | None = None
) -> None:
    """Copy between any memories, after all that `stream` has been given, and wait for the end."""
    if len(src) != len(dst) or not all(isinstance(value, OrtValue) for value in (*src, *dst)):
        raise InvalidArgument("src and dst must be lists of as many OrtValues")
    pairs = [(source.tensor, target.tensor) for source, target in zip(src, dst, strict=True)]
    for index, (source, target) in enumerate(pairs):
        check_fit(source, target, f"target {index}")
    with Traffic(own_streams=stream.by_memory if stream else {}) as traffic:
        for source, target in pairs:
            traffic.copy(source, target)


def check_fit(source: Tensor, target: Tensor, what: str) -> None:
    if (source.dtype, source.shape) != (target.dtype, target.shape):
        raise InvalidArgument(
            f"{what} is {target.dtype}{list(target.shape)}, "
            f"and cannot take {source.dtype}{list(source.shape)}"
        )
    check_writable(target, what)


def check_writable(target: Tensor, what: str) -> None:
    if isinstance(target, np.ndarray) and not target.flags.writeable:
        raise InvalidArgument(f"{what} is read-only")


def element_dtype(element_type: ElementType) -> DType:
    try:
        if isinstance(element_type, int):
            return dtype_from_onnx(element_type)
        return _usual_form(np.dtype(element_type))
    except (InvalidModel, KeyError, TypeError):
        raise InvalidArgument(f"{element_type!r} is not an element type of ONNX") from None


@functools.lru_cache(64)
def _usual_form(dtype: DType) -> DType:
    return np.dtype(object) if dtype.kind == "U" else dtype_from_onnx(dtype_to_onnx(dtype))


def checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
        if not sizes or min(sizes) >= 0:
            return sizes
    except TypeError:
        pass
    raise InvalidArgument(f"a shape holds whole numbers, 0 or more, got {list(shape)}")


def _host_array(array: object) -> Array:
    if not isinstance(array, np.ndarray | np.generic):
        raise InvalidArgument(f"expected a numpy array, got {type(array).__name__}")
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    dtype = element_dtype(native)
    if type(array) is np.ndarray and array.dtype is dtype and array.flags.carray:
        return array
    return np.require(array, dtype, ["C", "A", "E"])
