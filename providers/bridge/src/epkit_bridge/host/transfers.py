"""A plugin's allocators and copies, as epkit's."""

from collections.abc import Mapping

from epkit_api import Allocator, DataTransfer, DeviceTensor, MemoryInfo, Stream
from epkit_bridge.abi import CData, ffi
from epkit_bridge.host.devices import Memory
from epkit_bridge.host.handles import address_of
from epkit_bridge.host.lifetime import release_with
from epkit_bridge.host.status import check
from epkit_bridge.host.streams import PluginStream
from epkit_bridge.host.tensors import ShownTensor

_ALIGNMENT = 256


class PluginAllocator(Allocator):
    def __init__(self, native: CData, memory: Memory, plugin: object) -> None:
        self.native, self.memory, self._plugin = native, memory.info, plugin
        self._starts: dict[int, CData] = {}

    def allocate(self, nbytes: int) -> int:
        start = self.native.Alloc(self.native, nbytes + _ALIGNMENT)
        if not start:
            raise MemoryError(f"{self.memory.name} has no {nbytes:,} bytes free")
        address = address_of(start) + -address_of(start) % _ALIGNMENT
        self._starts[address] = start
        return address

    def free(self, address: int) -> None:
        self.native.Free(self.native, self._starts.pop(address))


class PluginTransfer(DataTransfer):
    def __init__(
        self, native: CData, memories: Mapping[MemoryInfo, Memory], plugin: object
    ) -> None:
        self._native, self._memories = native, memories
        release_with(self, lambda: native.Release(native), plugin)

    def can_copy(self, source: MemoryInfo, target: MemoryInfo) -> bool:
        ends = [self._memories[info].pointer for info in (source, target) if info in self._memories]
        return len(ends) == 2 and self._native.CanCopy(self._native, *ends)

    def copy(self, source: DeviceTensor, target: DeviceTensor, stream: Stream | None) -> None:
        shown = [ShownTensor(tensor, self._memories[tensor.memory]) for tensor in (source, target)]
        sources, targets = ([tensor.pointer] for tensor in shown)
        streams = [stream.pointer] if isinstance(stream, PluginStream) else ffi.NULL
        check(self._native.CopyTensors(self._native, sources, targets, streams, 1), "copying")
