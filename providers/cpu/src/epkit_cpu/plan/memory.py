"""Aligned arrays, and the arenas in which activations live."""

import contextlib
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from epkit_api import Array
from epkit_api.toolkit.host_memory import empty_bytes
from epkit_cpu.native.library import ffi, load_library
from epkit_cpu.native.system import HUGE_PAGE

_WORTH_HUGE_PAGES = 4 * HUGE_PAGE

_NEVER_SHRUNK = 2**22
_PATIENCE = 16


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return _aligned_bytes(math.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)


def _aligned_bytes(size: int) -> Array:
    array = empty_bytes(size)
    if size >= _WORTH_HUGE_PAGES:
        start = address_of(array)
        paging().epkit_back_huge(pages_from(start), start + size)
    return array


@functools.cache
def paging() -> Any:
    """The C functions that take Pages, which are the same in every build."""
    return load_library().c


def address_of(array: Array) -> int:
    return int(ffi.cast("uintptr_t", ffi.from_buffer(array)))


def pages_from(address: int, before: Any = None) -> Any:
    """The C struct Pages for memory that starts there, with what `before` has found out."""
    are_slow = before is not None and before.are_slow
    return ffi.new("Pages *", {"next": address + -address % HUGE_PAGE, "are_slow": are_slow})


class Arena:
    __slots__ = ("array", "size", "small_needs")

    def __init__(self, size: int) -> None:
        self.array, self.size = aligned_empty((size,), np.uint8), size
        self.small_needs: dict[int, int] = {}
        """How often each stage has run since any needed this much. It counts runs, as a total
        would not: a model may have hundreds of small stages beside one large."""


class Arenas:
    """One arena for each run in progress. One that has long been far too large is let go."""

    def __init__(self) -> None:
        self._free: list[Arena] = []
        self.large: set[int] = set()
        """The ids of those that are worth letting go."""
        self.give_back = self._free.append

    def take(self, size: int, user: int) -> Arena:
        if self.large:
            self.drop_disused(size, user)
        try:
            arena = self._free.pop()
            if arena.size >= size:
                return arena
            self.large.discard(id(arena))
            del arena  # first, so that both are never held
        except IndexError:
            pass
        arena = Arena(size)
        if size > _NEVER_SHRUNK:
            self.large.add(id(arena))
        return arena

    def drop_disused(self, size: int, user: int) -> None:
        """Looks at all that are free, since those left by concurrent runs may never be taken."""
        for arena in self._free.copy():
            if arena.size <= 4 * size or arena.size <= _NEVER_SHRUNK:
                arena.small_needs.clear()
                continue
            count = arena.small_needs[user] = arena.small_needs.get(user, 0) + 1
            if count >= _PATIENCE:
                with contextlib.suppress(ValueError):  # another thread has taken it
                    self._free.remove(arena)
                    self.large.discard(id(arena))
