"""Which of many tensors, such as a decoder's caches, another one overlaps."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from itertools import compress
from operator import itemgetter

import numpy as np

from epkit_api import DeviceTensor, MemoryInfo
from epkit_api.contract.memory import memory_of

_end_of, _index_of = itemgetter(1), itemgetter(2)


def _extent_of(item: object) -> tuple[int, int] | None:
    """The bytes that a tensor covers, or those from the first to the last of a sequence."""
    if isinstance(item, DeviceTensor):
        return (item.address, item.address + nbytes) if (nbytes := item.nbytes) else None
    if isinstance(item, np.ndarray) and item.size:
        start = item.ctypes.data
        return start, start + item.nbytes
    if isinstance(item, list) and (parts := list(filter(None, map(_extent_of, item)))):
        return min(start for start, _ in parts), max(end for _, end in parts)
    return None


class _Rows(list[tuple[int, int, int]]):
    """Starts, ends and numbers in one memory, in order."""

    longest = 0


class Extents:
    """One for each of some numbered items."""

    def __init__(self, items: Iterable[tuple[int, object]] = ()) -> None:
        self._rows: dict[MemoryInfo, _Rows] = {}
        self._known: dict[int, tuple[_Rows, tuple[int, int, int]]] = {}
        for index, item in items:
            self.put(index, item)

    def __bool__(self) -> bool:
        return bool(self._known)

    def put(self, index: int, item: object) -> None:
        if old := self._known.pop(index, None):
            del old[0][bisect_left(*old)]
        if extent := _extent_of(item):
            memory, (start, end) = memory_of(item), extent
            rows = self._rows.get(memory)
            if rows is None:
                rows = self._rows[memory] = _Rows()
            self._known[index] = rows, (row := (start, end, index))
            insort(rows, row)
            rows.longest = max(rows.longest, end - start)

    def meeting(self, item: object) -> list[int]:
        """The numbers of those that share a byte with it."""
        rows = self._rows.get(memory_of(item)) if self._rows else None
        if not rows or not (extent := _extent_of(item)):
            return []
        start, end = extent
        near = rows[bisect_left(rows, (start - rows.longest,)) : bisect_left(rows, (end,))]
        return list(map(_index_of, compress(near, map(start.__lt__, map(_end_of, near)))))
