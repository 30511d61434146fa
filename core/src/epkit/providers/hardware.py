"""The machine's hardware, from Linux's sysfs. Where there is none, only the CPU is known."""

import functools
import re
from pathlib import Path

from epkit_api import DeviceType, HardwareDevice

SYSFS = Path("/sys")

VENDORS = {
    0x1002: "AMD",
    0x1022: "AMD",
    0x106B: "Apple",
    0x10DE: "NVIDIA",
    0x13B5: "ARM",
    0x17CB: "Qualcomm",
    0x8086: "Intel",
}
_X86_VENDORS = {0: 0x8086, 2: 0x1022}  # by the kernel's numbers
_ARM_IMPLEMENTERS = {0x41: 0x13B5, 0x4E: 0x10DE, 0x51: 0x17CB, 0x61: 0x106B}
_DISPLAY_CLASS, _ACCELERATOR_CLASS = 0x03, 0x12
_AMD_GRAPHICS, _NVIDIA = 0x1002, 0x10DE


def discover_hardware() -> list[HardwareDevice]:
    return [discover_cpu(), *_accelerators(SYSFS)]


def discover_cpu() -> HardwareDevice:
    return _cpu(SYSFS)


@functools.cache
def _cpu(root: Path) -> HardwareDevice:
    folder = root / "devices/system/cpu"
    if x86 := re.search(r"x86,ven([0-9A-F]{4})", _text(folder / "modalias")):
        vendor = _X86_VENDORS.get(int(x86[1], 16), 0)
    else:
        identity = _number(folder / "cpu0/regs/identification/midr_el1")
        vendor = _ARM_IMPLEMENTERS.get(identity >> 24 & 0xFF, 0)
    return HardwareDevice(type=DeviceType.CPU, vendor=VENDORS.get(vendor, ""), vendor_id=vendor)


@functools.cache
def _accelerators(root: Path) -> tuple[HardwareDevice, ...]:
    # NPUs state all sorts of PCI classes, or are on no PCI bus, but their drivers list them here.
    nodes = {
        (node / "device").resolve(): f"/dev/accel/{node.name}"
        for node in sorted(root.glob("class/accel/accel*"))
    }
    kinds = dict.fromkeys(nodes, DeviceType.NPU)
    for folder in root.glob("bus/pci/devices/*"):
        if kind := _pci_kind(folder):
            kinds.setdefault(folder.resolve(), kind)
    folders = sorted(kinds, key=lambda folder: folder.name)
    return tuple(_device(folder, kinds[folder], nodes.get(folder, "")) for folder in folders)


def _pci_kind(folder: Path) -> DeviceType | None:
    pci_class = _number(folder / "class") >> 16
    if pci_class != _ACCELERATOR_CLASS:
        return DeviceType.GPU if pci_class == _DISPLAY_CLASS else None
    # GPUs that drive no display state this class too, as AMD's MI300 does.
    is_gpu = _number(folder / "vendor") == _AMD_GRAPHICS or _card_index(folder)
    return DeviceType.GPU if is_gpu else DeviceType.NPU


def _card_index(folder: Path) -> str:
    return next((card.name.removeprefix("card") for card in folder.glob("drm/card*")), "")


def _device(folder: Path, kind: DeviceType, node: str) -> HardwareDevice:
    vendor, driver = _number(folder / "vendor"), folder / "driver"
    metadata = {
        "pci_bus_id": folder.name if vendor else "",
        "revision": _text(folder / "revision"),
        "driver": driver.resolve().name if driver.is_symlink() else "",
        "device_node": node,
        # ONNX Runtime's keys, by which plugins choose among GPUs.
        "card_idx": _card_index(folder),
        "Discrete": "1" if (kind, vendor) == (DeviceType.GPU, _NVIDIA) else "",
    }
    return HardwareDevice(
        type=kind,
        vendor=VENDORS.get(vendor, ""),
        vendor_id=vendor,
        device_id=_number(folder / "device"),
        metadata={key: value for key, value in metadata.items() if value},
    )


def _text(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace").strip()
    except OSError:
        return ""


def _number(path: Path) -> int:
    try:
        return int(_text(path), 16)
    except ValueError:
        return 0
