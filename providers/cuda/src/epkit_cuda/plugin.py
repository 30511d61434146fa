"""The entry point. Nothing of NVIDIA's is imported unless the machine has a card of theirs."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from epkit_api import (
    Allocator,
    Compatibility,
    DataTransfer,
    HardwareDevice,
    InvalidArgument,
    Provider,
    ProviderConfig,
    ProviderDevice,
    ProviderFactory,
    ProviderUnavailable,
    Rates,
    Stream,
    hookimpl,
)
from epkit_api.toolkit.support import cached_property
from epkit_cuda import discovery
from epkit_cuda.options import OPTIONS, capability_of

if TYPE_CHECKING:
    from epkit_cuda.nvidia.stack import Stack
    from epkit_cuda.runtime.device import Device


class CudaFactory(ProviderFactory):
    name = "CUDAExecutionProvider"
    vendor = "NVIDIA"
    version = "0.1.1"
    api_version = (1, 1)
    options = OPTIONS

    def __init__(self) -> None:
        self._devices: dict[int, Device] = {}

    @cached_property
    def stack(self) -> "Stack":
        from epkit_cuda.nvidia.stack import Stack

        return Stack()

    def device_at(self, ordinal: int) -> "Device":
        if ordinal not in self._devices:
            from epkit_cuda.runtime.device import Device

            self._devices.setdefault(ordinal, Device(self.stack, ordinal))
        return self._devices[ordinal]

    def discover_hardware(self) -> Sequence[HardwareDevice]:
        return discovery.hidden_hardware()

    def get_supported_devices(self, hardware: Sequence[HardwareDevice]) -> Sequence[ProviderDevice]:
        if not (gpus := discovery.gpus_among(hardware)):
            cure = "To compile for one without it, give the option arch, such as arch=sm_90"
            raise ProviderUnavailable("this machine has no NVIDIA GPU", cure)
        return discovery.usable_devices(self.stack, gpus)

    def get_devices_for_options(
        self, hardware: Sequence[HardwareDevice], options: Mapping[str, Any]
    ) -> Sequence[ProviderDevice] | None:
        """A session starts the driver anyway. CUDA_VISIBLE_DEVICES may differ from a listing's."""
        gpus = discovery.gpus_among([*hardware, *self.discover_hardware()])
        if not gpus or self.has_target(options):
            return None
        with contextlib.suppress(Exception):  # the inventory says why, or else `Device.start`
            self.stack.driver.start()
        return discovery.usable_devices(self.stack, gpus)

    def has_target(self, options: Mapping[str, Any]) -> bool:
        return bool(options["arch"])

    def create_provider(self, config: ProviderConfig) -> Provider:
        from epkit_cuda.provider import CudaProvider

        if config.compile_only and self.has_target(config.options):
            return CudaProvider(config, self.stack, None)
        ordinal, usable = config.options["device_id"], [d.memory.device_id for d in config.devices]
        if ordinal not in usable:
            raise InvalidArgument(f"cuda: 'device_id' must be one of {usable}, got {ordinal}")
        device = self.device_at(ordinal)
        device.start()
        return CudaProvider(config, self.stack, device)

    def get_rates(self, device: ProviderDevice | None, config: ProviderConfig) -> Rates | None:
        from epkit_cuda.rates import rates_of

        if config.compile_only and self.has_target(config.options):
            return rates_of(capability_of(config.options["arch"]))
        return super().get_rates(device, config)

    def create_allocator(self, device: ProviderDevice) -> Allocator:
        from epkit_cuda.runtime.memory import DeviceAllocator

        return DeviceAllocator(self.device_at(device.memory.device_id))

    def create_pinned_allocator(self, device: ProviderDevice) -> Allocator:
        from epkit_cuda.runtime.memory import PinnedAllocator

        return PinnedAllocator(self.device_at(device.memory.device_id))

    def create_data_transfer(self) -> DataTransfer:
        from epkit_cuda.runtime.memory import Transfer

        return Transfer(self.device_at)

    def create_stream(self, device: ProviderDevice) -> Stream:
        from epkit_cuda.runtime.streams import CudaStream

        return CudaStream(self.device_at(device.memory.device_id))

    def synchronize_device(self, device: ProviderDevice) -> None:
        self.device_at(device.memory.device_id).synchronize()

    def grade_compatibility(self, info: str, devices: Sequence[ProviderDevice]) -> Compatibility:
        from epkit_cuda.compatibility import grade

        return grade(info, devices)


@hookimpl
def epkit_provider_factories() -> list[ProviderFactory]:
    return [CudaFactory()]
