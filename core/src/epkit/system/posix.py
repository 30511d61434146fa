"""Linux and macOS."""

import ctypes
import functools
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

assert sys.platform != "win32"

_LIBC = ctypes.CDLL(None)


class HeapTrimmer:
    """glibc keeps freed blocks of up to 32 MiB for reuse, and only glibc has the call."""

    if hasattr(_LIBC, "malloc_trim"):
        # No Python runs in it, so it cannot swallow a Ctrl-C, as a finalizer otherwise may.
        __del__ = staticmethod(functools.partial(_LIBC.malloc_trim, ctypes.c_size_t(0)))


def become(command: list[str], environment: Mapping[str, str]) -> NoReturn:
    import signal

    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(command[0], command, environment)


def is_executable(path: Path) -> bool:
    return os.access(path, os.X_OK)
