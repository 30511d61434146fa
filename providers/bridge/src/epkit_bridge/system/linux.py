"""Linux."""

import ctypes
import os
import shutil
import sys
from pathlib import Path

from epkit_bridge.system import posix

assert sys.platform == "linux"

LIBRARY_SUFFIX = ".so"
is_loaded, path_string = posix.is_loaded, posix.path_string
is_narrow, narrow_path = posix.is_narrow, posix.narrow_path

_LOCAL_LOADING = Path(__file__).parents[1] / "host/libepkit_local_loading.so"


def load(path: Path) -> ctypes.CDLL:
    """A C++ runtime in the global scope, such as Qualcomm's, crashes extensions imported later."""
    library = posix.load(path)
    redirect = ctypes.CDLL(str(_LOCAL_LOADING)).epkit_keep_loads_local
    redirect.argtypes, redirect.restype = [ctypes.c_void_p], ctypes.c_bool
    if not redirect(library._handle):
        raise OSError("what it loads cannot be kept out of the global scope")
    return library


def load_copy(path: Path) -> ctypes.CDLL:
    # Never closed: the loader would take the next file of this number for this one.
    descriptor = os.memfd_create(path.name)
    with path.open("rb") as source, os.fdopen(descriptor, "wb", closefd=False) as copy:
        shutil.copyfileobj(source, copy)
    return load(Path(f"/proc/self/fd/{descriptor}"))
