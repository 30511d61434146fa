"""Memory for packed weights, side by side, so that huge pages can come to back it.

They are asked for only once the weights are in place, and the system then moves those in its own
time. Asking first would have packing wait for each, which took ten times as long as small pages on
a virtual machine that gives its free memory back to the host.
"""

import math
import mmap
import threading
import weakref

import numpy as np
from numpy.typing import DTypeLike

from epkit_api import Array
from epkit_cpu.native.system import HUGE_PAGE, fresh_pages, prefer_huge_pages
from epkit_cpu.plan.memory import aligned_empty

_SLAB = 16 * HUGE_PAGE


class Slabs:
    """One session's. A slab is freed with the last array in it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slab: weakref.ref[mmap.mmap] | None = None
        self._used: weakref.WeakKeyDictionary[mmap.mmap, int] = weakref.WeakKeyDictionary()
        self._allowance = HUGE_PAGE  # a small model is not worth a whole page

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._allowance -= size
        # Never waiting for the lock keeps a child safe that was forked while it was held.
        if self._allowance > 0 or not size or not self._lock.acquire(False):
            return aligned_empty(shape, dtype)
        try:
            return self._piece(size).view(dtype).reshape(shape)
        finally:
            self._lock.release()

    def settle(self) -> None:
        """Call it when the arrays so far are filled."""
        if self._lock.acquire(False):
            try:
                for slab, used in self._used.items():
                    prefer_huge_pages(slab, used)
            finally:
                self._lock.release()

    def _piece(self, size: int) -> Array:
        slab = self._slab() if self._slab else None
        if slab is None or self._used[slab] + size > len(slab):
            slab = fresh_pages(max(size, _SLAB))
            self._slab, self._used[slab] = weakref.ref(slab), 0
        start = self._used[slab]
        self._used[slab] += size + -size % 64
        return np.frombuffer(slab, np.uint8, size, start)
