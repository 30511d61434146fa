"""Hardware, and a provider's offer to use it."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field


class DeviceType(enum.Enum):
    CPU = 0
    GPU = 1
    NPU = 2


@dataclass(frozen=True, kw_only=True)
class HardwareDevice:
    type: DeviceType
    vendor: str = ""
    vendor_id: int = 0
    """The vendor's PCI id."""
    device_id: int = 0
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class ProviderDevice:
    """A device that a provider can use right now."""

    hardware: HardwareDevice
    options: Mapping[str, str] = field(default_factory=dict, kw_only=True, hash=False)
    """The provider options that select this device."""
    metadata: Mapping[str, str] = field(default_factory=dict, kw_only=True, hash=False)
    automatic: bool = field(default=False, kw_only=True)
    """Whether to use it unasked. Only for a real accelerator that keeps the model's precision."""
