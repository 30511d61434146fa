"""Where the driver is on each operating system. cuda-pathfinder finds the other libraries."""

import sys
from pathlib import Path

DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
"""On Windows it lies in System32, where ctypes looks, and never in the working folder."""


def has_unlisted_gpu() -> bool:
    """One that Linux's sysfs does not show: under WSL, or in a sandbox."""
    signs = Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so.1")
    is_there = sys.platform == "linux" and any(map(Path.exists, signs))
    return is_there and not Path("/sys/bus/pci/drivers/nvidia").exists()
