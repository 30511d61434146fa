"""The entry point. Nothing of the host is imported until a library is registered."""

from collections.abc import Sequence
from pathlib import Path

from epkit_api import HardwareDevice, ProviderFactory, hookimpl


@hookimpl
def epkit_load_provider_library(
    name: str, path: Path, hardware: Sequence[HardwareDevice]
) -> Sequence[ProviderFactory]:
    from epkit_bridge.host.factory import PluginFactory
    from epkit_bridge.host.library import load_library
    from epkit_bridge.host.probe import probe

    probe(name, path, hardware)
    return [PluginFactory(native) for native in load_library(name, path, hardware)]
