"""The entry point: two devices, each with a memory of its own."""

from collections.abc import Sequence

from epkit_api import (
    Allocator,
    DataTransfer,
    DeviceType,
    HardwareDevice,
    MemoryInfo,
    Option,
    Provider,
    ProviderConfig,
    ProviderDevice,
    ProviderFactory,
    Stream,
    hookimpl,
)
from toy_provider.driver import ToyAllocator, ToyStream, ToyTransfer
from toy_provider.provider import ToyProvider


class ToyFactory(ProviderFactory):
    name = "ToyExecutionProvider"
    vendor = "Toy"
    version = "0.1.0"
    api_version = (1, 1)
    options = (Option("device_id", int, 0, "Which device to use", choices=(0, 1)),)
    vendor_id = 0xF00D

    def discover_hardware(self) -> Sequence[HardwareDevice]:
        return [
            HardwareDevice(
                type=DeviceType.NPU,
                vendor=self.vendor,
                vendor_id=self.vendor_id,
                metadata={"slot": slot},
            )
            for slot in "01"
        ]

    def get_supported_devices(self, hardware: Sequence[HardwareDevice]) -> Sequence[ProviderDevice]:
        own = [device for device in hardware if device.vendor_id == self.vendor_id]
        return [
            ProviderDevice(device, options={"device_id": str(index)}, memory=self._memory(index))
            for index, device in enumerate(own)
        ]

    def create_provider(self, config: ProviderConfig) -> Provider:
        return ToyProvider(config, self._memory(config.options["device_id"]))

    def create_allocator(self, device: ProviderDevice) -> Allocator:
        return ToyAllocator(device.memory)

    def create_data_transfer(self) -> DataTransfer:
        return ToyTransfer(self.vendor_id)

    def create_stream(self, device: ProviderDevice) -> Stream:
        return ToyStream()

    def _memory(self, index: int) -> MemoryInfo:
        return MemoryInfo(
            name=self.vendor, device_type=DeviceType.NPU, vendor_id=self.vendor_id, device_id=index
        )


@hookimpl
def epkit_provider_factories() -> list[ProviderFactory]:
    return [ToyFactory()]
