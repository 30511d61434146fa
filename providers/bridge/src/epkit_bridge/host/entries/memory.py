"""Memories, allocators and streams."""

from epkit_bridge.abi import CData, DeviceMemoryType, ErrorCode, MemoryDeviceType, MemoryType
from epkit_bridge.host.devices import Memory, Place
from epkit_bridge.host.dispatch import entry, entry_also
from epkit_bridge.host.handles import Refusal, decoded
from epkit_bridge.host.host_allocator import HOST_ALLOCATOR
from epkit_bridge.host.streams import PluginStream

_NVIDIA = 0x10DE
_PLACES_BY_NAME = {
    "Cpu": Place(),
    "Cuda": Place(MemoryDeviceType.GPU, _NVIDIA),
    "CudaPinned": Place(MemoryDeviceType.GPU, _NVIDIA, 0, DeviceMemoryType.HOST_ACCESSIBLE),
}


@entry
def CreateMemoryInfo_V2(
    name: CData,
    device_type: int,
    vendor_id: int,
    device_id: int,
    memory_type: int,
    alignment: int,
    allocator_type: int,
) -> Memory:
    place = Place(device_type, vendor_id, device_id, memory_type)
    is_shared = memory_type == DeviceMemoryType.HOST_ACCESSIBLE
    legacy = MemoryType.CPU_OUTPUT if is_shared else MemoryType.DEFAULT
    return Memory(decoded(name), place, allocator_type, legacy).given()


@entry
def CreateMemoryInfo(name: CData, allocator_type: int, device_id: int, legacy: int) -> Memory:
    if (text := decoded(name)) not in _PLACES_BY_NAME:
        raise Refusal(ErrorCode.INVALID_ARGUMENT, f"'{text}' needs CreateMemoryInfo_V2")
    place = _PLACES_BY_NAME[text]._replace(device_id=device_id)
    return Memory(text, place, allocator_type, legacy).given()


@entry
def CreateCpuMemoryInfo(allocator_type: int, legacy: int) -> Memory:
    return Memory("Cpu", Place(), allocator_type, legacy).given()


@entry
def CompareMemoryInfo(one: Memory, other: Memory) -> int:
    return 0 if (one.name, one.place) == (other.name, other.place) else -1


@entry
def MemoryInfoGetName(memory: Memory) -> str:
    return memory.name


@entry
def MemoryInfoGetMemType(memory: Memory) -> int:
    return memory.legacy_type


@entry
def MemoryInfoGetType(memory: Memory) -> int:
    return memory.allocator_type


@entry
def MemoryInfo_GetMemoryDevice(memory: Memory) -> Memory:
    return memory


@entry
def MemoryDevice_AreEqual(one: Memory, other: Memory) -> bool:
    return one.place == other.place


@entry_also("MemoryInfoGetDeviceType")
def MemoryDevice_GetDeviceType(memory: Memory) -> int:
    return memory.place.device_type


@entry_also("MemoryInfoGetDeviceMemType")
def MemoryDevice_GetMemoryType(memory: Memory) -> int:
    return memory.place.memory_type


@entry_also("MemoryInfoGetVendorId")
def MemoryDevice_GetVendorId(memory: Memory) -> int:
    return memory.place.vendor_id


@entry_also("MemoryInfoGetId")
def MemoryDevice_GetDeviceId(memory: Memory) -> int:
    return memory.place.device_id


@entry
def GetAllocatorWithDefaultOptions() -> CData:
    return HOST_ALLOCATOR


@entry
def AllocatorAlloc(allocator: CData, nbytes: int) -> CData:
    return allocator.Alloc(allocator, nbytes)


@entry
def AllocatorFree(allocator: CData, pointer: CData) -> None:
    allocator.Free(allocator, pointer)


@entry
def AllocatorGetInfo(allocator: CData) -> CData:
    return allocator.Info(allocator)


@entry
def SyncStream_GetHandle(stream: PluginStream) -> CData:
    return stream.native.GetHandle(stream.native)


@entry
def SyncStream_GetImpl(stream: PluginStream) -> CData:
    return stream.native


@entry
def SyncStream_GetSyncId(stream: PluginStream) -> int:
    return stream.sync_id


@entry
def GetSyncIdForLastWaitOnSyncStream(producer: PluginStream, consumer: PluginStream) -> int:
    return consumer.waited_for.get(producer, 0)
