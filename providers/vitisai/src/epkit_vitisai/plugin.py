"""The entry point. On a machine with no Ryzen AI NPU, it starts and imports nothing more."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from epkit_api import (
    Compatibility,
    HardwareDevice,
    Provider,
    ProviderConfig,
    ProviderDevice,
    ProviderFactory,
    hookimpl,
    parse_options,
)
from epkit_vitisai.compatibility import grade
from epkit_vitisai.npus import find_npu
from epkit_vitisai.options import OPTIONS, checked

if TYPE_CHECKING:
    from epkit_vitisai.runtime import Source


class VitisAiFactory(ProviderFactory):
    name = "VitisAIExecutionProvider"
    vendor = "AMD"
    version = "0.1.0"
    api_version = (1, 1)
    options = OPTIONS

    def __init__(self, *, ep_name: str = name, root: str | os.PathLike[str] = "/") -> None:
        """`ep_name` is the provider to ask onnxruntime for, and `root` holds /sys and /dev."""
        self._ep_name, self._root = ep_name, Path(root)

    def get_supported_devices(self, hardware: Sequence[HardwareDevice]) -> Sequence[ProviderDevice]:
        return self.get_devices_for_options(hardware, parse_options(OPTIONS, {}, self.short_name))

    def get_devices_for_options(
        self, hardware: Sequence[HardwareDevice], options: Mapping[str, Any]
    ) -> Sequence[ProviderDevice]:
        npu, facts = find_npu(hardware, self._root)
        from epkit_vitisai.runtime import version_of

        runtime = version_of(self._source(checked(options)))
        return [ProviderDevice(npu, metadata={**facts, "runtime": runtime})]

    def create_provider(self, config: ProviderConfig) -> Provider:
        from epkit_vitisai.provider import VitisAiProvider

        return VitisAiProvider(config, self._source(checked(config.options)))

    def grade_compatibility(self, info: str, devices: Sequence[ProviderDevice]) -> Compatibility:
        return grade(info, devices)

    def _source(self, options: Mapping[str, Any]) -> "Source":
        from epkit_vitisai.installation import Installation
        from epkit_vitisai.runtime import Source

        library = options["ep_library"]
        installation = Installation.find(options["python"], has_plugin=bool(library))
        return Source(installation, self._ep_name, library)


@hookimpl
def epkit_provider_factories() -> list[ProviderFactory]:
    return [VitisAiFactory()]
