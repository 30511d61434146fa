"""Qualcomm's plugin, loaded once for the process."""

import functools
import threading

from epkit_api import DeviceType, HardwareDevice, ProviderUnavailable
from epkit_api.toolkit.support import fork_safe
from epkit_bridge.host.library import NativeFactory, load_library
from epkit_qnn import system
from epkit_qnn.plugin import QnnFactory

_lock = fork_safe(threading.Lock())


def native_factory() -> NativeFactory:
    with _lock:
        return _load()


@functools.cache
def _load() -> NativeFactory:
    if not system.is_simulated():
        system.show_libraries_to_npu()
    # It offers the processor everywhere, and `backend_path` then decides what runs.
    hardware = [HardwareDevice(type=DeviceType.CPU)]
    factory = load_library(QnnFactory.name, system.plugin_path(), hardware, private=True)[0]
    if not factory.offers:
        raise ProviderUnavailable("Qualcomm's plugin offers no device")
    return factory
