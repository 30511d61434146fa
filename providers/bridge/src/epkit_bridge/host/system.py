"""The calls that depend on the operating system."""

import ctypes
import functools
import os
import shutil
import signal
from pathlib import Path

from epkit_bridge.abi import CData, ffi

_LOCAL_LOADING = Path(__file__).with_name("libepkit_local_loading.so")

_libc = ctypes.CDLL(None)
_libc.calloc.restype = ctypes.c_void_p


@functools.cache
def open_library(path: Path, *, private: bool) -> CData:
    """It stays loaded, since plugins leave threads and exit handlers behind.

    A plugin keeps one runtime's tables in a global. So if another runtime has it loaded, or might
    later, we load a `private` copy, which cannot find files by its own location.
    """
    if private or _is_loaded(path):
        # Never closed: the loader would take the next file of this number for this one.
        descriptor = os.memfd_create(path.name)
        with path.open("rb") as source, os.fdopen(descriptor, "wb", closefd=False) as copy:
            shutil.copyfileobj(source, copy)
        path = Path(f"/proc/self/fd/{descriptor}")
    library = ffi.dlopen(str(path), os.RTLD_NOW | os.RTLD_LOCAL | os.RTLD_NODELETE)
    _keep_loads_local(path)
    return library


def _keep_loads_local(path: Path) -> None:
    """A C++ runtime in the global scope, such as Qualcomm's, crashes extensions imported later."""
    redirect = ctypes.CDLL(str(_LOCAL_LOADING)).epkit_keep_loads_local
    redirect.argtypes, redirect.restype = [ctypes.c_void_p], ctypes.c_bool
    if not redirect(ctypes.CDLL(str(path), os.RTLD_NOLOAD)._handle):
        raise OSError(f"what {path} loads cannot be kept out of the global scope")


def _is_loaded(path: Path) -> bool:
    try:
        ctypes.CDLL(str(path), os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def lasting_memory(nbytes: int) -> CData:
    """Zeroed memory that outlives the interpreter."""
    return ffi.cast("void*", _libc.calloc(1, nbytes))


def idle_function() -> CData:
    """A native function that ignores its arguments and returns 0."""
    return ffi.cast("void*", ctypes.cast(_libc.sched_yield, ctypes.c_void_p).value)


def how_it_ended(returncode: int) -> str:
    if returncode < 0:
        return f"was killed: {signal.strsignal(-returncode)}"
    return f"exited with status {returncode}"
