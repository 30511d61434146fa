"""macOS."""

import ctypes
import functools
import mmap
import sys
from collections.abc import Callable

assert sys.platform == "darwin"

LIBRARY_SUFFIX = ".dylib"


def prefer_huge_pages(memory: mmap.mmap, length: int) -> None:
    """There is no such advice."""


def give_back_pages(memory: mmap.mmap, start: int) -> None:
    memory.madvise(mmap.MADV_FREE, start)  # MADV_DONTNEED would keep their contents


def off_this_core(work: Callable[[], object]) -> Callable[[], object]:
    """Threads have no affinity."""
    return work


@functools.cache
def usable_cores() -> int:
    count = ctypes.c_int32(1)
    size = ctypes.c_size_t(ctypes.sizeof(count))
    ctypes.CDLL(None).sysctlbyname(
        b"hw.physicalcpu", ctypes.byref(count), ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return count.value
