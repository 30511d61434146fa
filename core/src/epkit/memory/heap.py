"""Handing the C library's free memory back to the system."""

import ctypes
import functools

_LIBC = ctypes.CDLL(None)


class HeapTrimmer:
    """Trims when it is dropped. As an object's last attribute, it goes after the others.

    glibc keeps freed blocks of up to 32 MiB for reuse, and only glibc has the call.
    """

    if hasattr(_LIBC, "malloc_trim"):
        # No Python runs in it, so it cannot swallow a Ctrl-C, as a finalizer otherwise may.
        __del__ = staticmethod(functools.partial(_LIBC.malloc_trim, ctypes.c_size_t(0)))
