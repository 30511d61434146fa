"""Linux, by its sysfs. Where there is none, only the CPU is known."""

import functools
import re
from pathlib import Path

from epkit.system.hardware.vendors import (
    AMD,
    AMD_GRAPHICS,
    APPLE,
    ARM,
    INTEL,
    NVIDIA,
    QUALCOMM,
    device,
)
from epkit_api import DeviceType, HardwareDevice

SYSFS = Path("/sys")

_X86_VENDORS = {0: INTEL, 2: AMD}  # by the kernel's numbers
_ARM_IMPLEMENTERS = {0x41: ARM, 0x4E: NVIDIA, 0x51: QUALCOMM, 0x61: APPLE}
_DISPLAY_CLASS, _ACCELERATOR_CLASS = 0x03, 0x12


def cpu() -> HardwareDevice:
    return _cpu(SYSFS)


def accelerators() -> tuple[HardwareDevice, ...]:
    return _accelerators(SYSFS)


@functools.cache
def _cpu(root: Path) -> HardwareDevice:
    folder = root / "devices/system/cpu"
    if x86 := re.search(r"x86,ven([0-9A-F]{4})", _text(folder / "modalias")):
        vendor = _X86_VENDORS.get(int(x86[1], 16), 0)
    else:
        identity = _number(folder / "cpu0/regs/identification/midr_el1")
        vendor = _ARM_IMPLEMENTERS.get(identity >> 24 & 0xFF, 0)
    return device(DeviceType.CPU, vendor)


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
    is_gpu = _number(folder / "vendor") == AMD_GRAPHICS or _card_index(folder)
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
        "Discrete": "1" if (kind, vendor) == (DeviceType.GPU, NVIDIA) else "",
    }
    return device(kind, vendor, _number(folder / "device"), **metadata)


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
