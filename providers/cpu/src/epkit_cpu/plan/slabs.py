"""Memory for packed weights, on huge pages. A run reads them all, and so misses the TLB least."""

import math
import threading
import weakref

import numpy as np
from numpy.typing import DTypeLike

from epkit_api import Array
from epkit_cpu.native.system import HUGE_PAGE, huge_pages
from epkit_cpu.plan.memory import aligned_empty

_SLAB = 16 * HUGE_PAGE
_LARGEST_PIECE = 2 * HUGE_PAGE  # numpy asks for huge pages by itself from here on


class Slabs:
    """One session's. A slab is freed with the last array in it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slab: weakref.ref[Array] | None = None
        self._used = 0
        self._allowance = HUGE_PAGE  # a small model is not worth a whole page

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._allowance -= size
        # Never waiting for the lock keeps a child safe that was forked while it was held.
        if self._allowance > 0 or not 0 < size < _LARGEST_PIECE or not self._lock.acquire(False):
            return aligned_empty(shape, dtype)
        try:
            return self._piece(size).view(dtype).reshape(shape)
        finally:
            self._lock.release()

    def _piece(self, size: int) -> Array:
        slab = self._slab() if self._slab else None
        if slab is None or self._used + size > len(slab):
            slab = huge_pages(_SLAB)
            self._slab, self._used = weakref.ref(slab), -slab.ctypes.data % HUGE_PAGE
        start = self._used
        self._used += size + -size % 64
        return slab[start : start + size]
