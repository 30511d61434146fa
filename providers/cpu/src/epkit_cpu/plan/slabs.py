"""Memory for packed weights, side by side, so that huge pages can back it.

Most of the time that packing takes is the system's, in finding pages. So huge ones are taken while
they come quickly, and a helper may take pages ahead, while Python is still planning.
"""

import contextlib
import functools
import math
import mmap
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from epkit_api import Array
from epkit_api.toolkit.host_memory import fresh_pages, taken_from
from epkit_cpu.native.system import HUGE_PAGE, give_back_pages, prefer_huge_pages
from epkit_cpu.plan.memory import address_of, aligned_empty, pages_from, paging
from epkit_cpu.plan.threads import start_helper

_SLAB = 16 * HUGE_PAGE
_LOOKAHEAD = 2 * HUGE_PAGE  # or another thread would get to a page first, and make it small
_ALL = 2**64


class _Use:
    """Of one slab, which it does not keep alive. Offsets count from the slab's start."""

    def __init__(self, slab: mmap.mmap, before: "_Use | None") -> None:
        self.address, self.size = address_of(np.frombuffer(slab, np.uint8)), len(slab)
        self.pages: Any = pages_from(self.address, before and before.pages)
        self.end: int = self.pages.next - self.address

    def give_back(self, slab: mmap.mmap, wanted: int) -> None:
        """The pages that were taken, and lie past both the pieces and the address `wanted`."""
        kept = max(wanted, self.address + self.end)
        kept += -kept % HUGE_PAGE
        if self.pages.next > kept:
            give_back_pages(slab, kept - self.address)
            self.pages.next = kept


class Slabs:
    """One session's. A slab is freed with the last array in it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slab: weakref.ref[mmap.mmap] | None = None
        self._uses: weakref.WeakKeyDictionary[mmap.mmap, _Use] = weakref.WeakKeyDictionary()
        self._allowance = HUGE_PAGE  # a small model is not worth a whole page
        self._reserve: tuple[mmap.mmap, threading.Thread] | None = None
        self.tries_huge_pages = False
        """Finding that they are slow costs as much as 12 MB of small pages."""

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._allowance -= size
        with self._locked() as is_mine:
            if self._allowance > 0 or not size or not is_mine:
                with taken_from(None):
                    return aligned_empty(shape, dtype)
            piece, use = self._piece(size)
            end = use.address + min(use.end + _LOOKAHEAD, use.size)
        if self.tries_huge_pages and use.pages.next + HUGE_PAGE <= end:
            self.tries_huge_pages = bool(paging().epkit_back_huge(use.pages, end))
        return piece.view(dtype).reshape(shape)

    @contextlib.contextmanager
    def expecting(self, size: int) -> Iterator[None]:
        """Within it, a helper backs this many bytes. Those left unused are then given back."""
        if self._reserve:
            yield
            return
        with contextlib.suppress(MemoryError), self._locked() as is_mine:
            if is_mine:
                slab, use = self._new_slab(size)
                use.pages.ahead = use.pages.next + size
                if helper := start_helper(functools.partial(_back_ahead, slab, use.pages)):
                    self._reserve, self._allowance = (slab, helper), 0
        try:
            yield
        finally:
            self.expect_less(_ALL)
            self._reserve = None

    def expect_less(self, size: int) -> None:
        with self._locked() as is_mine:
            if is_mine:
                self._shorten_reserve(size)

    def settle(self) -> None:
        """Call it when the arrays so far are filled. The system then moves them in its own time."""
        with self._locked() as is_mine:
            for slab, use in self._uses.items() if is_mine else ():
                prefer_huge_pages(slab, use.end)
                if not (self._reserve and self._reserve[0] is slab):
                    use.give_back(slab, 0)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[bool]:
        """Never waiting for the lock keeps a child safe that was forked while it was held."""
        is_mine = self._lock.acquire(False)
        try:
            yield is_mine
        finally:
            if is_mine:
                self._lock.release()

    def _shorten_reserve(self, size: int) -> None:
        if not self._reserve:
            return
        slab, helper = self._reserve
        use = self._uses[slab]
        wanted = use.pages.ahead = max(use.pages.ahead - size, 0)
        if use.pages.next > wanted:
            helper.join()
            use.give_back(slab, wanted)

    def _piece(self, size: int) -> tuple[Array, _Use]:
        slab = self._slab() if self._slab else None
        if slab is None or self._uses[slab].end + size + HUGE_PAGE > len(slab):
            self._shorten_reserve(_ALL)
            slab, _ = self._new_slab(size)
        use = self._uses[slab]
        start = use.end
        use.end += size + -size % 64
        return np.frombuffer(slab, np.uint8, size, start), use

    def _new_slab(self, size: int) -> tuple[mmap.mmap, _Use]:
        """It has room to begin and to end at a huge page, and for more than was asked for."""
        last = self._slab() if self._slab else None
        slab = fresh_pages(size + -size % HUGE_PAGE + _SLAB)
        use = self._uses[slab] = _Use(slab, None if last is None else self._uses[last])
        self._slab = weakref.ref(slab)
        return slab, use


def _back_ahead(slab: mmap.mmap, pages: Any) -> None:
    """It holds the slab, which must outlive the call."""
    paging().epkit_back_ahead(pages)
