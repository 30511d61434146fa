"""Windows, on x86-64 and on Arm."""

import ctypes
import functools
import os
import sys
from pathlib import Path

from epkit_api import ProviderUnavailable

assert sys.platform == "win32"

LIBRARY = "{}.dll"
NPU_CURE = "On a Snapdragon, check that Device Manager lists it under Neural processors"
PACKAGE_CURE = "pip install onnxruntime-qnn"

_THIS_PROCESS, _ARM64 = ctypes.c_void_p(-1), 0xAA64


def libraries_in(package: Path) -> Path:
    """The wheel for x86-64 also has libraries for a Python that a Snapdragon emulates."""
    if not (package / "libs").is_dir():
        return package
    return package / "libs" / ("amd64" if is_simulated() else "arm64ec")


@functools.cache
def is_simulated() -> bool:
    """Before Python 3.12, `platform.machine` gives the emulated processor."""
    process, machine = ctypes.c_uint16(), ctypes.c_uint16()
    ask = ctypes.WinDLL("kernel32").IsWow64Process2
    ask(_THIS_PROCESS, ctypes.byref(process), ctypes.byref(machine))
    return machine.value != _ARM64


def npu_node() -> Path | None:
    return None


def backend_option(path: str) -> str:
    """The plugin reads it in the system's code page. What is loaded already needs only a name."""
    if path.isascii():
        return path
    library = Path(path).absolute()
    try:
        ctypes.CDLL(str(library))
        ctypes.CDLL(str(library.with_name("QnnSystem.dll")))
    except OSError as error:
        raise ProviderUnavailable(f"cannot load {path}: {error}", "Check backend_path") from error
    return library.name


def share_symbols(backend: str) -> None:
    """A package names the library that it takes them from."""


def show_libraries(folder: Path) -> None:
    """In both ways, as Qualcomm's own package does."""
    os.add_dll_directory(str(folder))
    os.environ["PATH"] = os.pathsep.join([str(folder), *os.get_exec_path()])
