"""What Windows records of a device, as one of ours."""

import re
from typing import NamedTuple

from epkit.system.hardware.vendors import AMD, AMD_GRAPHICS, INTEL, NVIDIA, QUALCOMM, device
from epkit_api import DeviceType, HardwareDevice

_PCI = r"PCI\\VEN_([0-9A-F]{4})&DEV_([0-9A-F]{4})(?:&SUBSYS_\w{8})?(?:&REV_([0-9A-F]{2}))?"
_ACPI = r"ACPI\\(?:VEN_)?([A-Z]{4})(?:&DEV_)?([0-9A-F]{4})"
_ACPI_VENDORS = {"AMDI": AMD, "INTC": INTEL, "NVDA": NVIDIA, "QCOM": QUALCOMM}


class Record(NamedTuple):
    is_display: bool
    """Otherwise its class is ComputeAccelerator."""
    hardware_id: str
    """The first, which says most."""
    description: str = ""
    service: str = ""
    """The driver's name, if it is running."""
    driver_version: str = ""
    bus: int | None = None
    address: int | None = None
    luid: int | None = None


def device_of(record: Record) -> HardwareDevice | None:
    """None for what is only software, such as the display of a remote desktop."""
    name, revision, place = record.hardware_id.upper(), "", ""
    if found := re.match(_PCI, name):
        vendor, place = int(found[1], 16), _pci_bus_id(record)
        revision = f"0x{found[3].lower()}" if found[3] else ""
    elif found := re.match(_ACPI, name):  # the parts of an Arm chip are on no PCI bus
        vendor = _ACPI_VENDORS.get(found[1], 0)
    else:
        return None
    # A GPU that drives no display may be in the other class.
    is_gpu = record.is_display or vendor in (AMD_GRAPHICS, NVIDIA)
    return device(
        DeviceType.GPU if is_gpu else DeviceType.NPU,
        vendor,
        int(found[2], 16),
        pci_bus_id=place,
        revision=revision,
        driver=record.service,
        driver_version=record.driver_version,
        # ONNX Runtime's keys, by which plugins choose among devices.
        Description=record.description,
        LUID=str(record.luid or ""),
        Discrete="1" if vendor == NVIDIA and name.startswith("PCI") else "",
    )


def _pci_bus_id(record: Record) -> str:
    """As Linux and CUDA write it."""
    if record.bus is None or record.address is None:
        return ""
    (segment, bus), (slot, function) = divmod(record.bus, 256), divmod(record.address, 1 << 16)
    return f"{segment:04x}:{bus:02x}:{slot:02x}.{function:x}"
