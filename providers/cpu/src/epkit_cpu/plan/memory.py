"""Aligned arrays, and the arenas in which activations live."""

import math

import numpy as np
from numpy.typing import DTypeLike

from epkit_api import Array
from epkit_cpu.native.library import ffi

_ALIGNMENT = 64

_NEVER_SHRUNK = 2**22
_PATIENCE = 1024
_OWN_SMALL_USE = 64  # the stage that needed the arena large tells far more than any other


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    start = -address_of(raw) % _ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def address_of(array: Array) -> int:
    return int(ffi.cast("uintptr_t", ffi.from_buffer(array)))


class Arena:
    __slots__ = ("array", "disuse", "size", "user")

    def __init__(self, size: int) -> None:
        self.array, self.size = aligned_empty((size,), np.uint8), size
        self.user = self.disuse = 0


class Arenas:
    """One arena for each run in progress. One that has long been far too large is let go."""

    def __init__(self) -> None:
        self._free: list[Arena] = []
        self.give_back = self._free.append

    def take(self, size: int, user: int) -> Arena:
        try:
            arena = self._free.pop()
        except IndexError:
            arena = Arena(size)
        if arena.size > _NEVER_SHRUNK and arena.size > 4 * size:
            arena.disuse += _OWN_SMALL_USE if arena.user == user else 1
            if arena.disuse < _PATIENCE:
                return arena
        if arena.size < size or arena.disuse >= _PATIENCE:
            del arena  # first, so that both are never held
            arena = Arena(size)
        arena.user, arena.disuse = user, 0
        return arena
