"""Placing buffers in one arena, by their lifetimes, before their sizes are known.

Buffers that never live together share a slot, which is as large as the largest of them. Estimates
choose the slots, so a bad one wastes memory but breaks nothing.
"""

import bisect
import heapq
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from epkit_api.dims import Dim, DimTable
from epkit_api.storing import storable


class Lifetime(NamedTuple):
    size: Dim
    first: int
    last: int
    """The last step that uses the buffer."""


@storable
class MemoryPlan:
    def __init__(
        self,
        buffers: Sequence[Lifetime],
        estimate: Callable[[Dim], int],
        table: DimTable,
        alignment: int = 64,
    ) -> None:
        self.slots = _assign_slots(buffers, estimate)
        """Each buffer's slot."""
        self._alignment = alignment
        self._sizes: list[set[int]] = [set() for _ in range(max(self.slots, default=-1) + 1)]
        sized = [(slot, table.index(b.size)) for b, slot in zip(buffers, self.slots, strict=True)]
        places = {pair: place for place, pair in enumerate(dict.fromkeys(sized))}
        self.places = [places[pair] for pair in sized]
        """Each buffer's index among the `centred_offsets`."""
        self._places = list(places)
        for slot, size in places:
            self._sizes[slot].add(size)

    def offsets(self, numbers: Sequence[int]) -> list[int]:
        """Where each slot starts, and then where the last ends, given the table's values."""
        unit = self._alignment
        sizes = [-(-max([numbers[i] for i in slot]) // unit) * unit for slot in self._sizes]
        return [0, *itertools.accumulate(sizes)]

    def centred_offsets(self, numbers: Sequence[int]) -> list[int]:
        """Where each place starts, in the middle of its slot, and then where the last slot ends.

        Threads that each take half of every buffer then keep to their own halves of the memory, and
        need not take its lines from each other's caches.
        """
        unit, edges = self._alignment, self.offsets(numbers)
        doubled = (edges[slot] + edges[slot + 1] - numbers[size] for slot, size in self._places)
        return [*(start // (2 * unit) * unit for start in doubled), edges[-1]]


def _assign_slots(buffers: Sequence[Lifetime], estimate: Callable[[Dim], int]) -> list[int]:
    slots = [0] * len(buffers)
    capacities: list[int] = []
    busy: list[tuple[int, int]] = []
    free: list[tuple[int, int, int]] = []  # the smallest first, and of equals the warmest
    for index in sorted(range(len(buffers)), key=lambda i: buffers[i].first):
        size, first, last = buffers[index]
        while busy and busy[0][0] < first:
            ended, slot = heapq.heappop(busy)
            bisect.insort(free, (capacities[slot], -ended, slot))
        wanted = estimate(size)
        if free:
            slot = free.pop(min(bisect.bisect_left(free, (wanted,)), len(free) - 1))[2]
            capacities[slot] = max(capacities[slot], wanted)
        else:
            slot = len(capacities)
            capacities.append(wanted)
        slots[index] = slot
        heapq.heappush(busy, (last, slot))
    return slots
