"""The calls that depend on the operating system. Each platform's module has all of them."""

import ctypes
import functools
import sys
from pathlib import Path

from epkit_bridge.abi import CData, ffi

if sys.platform == "win32":
    from epkit_bridge.system import windows as _platform
elif sys.platform == "darwin":
    from epkit_bridge.system import macos as _platform
else:
    from epkit_bridge.system import linux as _platform

RELEASES_AT_EXIT = sys.platform == "win32"
"""Whether plugins need their providers released before the process ends."""

path_string = _platform.path_string
"""A path as an array of ORTCHAR_T."""

narrow_path = _platform.narrow_path
"""A name for a file or folder that survives in a plugin's `char` strings, or else None."""

is_narrow = _platform.is_narrow
"""Whether a text survives in them, as part of a path."""


def shim_path(stem: str) -> Path:
    """Of one of the package's own libraries."""
    return Path(__file__).parents[1] / (stem + _platform.LIBRARY_SUFFIX)


@functools.cache
def shim(stem: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(shim_path(stem)))


def function_in(stem: str, symbol: str) -> CData:
    return ffi.cast("void*", ctypes.cast(shim(stem)[symbol], ctypes.c_void_p).value)


@functools.cache
def open_library(path: Path, *, private: bool) -> CData:
    """It stays loaded, since plugins leave threads and exit handlers behind.

    A plugin keeps one runtime's tables in a global. So if another runtime has it loaded, or might
    later, we load a `private` copy, which cannot find files by its own location.
    """
    load = _platform.load_copy if private or _platform.is_loaded(path) else _platform.load
    try:
        return ffi.dlopen(ffi.cast("void*", load(path)._handle))
    except OSError as error:
        raise OSError(f"cannot load library {path}: {error}") from error
