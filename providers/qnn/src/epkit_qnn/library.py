"""Qualcomm's plugin, loaded once for the process."""

import functools
import threading

from epkit_api import DeviceType, HardwareDevice, ProviderUnavailable
from epkit_api.toolkit.support import fork_safe
from epkit_bridge.host.library import NativeFactory, load_library
from epkit_qnn import system
from epkit_qnn.plugin import QUALCOMM, QnnFactory

_lock = fork_safe(threading.Lock())


def native_factory() -> NativeFactory:
    with _lock:
        return _load()


@functools.cache
def _load() -> NativeFactory:
    system.show_libraries()
    # `backend_path` decides what runs. On a Snapdragon, some releases offer no processor.
    npu = HardwareDevice(type=DeviceType.NPU, vendor_id=QUALCOMM)
    hardware = [HardwareDevice(type=DeviceType.CPU) if system.is_simulated() else npu]
    factory = load_library(QnnFactory.name, system.plugin_path(), hardware, private=True)[0]
    if not factory.offers:
        raise ProviderUnavailable("Qualcomm's plugin offers no device")
    return factory
