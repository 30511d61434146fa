"""Linux, and macOS, where there is only the news that Qualcomm has nothing for it."""

import ctypes
import os
import platform
import sys
from pathlib import Path

assert sys.platform != "win32"

DEVICE_FOLDER = Path("/dev")
LIBRARY = "lib{}.so"
NPU_CURE = "On a Snapdragon, check that /dev/fastrpc-cdsp exists"
PACKAGE_CURE = (
    "They exist for Linux and Windows"
    if sys.platform == "darwin"
    else "pip install onnxruntime-qnn"
)


def libraries_in(package: Path) -> Path:
    return package


def is_simulated() -> bool:
    return platform.machine() == "x86_64"


def npu_node() -> Path | None:
    return min(DEVICE_FOLDER.glob("fastrpc-cdsp*"), default=None)


def backend_option(path: str, folder: Path) -> str:
    return path


def share_symbols(backend: str) -> None:
    """They look in the global scope."""
    ctypes.CDLL(backend, os.RTLD_GLOBAL)


def show_libraries(folder: Path) -> None:
    """The NPU loads its half of the backend from the folders that this variable names."""
    if not is_simulated():
        os.environ.setdefault("ADSP_LIBRARY_PATH", str(folder))
