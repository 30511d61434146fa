"""Which of many tensors, such as a decoder's caches, another one overlaps."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from epkit_api import HOST, DeviceTensor, MemoryInfo
from epkit_api.toolkit.columns import others


class Extent(NamedTuple):
    memory: MemoryInfo | None = None
    start: int = 0
    end: int = 0


def extent_of(item: object) -> Extent:
    """The bytes that a tensor covers, or those from the first to the last of a sequence."""
    if isinstance(item, np.ndarray) and item.size:
        start = item.ctypes.data
        return Extent(HOST, start, start + item.nbytes)
    if isinstance(item, DeviceTensor) and item.size:
        return Extent(item.memory, item.address, item.address + item.nbytes)
    if isinstance(item, list) and (parts := [part for part in map(extent_of, item) if part.memory]):
        return Extent(HOST, min(part.start for part in parts), max(part.end for part in parts))
    return Extent()


class Extents:
    """One for each of some numbered items."""

    def __init__(self, items: Sequence[object]) -> None:
        self._starts, self._ends = np.zeros((2, len(items)), np.uint64)
        self._memories: list[MemoryInfo | None] = [None] * len(items)
        for index in others(items, repeat(None)):
            self.put(index, extent_of(items[index]))

    def put(self, index: int, extent: Extent) -> None:
        self._memories[index], self._starts[index], self._ends[index] = extent

    def meeting(self, extent: Extent) -> list[int]:
        """The numbers of those that share a byte with it."""
        met = ((self._starts < extent.end) & (self._ends > extent.start)).nonzero()[0]
        return [index for index in met.tolist() if self._memories[index] == extent.memory]
