"""Captured runs."""

from collections.abc import Callable, Hashable

from epkit_cuda.runtime.device import Device

_MOST_GRAPHS = 8


class DeviceGraph:
    """Make it and launch it with the device's lock held and its context current."""

    def __init__(self, device: Device, enqueue: Callable[[], None]) -> None:
        """`enqueue` works on the capture stream, where no other thread records events."""
        self._driver = driver = device.driver
        driver.begin_capture(device.capture_stream)
        try:
            enqueue()
        finally:
            self._handle = driver.end_capture(device.capture_stream)
            device.release_with(self, driver.destroy_graph, self._handle)

    def launch(self, stream: int) -> None:
        self._driver.launch_graph(self._handle, stream)


class Graphs:
    """Those of one set of shapes. A graph fixes addresses too, which the arena tends to repeat."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, DeviceGraph | None] = {}

    def get(
        self, places: Hashable, capture: Callable[[], DeviceGraph | None]
    ) -> DeviceGraph | None:
        """None at the first time: that run also lets the libraries load what they need."""
        graph = (self._seen.pop(places) or capture()) if places in self._seen else None
        self._seen[places] = graph
        if len(self._seen) > _MOST_GRAPHS:
            del self._seen[next(iter(self._seen))]
        return graph
