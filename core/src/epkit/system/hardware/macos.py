"""macOS. Each of Apple's own chips has a GPU, and nothing else can be added to it."""

import ctypes
import functools

from epkit.system.hardware.vendors import APPLE, device, maker_in
from epkit_api import DeviceType, HardwareDevice


def cpu() -> HardwareDevice:
    return device(DeviceType.CPU, maker_in(_chip()))


def accelerators() -> tuple[HardwareDevice, ...]:
    if maker_in(_chip()) != APPLE:
        return ()
    return (device(DeviceType.GPU, APPLE, Description=_chip()),)


@functools.cache
def _chip() -> str:
    """Such as Apple M2."""
    name = ctypes.create_string_buffer(256)
    size, ask = ctypes.c_size_t(len(name)), ctypes.CDLL(None).sysctlbyname
    ask(b"machdep.cpu.brand_string", name, ctypes.byref(size), None, ctypes.c_size_t(0))
    return name.value.decode(errors="replace")
