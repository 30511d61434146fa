"""The entry point. Nothing here loads Qualcomm's libraries before a session needs them."""

from collections.abc import Mapping, Sequence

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
from epkit_qnn import system
from epkit_qnn.options import OPTIONS

QUALCOMM = 0x17CB


class QnnFactory(ProviderFactory):
    name = "QNNExecutionProvider"
    vendor = "Qualcomm"
    version = "0.1.2"
    api_version = (1, 1)
    options = OPTIONS

    def discover_hardware(self) -> Sequence[HardwareDevice]:
        node = None if system.is_simulated() else system.npu_node()
        if node is None:
            return ()
        metadata = {"device_node": str(node)}
        return [
            HardwareDevice(
                type=DeviceType.NPU, vendor=self.vendor, vendor_id=QUALCOMM, metadata=metadata
            )
        ]

    def get_supported_devices(self, hardware: Sequence[HardwareDevice]) -> Sequence[ProviderDevice]:
        """None is automatic: the NPU computes float32 in float16."""
        system.library_folder()
        if system.is_simulated():
            metadata = {"simulator": "Qualcomm's HTP simulator"}
            return [
                ProviderDevice(h, metadata=metadata) for h in hardware if h.type is DeviceType.CPU
            ]
        npus = [h for h in hardware if h.type is DeviceType.NPU and h.vendor_id == QUALCOMM]
        if not npus:
            raise ProviderUnavailable("there is no Qualcomm NPU", system.NPU_CURE)
        return [ProviderDevice(npu) for npu in npus]

    def has_target(self, options: Mapping[str, object]) -> bool:
        return bool(options["soc_model"])

    def create_provider(self, config: ProviderConfig) -> Provider:
        from epkit_qnn.provider import QnnProvider

        return QnnProvider(self, config)

    def grade_compatibility(self, info: str, devices: Sequence[ProviderDevice]) -> Compatibility:
        from epkit_qnn.compatibility import grade

        return grade(info)


@hookimpl
def epkit_provider_factories() -> list[ProviderFactory]:
    return [QnnFactory()]
