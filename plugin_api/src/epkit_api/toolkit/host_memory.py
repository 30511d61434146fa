"""Host memory that costs nothing until it is written."""

import contextlib
import ctypes
import mmap
import sys
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import numpy as np

from epkit_api.graph import Array
from epkit_api.system import private_pages

ALIGNMENT = 64

_NUMPY_ASKS_FOR_HUGE_PAGES = 4 << 20
_LARGE = 1 << 17
_MOST_SLACK = 4

_resize_uncleared = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_ssize_t)(
    ("PyByteArray_Resize", ctypes.pythonapi)
)


class Recycler:
    """One thread's blocks for arrays that are soon dropped, and that come in falling sizes.

    The C library would keep each thread's largest block for good.
    """

    def __init__(self) -> None:
        self._blocks: list[tuple[mmap.mmap, weakref.ref[Array]]] = []

    def take(self, size: int) -> Array:
        free = [block for block, user in self._blocks if user() is None]
        block = next((each for each in free if size <= len(each) <= _MOST_SLACK * size), None)
        # A miss drops all that are free, which bounds what is kept.
        dropped = free if block is None else [block]
        self._blocks = [pair for pair in self._blocks if pair[0] not in dropped]
        del free, dropped
        block = fresh_pages(size) if block is None else block
        array = np.frombuffer(block, np.uint8, size)
        self._blocks.append((block, weakref.ref(array)))
        return array


_source: ContextVar[Callable[[int], Array] | None] = ContextVar("source", default=None)


@contextlib.contextmanager
def taken_from(source: Callable[[int], Array] | None) -> Iterator[None]:
    """Within it, this thread's large `empty_bytes` come from there, as do weights that it reads."""
    token = _source.set(source)
    try:
        yield
    finally:
        _source.reset(token)


def fresh_pages(size: int) -> mmap.mmap:
    """Memory that the system takes back when it dies."""
    try:
        return private_pages(size)
    except OSError as error:
        raise MemoryError(f"cannot map {size:,} bytes: {error.strerror}") from error


def empty_bytes(size: int) -> Array:
    """Aligned for any vector, and without the huge pages that a virtual machine is slow to find."""
    if size >= _LARGE and (source := _source.get()):
        return source(size)
    room = size + ALIGNMENT
    if room < _NUMPY_ASKS_FOR_HUGE_PAGES or room > sys.maxsize:
        raw = np.empty(room, np.uint8)
    else:
        _resize_uncleared(block := bytearray(), room)
        raw = np.frombuffer(block, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size]
