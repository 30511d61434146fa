"""Whether a tensor overlaps any of many, as a decoder's caches are."""

import bisect
from collections.abc import Iterable

import numpy as np

from epkit_api import DeviceTensor, MemoryInfo
from epkit_api.contract.memory import Tensor


class Extents:
    """The bytes that some tensors cover, as sorted and disjoint ranges for each memory."""

    def __init__(self, items: Iterable[object] = ()) -> None:
        self._ranges: dict[MemoryInfo, tuple[list[int], list[int]]] = {}
        for item in items:
            self.add(item)

    def add(self, item: object) -> None:
        """Add a tensor, or those of a sequence."""
        if isinstance(item, list):
            for element in item:
                self.add(element)
        elif isinstance(item, np.ndarray | DeviceTensor) and item.size:
            tensor = DeviceTensor.of(item)
            starts, ends = self._ranges.setdefault(tensor.memory, ([], []))
            met = self._met(tensor)
            starts[met] = [min([tensor.address, *starts[met]])]
            ends[met] = [max([tensor.address + tensor.nbytes, *ends[met]])]

    def overlaps(self, tensor: Tensor) -> bool:
        met = self._met(DeviceTensor.of(tensor))
        return bool(met.start < met.stop)

    def _met(self, tensor: DeviceTensor) -> slice:
        starts, ends = self._ranges.get(tensor.memory, ((), ()))
        first = bisect.bisect_right(ends, tensor.address)
        return slice(first, bisect.bisect_left(starts, tensor.address + tensor.nbytes))
