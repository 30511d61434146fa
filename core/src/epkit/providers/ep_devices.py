"""Each pair of a provider and a device that it can use."""

from collections.abc import Mapping, Sequence

from epkit.providers.memory_info import OrtDeviceMemoryType, OrtMemoryInfo
from epkit.providers.registry import Entry, registry
from epkit.providers.selection import Options, Request
from epkit_api import (
    HOST,
    Compatibility,
    HardwareDevice,
    InvalidArgument,
    MemoryInfo,
    ProviderDevice,
    ProviderFactory,
    Stream,
    Unsupported,
)
from epkit_api.records import dataclass


@dataclass(frozen=True)
class OrtSyncStream:
    """A stream of the user's own, for `copy_tensors` and `RunOptions.set_sync_stream`."""

    stream: Stream
    device: "OrtEpDevice"

    @property
    def by_memory(self) -> dict[MemoryInfo, Stream]:
        return {self.device.offer.memory: self.stream}

    def get_handle(self) -> int:
        return self.stream.handle

    def synchronize(self) -> None:
        self.stream.synchronize()


@dataclass(frozen=True, repr=False)
class OrtEpDevice:
    entry: Entry
    factory: ProviderFactory
    offer: ProviderDevice

    @property
    def ep_name(self) -> str:
        return self.factory.name

    @property
    def ep_vendor(self) -> str:
        return self.factory.vendor

    @property
    def ep_metadata(self) -> dict[str, str]:
        return {"version": self.factory.version, **self.offer.metadata}

    @property
    def ep_options(self) -> dict[str, str]:
        return dict(self.offer.options)

    @property
    def device(self) -> HardwareDevice:
        return self.offer.hardware

    def memory_info(
        self, memory_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    ) -> OrtMemoryInfo | None:
        """The device's own memory, or its pinned host memory if it has any."""
        if memory_type == OrtDeviceMemoryType.DEFAULT:
            return OrtMemoryInfo.of(self.offer.memory)
        if self.offer.memory == HOST or self.entry.memory(self.offer).pinned_arena is None:
            return None
        return OrtMemoryInfo.of(self.offer.memory, pinned=True)

    def create_sync_stream(self) -> OrtSyncStream:
        is_own = self.offer.memory != HOST
        stream = self.entry.memory(self.offer).create_stream() if is_own else None
        if stream is None:
            raise Unsupported(f"{self.ep_name} has no streams")
        return OrtSyncStream(stream, self)

    def __repr__(self) -> str:
        return f"OrtEpDevice({self.ep_name}, {self.device.type.name}, {self.ep_options})"


def get_ep_devices() -> list[OrtEpDevice]:
    """All that is usable, including what a session takes only if asked. The fallback is first."""
    return [
        OrtEpDevice(entry, entry.factory, device)
        for entry in registry().entries
        if entry.factory
        for device in entry.devices
    ]


def get_model_compatibility_for_ep_devices(
    ep_devices: Sequence[OrtEpDevice], compatibility_info: str
) -> Compatibility:
    """How well a compiled model would suit these devices, from its string alone."""
    offers = request_for(ep_devices, {}).devices
    return ep_devices[0].factory.grade_compatibility(compatibility_info, offers)


def request_for(devices: Sequence[OrtEpDevice], options: Options) -> Request:
    if not devices or not all(isinstance(device, OrtEpDevice) for device in devices):
        raise InvalidArgument(f"expected one or more of get_ep_devices(), got {devices!r}")
    if len(names := {device.ep_name for device in devices}) > 1:
        raise InvalidArgument(f"the devices must be one provider's, got {sorted(names)}")
    merged: Mapping[str, object] = {**devices[0].offer.options, **options}
    return Request(devices[0].entry, merged, tuple(device.offer for device in devices))
