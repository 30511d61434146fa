"""DLPack both ways, with no copy.

numpy makes and consumes the capsules, so their deleters are C and safe at any moment. It knows only
host memory and its own types, so it is shown plain integers on the host, which it never reads, and
the true device and type are written into the capsule around that.
"""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from epkit.providers.device_memory import DeviceMemory
from epkit.providers.memory_info import find_memory
from epkit_api import HOST, DeviceTensor, InvalidArgument
from epkit_api.contract.memory import Tensor, memory_of
from epkit_api.graph import ElementType
from epkit_api.graph.elements import DType, dtype_from_onnx
from epkit_api.records import record

_UNSIGNED, _COMPLEX = 1, 5
_NUMPY_CODES = {"i1 i2 i4 i8": 0, "u1 u2 u4 u8": 1, "f2 f4 f8": 2, "c8 c16": 5, "?": 6}
_OTHER_CODES = {
    ElementType.BFLOAT16: 4,
    ElementType.FLOAT8E4M3FN: 10,
    ElementType.FLOAT8E4M3FNUZ: 11,
    ElementType.FLOAT8E5M2: 12,
    ElementType.FLOAT8E5M2FNUZ: 13,
}
_HOST_DEVICES = (1, 3, 11)  # plain, and pinned by CUDA or ROCm
_VERSIONED_HEADER_BYTES = 32
_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
"""An older numpy makes and consumes only the capsule without a version, which all parties know."""

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Head(ctypes.Structure):
    """The first fields of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


@record
class _Producer:
    capsule: object

    def __dlpack__(self, /, **options: object) -> Any:
        return self.capsule


def device_of(tensor: Tensor) -> tuple[int, int]:
    memory = memory_of(tensor)
    return memory.dlpack_type, memory.device_id


@functools.cache
def _codes() -> dict[DType, int]:
    """Not at import, since it loads ml_dtypes."""
    return {
        **{np.dtype(name): code for names, code in _NUMPY_CODES.items() for name in names.split()},
        **{dtype_from_onnx(number): code for number, code in _OTHER_CODES.items()},
    }


@functools.cache
def _dtypes() -> dict[tuple[int, int], DType]:
    return {(code, dtype.itemsize * 8): dtype for dtype, code in _codes().items()}


def exported(tensor: Tensor, max_version: tuple[int, int] | None) -> object:
    """A capsule that keeps the tensor alive."""
    if tensor.dtype not in _codes():
        raise BufferError(f"DLPack has no type for {tensor.dtype}")
    array = tensor.as_array() if isinstance(tensor, DeviceTensor) else tensor
    plain = array if array.itemsize > 8 else array.view(f"u{array.itemsize}")
    capsule = plain.__dlpack__(**_asking_for(max_version))
    head = _head(capsule)
    head.device_type, head.device_id = device_of(tensor)
    head.code = _codes()[tensor.dtype]
    return capsule


def imported(source: Any) -> tuple[Tensor, DeviceMemory | None]:
    """The tensor of a capsule or of anything with `__dlpack__`, complete, and its device."""
    capsule = _capsule_of(source) if hasattr(source, "__dlpack__") else source
    head = _head(capsule)
    home = _home(head.device_type, head.device_id)
    dtype = _dtypes().get((head.code, head.bits)) if head.lanes == 1 else None
    if dtype is None:
        raise InvalidArgument(f"no tensor has DLPack's type {head.code} of {head.bits} bits")
    with _disguised(head):
        array = np.from_dlpack(_Producer(capsule))
    if not (array.flags.c_contiguous and array.flags.aligned):
        raise InvalidArgument(
            "the tensor must be contiguous and aligned, to be shared with no copy"
        )
    if home is not None:
        return DeviceTensor(home.info, array.ctypes.data, dtype, array.shape, array), home
    if _capsule_name(capsule).endswith(b"versioned"):
        return array.view(dtype), None
    # The older capsule cannot say that it is read-only, and numpy then takes it to be.
    return DeviceTensor(HOST, array.ctypes.data, dtype, array.shape, array).as_array(), None


def _capsule_of(source: Any) -> object:
    home = _home(*source.__dlpack_device__())
    stream = home.borrow_stream() if home else None
    options = {"stream": stream.handle} if stream else {}
    try:
        capsule = source.__dlpack__(**options, **_asking_for((1, 0)))
    except TypeError:
        capsule = source.__dlpack__(**options)
    if stream:
        stream.synchronize()  # the producer has made it wait for the work that fills the tensor
    if home:
        home.return_stream(stream)
    return capsule


def _asking_for(version: tuple[int, int] | None) -> dict[str, Any]:
    return {"max_version": version} if version and _HAS_VERSIONS else {}


def _home(kind: int, index: int) -> DeviceMemory | None:
    if kind in _HOST_DEVICES:
        return None
    return find_memory(
        lambda memory: (memory.dlpack_type, memory.device_id) == (kind, index),
        f"of DLPack's type {int(kind)}, number {index}",
    )


def _head(capsule: object) -> _Head:
    name = _capsule_name(capsule) if type(capsule).__name__ == "PyCapsule" else None
    if name not in (b"dltensor", b"dltensor_versioned"):
        raise InvalidArgument(f"expected a DLPack tensor or an unused capsule, got {capsule!r}")
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Head.from_address(address)
    if not _HAS_VERSIONS:
        raise InvalidArgument(
            "the installed numpy lacks versioned capsules. Upgrade numpy, or pass the tensor"
        )
    if (major := ctypes.c_uint32.from_address(address).value) != 1:
        raise InvalidArgument(f"the capsule is of DLPack {major}, and only 1 is known")
    return _Head.from_address(address + _VERSIONED_HEADER_BYTES)


@contextmanager
def _disguised(head: _Head) -> Iterator[None]:
    true = head.device_type, head.code
    head.device_type, head.code = HOST.dlpack_type, _COMPLEX if head.bits > 64 else _UNSIGNED
    try:
        yield
    finally:
        head.device_type, head.code = true
