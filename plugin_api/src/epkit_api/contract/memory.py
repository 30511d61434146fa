"""Where tensors live."""

from dataclasses import dataclass

from epkit_api.contract.devices import DeviceType


@dataclass(frozen=True, kw_only=True)
class MemoryInfo:
    """One kind of memory. Providers with equal ones hand tensors over without a copy."""

    name: str = "Cpu"
    device_type: DeviceType = DeviceType.CPU
    vendor_id: int = 0
    device_id: int = 0


HOST = MemoryInfo()
