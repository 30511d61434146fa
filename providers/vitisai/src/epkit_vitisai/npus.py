"""AMD's NPUs among the machine's hardware."""

from collections.abc import Sequence
from pathlib import Path

from epkit_api import DeviceType, HardwareDevice, ProviderUnavailable
from epkit_vitisai import system

PHOENIX = "Phoenix or Hawk Point"
_AMD = 0x1022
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
    """The NPU, and its `family`, `driver` and `firmware`. On Linux, `root` holds /sys and /dev."""
    npus = [d for d in hardware if d.vendor_id == _AMD and d.type is DeviceType.NPU]
    if not npus:
        raise ProviderUnavailable("there is no Ryzen AI NPU", system.NPU_CURE)
    npu = next(filter(_family, npus), npus[0])
    family = _family(npu)
    if not family:
        identity = f"{npu.device_id:04x}, revision {npu.metadata.get('revision', 'unknown')}"
        raise ProviderUnavailable(
            f"AMD's device {identity}, is not a known NPU", "Upgrade epkit-vitisai"
        )
    return npu, {"family": family, **system.driver_facts(npu, family, root)}


def _family(npu: HardwareDevice) -> str | None:
    if npu.device_id == _FIRST_GENERATION:
        return PHOENIX
    return _FAMILIES.get((npu.device_id, npu.metadata.get("revision", "")))
