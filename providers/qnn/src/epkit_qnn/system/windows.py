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


def backend_option(path: str, folder: Path) -> str:
    """It is loaded here, for good: the plugin would unload it, and leave hooks into it behind.

    The plugin reads a path in the system's code page, and needs only a name for what is loaded.
    """
    library = folder / path
    if not library.exists():
        return path  # the plugin searches PATH, or says that it is missing
    try:
        ctypes.CDLL(str(library))
        if (helper := library.with_name("QnnSystem.dll")).exists():
            ctypes.CDLL(str(helper))
    except OSError as error:
        raise ProviderUnavailable(f"cannot load {path}: {error}", "Check backend_path") from error
    return str(library) if str(library).isascii() else library.name


def share_symbols(backend: str) -> None:
    """A package names the library that it takes them from."""


def show_libraries(folder: Path) -> None:
    """In both ways, as Qualcomm's own package does."""
    os.add_dll_directory(str(folder))
    os.environ["PATH"] = os.pathsep.join([str(folder), *os.get_exec_path()])
