"""The makers of hardware, by their PCI ids."""

from epkit_api import DeviceType, HardwareDevice

AMD, AMD_GRAPHICS, APPLE, ARM = 0x1022, 0x1002, 0x106B, 0x13B5
INTEL, NVIDIA, QUALCOMM = 0x8086, 0x10DE, 0x17CB

_NAMES = {
    AMD: "AMD",
    AMD_GRAPHICS: "AMD",
    APPLE: "Apple",
    ARM: "ARM",
    INTEL: "Intel",
    NVIDIA: "NVIDIA",
    QUALCOMM: "Qualcomm",
}


def device(kind: DeviceType, vendor: int, device_id: int = 0, **metadata: str) -> HardwareDevice:
    """Without the metadata that is empty."""
    return HardwareDevice(
        type=kind,
        vendor=_NAMES.get(vendor, ""),
        vendor_id=vendor,
        device_id=device_id,
        metadata={key: value for key, value in metadata.items() if value},
    )


def maker_in(text: str) -> int:
    """Of a processor, from a name such as GenuineIntel or Apple M2. It is 0 if unknown."""
    makers = APPLE, INTEL, NVIDIA, QUALCOMM, AMD, ARM
    return next((maker for maker in makers if _NAMES[maker] in text), 0)
