"""A device as ONNX Runtime's users name it."""

import enum

from epkit.providers.memory_info import OrtDeviceMemoryType, OrtMemoryInfoDeviceType, named_memory
from epkit_api import HOST, MemoryInfo
from epkit_api.records import dataclass


class OrtDeviceVendorId(enum.IntEnum):
    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


@dataclass(frozen=True)
class OrtDevice:
    memory: MemoryInfo

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        home = named_memory(ort_device_name, device_id, vendor_id)
        return cls(home.info if home else HOST)

    def device_id(self) -> int:
        return self.memory.device_id

    def device_type(self) -> OrtMemoryInfoDeviceType:
        return OrtMemoryInfoDeviceType[self.memory.device_type.name]

    def device_vendor_id(self) -> int:
        return self.memory.vendor_id

    def device_mem_type(self) -> OrtDeviceMemoryType:
        return OrtDeviceMemoryType.DEFAULT
