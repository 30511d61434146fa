"""Memory as users name it, and the device that a name stands for."""

import enum
from collections.abc import Callable

from epkit.providers.device_memory import DeviceMemory, living_memories
from epkit.providers.registry import registry
from epkit_api import HOST, InvalidArgument, MemoryInfo
from epkit_api.records import dataclass

_PINNED = "Pinned"


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(enum.IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    """`Cpu`, a device's memory such as `Cuda`, or its pinned host memory such as `CudaPinned`."""
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_DEVICE_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT
    device_vendor_id: int = 0

    @classmethod
    def of(cls, memory: MemoryInfo, *, pinned: bool = False) -> "OrtMemoryInfo":
        name, kind = (
            (memory.name + _PINNED, OrtMemType.CPU_OUTPUT)
            if pinned
            else (memory.name, OrtMemType.DEFAULT)
        )
        return cls(
            name, device_id=memory.device_id, mem_type=kind, device_vendor_id=memory.vendor_id
        )

    @classmethod
    def create_v2(
        cls,
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
    ) -> "OrtMemoryInfo":
        """The name and the ids say which device is meant. Its memory is aligned to 256 bytes."""
        is_pinned = device_mem_type == OrtDeviceMemoryType.HOST_ACCESSIBLE
        kind = OrtMemType.CPU_OUTPUT if is_pinned else OrtMemType.DEFAULT
        return cls(name, allocator_type, device_id, kind, vendor_id)

    @property
    def device_mem_type(self) -> OrtDeviceMemoryType:
        is_pinned = self.name.endswith(_PINNED) or self.mem_type != OrtMemType.DEFAULT
        return OrtDeviceMemoryType.HOST_ACCESSIBLE if is_pinned else OrtDeviceMemoryType.DEFAULT

    def find(self) -> DeviceMemory | None:
        name = self.name.removesuffix(_PINNED)
        return named_memory(name, self.device_id, self.device_vendor_id or -1)


def named_memory(device_type: str, device_id: int = 0, vendor_id: int = -1) -> DeviceMemory | None:
    """By the memory's name, or by `gpu` or `npu`. None stands for the host."""
    wanted = device_type.lower()
    if wanted == HOST.name.lower():
        return None
    return find_memory(
        lambda memory: (
            wanted in (memory.name.lower(), memory.device_type.name.lower())
            and memory.device_id == device_id
            and vendor_id in (-1, memory.vendor_id)
        ),
        f"'{device_type}' number {device_id}",
    )


def find_memory(matches: Callable[[MemoryInfo], bool], what: str) -> DeviceMemory:
    known = []
    for entry in registry().entries:
        for device in entry.devices:
            if device.memory != HOST:
                if matches(device.memory):
                    return entry.memory(device)
                known.append(f", '{device.memory.name.lower()}' {device.memory.device_id}")
    for memory in living_memories():
        if matches(memory.info):
            return memory
    raise InvalidArgument(
        f"no usable provider has the device {what}. The choices are: 'cpu'{''.join(known)}. "
        "`epkit devices` says why a provider is not usable"
    )
