"""The entry point. Nothing here imports openvino before it is needed."""

import importlib.util
from collections.abc import Sequence

from epkit_api import (
    Compatibility,
    DeviceType,
    HardwareDevice,
    Provider,
    ProviderConfig,
    ProviderDevice,
    ProviderFactory,
    ProviderUnavailable,
    hookimpl,
)
from epkit_openvino.options import OPTIONS

_INTEL = 0x8086


class OpenVinoFactory(ProviderFactory):
    name = "OpenVINOExecutionProvider"
    vendor = "Intel"
    version = "0.1.1"
    api_version = (1, 1)
    options = OPTIONS

    def get_supported_devices(self, hardware: Sequence[HardwareDevice]) -> Sequence[ProviderDevice]:
        if importlib.util.find_spec("openvino") is None:
            raise ProviderUnavailable("the openvino package is missing", "pip install openvino")
        devices = []
        # Every default session comes here, and most machines have nothing that needs the import.
        if intel := [h for h in hardware if h.vendor_id == _INTEL and h.type is not DeviceType.CPU]:
            from epkit_openvino.devices import accelerators

            devices = accelerators(intel)
        cpus = [device for device in hardware if device.type is DeviceType.CPU]
        return devices + [ProviderDevice(cpu, options={"device_type": "CPU"}) for cpu in cpus]

    def create_provider(self, config: ProviderConfig) -> Provider:
        from epkit_openvino.provider import OpenVinoProvider

        return OpenVinoProvider(config)

    def grade_compatibility(self, info: str, devices: Sequence[ProviderDevice]) -> Compatibility:
        from epkit_openvino.compatibility import grade

        return grade(info, [device.options["device_type"] for device in devices])


@hookimpl
def epkit_provider_factories() -> list[ProviderFactory]:
    return [OpenVinoFactory()]
