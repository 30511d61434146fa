"""AMD's NPUs among the machine's hardware."""

import os
from collections.abc import Sequence
from pathlib import Path

from epkit_api import DeviceType, HardwareDevice, ProviderUnavailable

PHOENIX = "Phoenix or Hawk Point"
_AMD, _DRIVER = 0x1022, "amdxdna"
_FAMILIES = {
    (0x17F0, "0x00"): "Strix",
    (0x17F0, "0x10"): "Strix",
    (0x17F0, "0x11"): "Strix",
    (0x17F0, "0x20"): "Krackan",
}
_FIRST_GENERATION = 0x1502


def find_npu(
    hardware: Sequence[HardwareDevice], root: Path
) -> tuple[HardwareDevice, dict[str, str]]:
    """The NPU, and its `family`, `driver` and `firmware`. `root` holds /sys and /dev."""
    npus = [d for d in hardware if d.vendor_id == _AMD and d.type is DeviceType.NPU]
    if not npus:
        raise ProviderUnavailable(
            "there is no Ryzen AI NPU",
            f"If the processor has one, enable it in the firmware and load the {_DRIVER} driver",
        )
    npu = next(filter(_family, npus), npus[0])
    family, node = _family(npu), npu.metadata.get("device_node")
    if not family:
        identity = f"{npu.device_id:04x}, revision {npu.metadata.get('revision', 'unknown')}"
        raise ProviderUnavailable(
            f"AMD's device {identity}, is not a known NPU", "Upgrade epkit-vitisai"
        )
    if npu.metadata.get("driver") != _DRIVER or not node:
        raise ProviderUnavailable(
            f"the {family} NPU has no driver", f"Install {_DRIVER}, on Linux 6.10 or later"
        )
    if not os.access(root / node.lstrip("/"), os.R_OK | os.W_OK):
        raise ProviderUnavailable(
            f"{node} cannot be opened", "Join the group that owns it, or pass it to the container"
        )
    module = root / "sys/module" / _DRIVER
    return npu, {
        "family": family,
        # A driver that came with the kernel has no version of its own.
        "driver": _text(module / "version") or _text(root / "proc/sys/kernel/osrelease"),
        "firmware": _text(root / "sys/class/accel" / Path(node).name / "device/fw_version"),
    }


def _family(npu: HardwareDevice) -> str | None:
    if npu.device_id == _FIRST_GENERATION:
        return PHOENIX
    return _FAMILIES.get((npu.device_id, npu.metadata.get("revision", "")))


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
