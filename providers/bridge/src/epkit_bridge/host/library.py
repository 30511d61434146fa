"""A loaded plugin library, and its native factories."""

import functools
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from epkit_api import HOST, DeviceType, HardwareDevice, InvalidArgument, ProviderUnavailable
from epkit_api.forking import fork_safe
from epkit_bridge.abi import CData, ffi
from epkit_bridge.host import system
from epkit_bridge.host.devices import Hardware, Memory, Offer
from epkit_bridge.host.handles import decoded, encoded, resolved
from epkit_bridge.host.host_allocator import HOST_ALLOCATOR
from epkit_bridge.host.lifetime import release_with
from epkit_bridge.host.settings import Logger
from epkit_bridge.host.status import check
from epkit_bridge.host.tables import table

CPU_VENDOR = "EPKIT_BRIDGE_CPU_VENDOR_ID"

_FIRST_TO_COMPILE = 23
_MAX_FACTORIES = 4
_MAX_OFFERS = 8


def load_library(
    name: str, path: Path, hardware: Sequence[HardwareDevice], *, private: bool = False
) -> list["NativeFactory"]:
    """Load it into this process. Only the library itself can say whether that is safe."""
    try:
        library = system.open_library(path, private=private)
        create, release = library.CreateEpFactories, library.ReleaseEpFactory
    except OSError as error:
        raise ProviderUnavailable(str(error), "Check that it is built for this machine") from None
    except ffi.error:
        cause = f"{path} is no plugin: it lacks CreateEpFactories or ReleaseEpFactory"
        raise ProviderUnavailable(cause) from None
    logger = _logger(name)
    made, count = ffi.new("OrtEpFactory*[]", _MAX_FACTORIES), ffi.new("size_t*")
    status = create(encoded(name), table("OrtApiBase"), logger.pointer, made, len(made), count)
    check(status, f"{path.name} failed to start", ProviderUnavailable)
    shown = [Hardware(_as_shown(device)) for device in hardware]
    return [NativeFactory(made[i], release, shown, library) for i in range(count[0])]


@functools.cache
def _logger(name: str) -> Logger:
    """It never dies, since plugins keep any logger that they get, in static variables too."""
    return Logger(name).given()


def _as_shown(device: HardwareDevice) -> HardwareDevice:
    """Some plugins offer only their own maker's processor, though they run on others."""
    vendor = os.environ.get(CPU_VENDOR)
    if not vendor or device.type is not DeviceType.CPU:
        return device
    try:
        return replace(device, vendor_id=int(vendor, 16))
    except ValueError:
        raise InvalidArgument(f"{CPU_VENDOR} must be like 0x8086, got '{vendor}'") from None


class NativeFactory:
    """An OrtEpFactory, with the devices that it offers: accelerators first."""

    def __init__(
        self, native: CData, release: CData, hardware: Sequence[Hardware], library: CData
    ) -> None:
        self.native, self.name = native, decoded(native.GetName(native))
        self.logger = _logger(self.name)
        self.lock = fork_safe(threading.RLock())
        """Plugins keep state in their factories, so providers are created one at a time."""
        self.offers: list[Offer] = []
        self.last_setup: tuple[Sequence[Offer], Mapping[str, str]] | None = None
        """The devices and entries of its latest provider."""
        self._allocators: dict[Memory, CData] = {}
        parts = native, release, self._allocators
        release_with(self, lambda: _release(*parts), hardware, self.offers, library)
        if native.ort_version_supported < _FIRST_TO_COMPILE:
            cause = f"{self.name} is of API version {native.ort_version_supported}"
            raise ProviderUnavailable(cause, f"Get one of version {_FIRST_TO_COMPILE} or later")
        self.vendor = decoded(native.GetVendor(native))
        self.version = decoded(native.GetVersion(native)) if native.GetVersion else ""
        self.offers += self._offers_among(hardware)

    def allocator_for(self, memory: Memory) -> CData:
        """The factory's own, which lasts as long as it does, or else ours for host memory."""
        own = [
            m for offer in self.offers for m in offer.memories.values() if m.place == memory.place
        ]
        if not own:
            return HOST_ALLOCATOR if memory.info == HOST else ffi.NULL
        with self.lock:
            if own[0] not in self._allocators:
                out = ffi.new("OrtAllocator**")
                status = self.native.CreateAllocator(self.native, own[0].pointer, ffi.NULL, out)
                check(status, f"{self.name} failed to create an allocator")
                self._allocators[own[0]] = out[0]
        return self._allocators[own[0]]

    def _offers_among(self, hardware: Sequence[Hardware]) -> list[Offer]:
        made, count = ffi.new("OrtEpDevice*[]", _MAX_OFFERS), ffi.new("size_t*")
        pointers = [device.pointer for device in hardware]
        status = self.native.GetSupportedDevices(
            self.native, pointers, len(pointers), made, len(made), count
        )
        check(status, f"{self.name} failed to list its devices", ProviderUnavailable)
        offers = [resolved(made[i], Offer) for i in range(count[0]) if made[i]]
        for offer in offers:
            offer.release()  # they are ours now
        return sorted(offers, key=lambda offer: -offer.hardware.device.type.value)


def _release(native: CData, release: CData, allocators: dict[Memory, CData]) -> None:
    for allocator in filter(None, allocators.values()):
        native.ReleaseAllocator(native, allocator)
    check(release(native), "releasing a plugin's factory")
