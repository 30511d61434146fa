"""Streams and events."""

import threading

from epkit_api import Event, Stream
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.faults import Faults


class CudaEvent(Event):
    def __init__(self, device: Device, stream: int, *, is_timed: bool = False) -> None:
        self._device = device
        with device:
            self.handle = device.driver.record_event(stream, is_timed=is_timed)
        device.release_with(self, device.driver.destroy_event, self.handle)

    def synchronize(self) -> None:
        with self._device:
            self._device.driver.synchronize_event(self.handle)


class CudaStream(Stream):
    def __init__(self, device: Device, borrowed: int | None = None) -> None:
        """A `borrowed` handle stays its owner's."""
        self._device = device
        self._faults: dict[int, Faults] = {}
        if borrowed is None:
            with device:
                self.handle = device.driver.create_stream()
            device.release_with(self, device.driver.destroy_stream, self.handle)
        else:
            self.handle = borrowed

    def record(self) -> Event:
        return CudaEvent(self._device, self.handle)

    def wait(self, event: Event) -> None:
        assert isinstance(event, CudaEvent)
        with self._device:
            self._device.driver.wait_for_event(self.handle, event.handle)

    def synchronize(self) -> None:
        faults = self._faults.pop(threading.get_ident(), None)
        with self._device:
            self._device.driver.synchronize_stream(self.handle)
        if faults:
            faults.report()

    def faults(self) -> Faults:
        """What this thread's next `synchronize` reports. Other threads may share the stream."""
        thread = threading.get_ident()
        return self._faults.get(thread) or self._faults.setdefault(thread, Faults(self._device))
