"""The machine's processor, GPUs and NPUs."""

import sys

from epkit_api import HardwareDevice

if sys.platform == "win32":
    from epkit.system.hardware import windows as _platform
elif sys.platform == "darwin":
    from epkit.system.hardware import macos as _platform
else:
    from epkit.system.hardware import linux as _platform


def discover_hardware() -> list[HardwareDevice]:
    return [discover_cpu(), *_platform.accelerators()]


def discover_cpu() -> HardwareDevice:
    return _platform.cpu()
