"""Host memory that costs nothing until it is written."""

import ctypes
import sys

import numpy as np

from epkit_api.graph import Array

ALIGNMENT = 64

_NUMPY_ASKS_FOR_HUGE_PAGES = 4 << 20

_resize_uncleared = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_ssize_t)(
    ("PyByteArray_Resize", ctypes.pythonapi)
)


def empty_bytes(size: int) -> Array:
    """Aligned for any vector, and without the huge pages that a virtual machine is slow to find."""
    room = size + ALIGNMENT
    if room < _NUMPY_ASKS_FOR_HUGE_PAGES or room > sys.maxsize:
        raw = np.empty(room, np.uint8)
    else:
        _resize_uncleared(block := bytearray(), room)
        raw = np.frombuffer(block, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size]
