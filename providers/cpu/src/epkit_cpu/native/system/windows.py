"""Windows."""

import ctypes
import functools
import mmap
import sys
from collections.abc import Callable
from ctypes import byref, c_size_t, c_uint32, c_void_p

assert sys.platform == "win32"

LIBRARY_SUFFIX = ".dll"

_MEM_RESET, _PAGE_READWRITE = 0x8_0000, 0x4
_RELATION_CORE, _THIS_PROCESS = 0, c_void_p(-1)

_kernel32 = ctypes.WinDLL("kernel32")


class _Relation(ctypes.Structure):
    """A SYSTEM_LOGICAL_PROCESSOR_INFORMATION."""

    _fields_ = (("processors", c_size_t), ("kind", c_uint32), ("details", ctypes.c_uint64 * 2))


def prefer_huge_pages(memory: mmap.mmap, length: int) -> None:
    """They take a privilege that users lack."""


def give_back_pages(memory: mmap.mmap, start: int) -> None:
    pages = byref(ctypes.c_char.from_buffer(memory, start)), c_size_t(len(memory) - start)
    _kernel32.VirtualAlloc(*pages, _MEM_RESET, _PAGE_READWRITE)
    _kernel32.VirtualUnlock(*pages)  # which takes pages that are not locked out of the working set


def off_this_core(work: Callable[[], object]) -> Callable[[], object]:
    """The scheduler starts a thread on an idle one."""
    return work


def usable_cores() -> int:
    allowed, present = c_size_t(), c_size_t()
    _kernel32.GetProcessAffinityMask(_THIS_PROCESS, byref(allowed), byref(present))
    # A process that spans several groups of 64 processors has no mask.
    return max(1, sum(1 for core in _cores() if core & (allowed.value or core)))


@functools.cache
def _cores() -> list[int]:
    """The mask of each in this group of processors."""
    size = c_uint32()
    _kernel32.GetLogicalProcessorInformation(None, byref(size))
    relations = (_Relation * (size.value // ctypes.sizeof(_Relation)))()
    _kernel32.GetLogicalProcessorInformation(relations, byref(size))
    return [each.processors for each in relations if each.kind == _RELATION_CORE]
