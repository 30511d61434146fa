"""What Linux and macOS share."""

import ctypes
import os
import sys
from pathlib import Path

from epkit_bridge.abi import CData, ffi

assert sys.platform != "win32"


def load(path: Path) -> ctypes.CDLL:
    return ctypes.CDLL(str(path), os.RTLD_NOW | os.RTLD_LOCAL | os.RTLD_NODELETE)


def is_loaded(path: Path) -> bool:
    try:
        ctypes.CDLL(str(path), os.RTLD_NOLOAD | os.RTLD_LOCAL)
    except OSError:
        return False
    return True


def path_string(path: str) -> CData:
    return ffi.new("char[]", os.fsencode(path))


def narrow_path(path: Path) -> Path | None:
    return path


def is_narrow(text: str) -> bool:
    return True
