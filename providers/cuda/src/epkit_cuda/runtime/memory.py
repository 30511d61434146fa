"""Device memory, pinned memory, and copies."""

from collections.abc import Callable

from epkit_api import HOST, Allocator, DataTransfer, DeviceTensor, MemoryInfo, Stream
from epkit_cuda.discovery import memory_of_card
from epkit_cuda.runtime.device import Device


class DeviceAllocator(Allocator):
    def __init__(self, device: Device) -> None:
        self._device, self.memory = device, device.memory

    def allocate(self, nbytes: int) -> int:
        with self._device:
            return self._device.driver.allocate(nbytes)

    def free(self, address: int) -> None:
        self._device.release(self._device.driver.free, address)


class PinnedAllocator(Allocator):
    memory = HOST

    def __init__(self, device: Device) -> None:
        self._device = device

    def allocate(self, nbytes: int) -> int:
        with self._device:
            return self._device.driver.allocate_pinned(nbytes)

    def free(self, address: int) -> None:
        self._device.release(self._device.driver.free_pinned, address)


class Transfer(DataTransfer):
    def __init__(self, device_at: Callable[[int], Device]) -> None:
        self._device_at = device_at

    def can_copy(self, source: MemoryInfo, target: MemoryInfo) -> bool:
        """Core takes a tensor from one card to another by way of the host."""
        cards = {source, target} - {HOST}
        return len(cards) == 1 and all(card == memory_of_card(card.device_id) for card in cards)

    def copy(self, source: DeviceTensor, target: DeviceTensor, stream: Stream | None) -> None:
        card = source.memory if target.memory == HOST else target.memory
        copy(self._device_at(card.device_id), source, target, stream)


def copy(device: Device, source: DeviceTensor, target: DeviceTensor, stream: Stream | None) -> None:
    # The driver's own blocking copy may return before pageable memory has reached the card.
    handle = device.copy_stream if stream is None else stream.handle
    with device:
        device.driver.copy(target.address, source.address, source.nbytes, handle)
        if stream is None:
            device.driver.synchronize_stream(handle)
