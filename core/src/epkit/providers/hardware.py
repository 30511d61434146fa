"""The machine's hardware."""

from epkit_api import DeviceType, HardwareDevice


def discover_hardware() -> list[HardwareDevice]:
    return [HardwareDevice(type=DeviceType.CPU)]
