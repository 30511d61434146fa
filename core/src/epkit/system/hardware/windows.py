"""Windows: the processor from the registry, and the rest from SetupAPI, which wakes no device."""

import ctypes
import functools
import sys
import winreg
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p

from epkit.system.hardware.plug_and_play import Record, device_of
from epkit.system.hardware.vendors import device, maker_in
from epkit_api import DeviceType, HardwareDevice

assert sys.platform == "win32"

_PROCESSOR = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
_DRIVERS = r"SYSTEM\CurrentControlSet\Control\Class"

_DISPLAY = "4d36e968-e325-11ce-bfc1-08002be10318"
_COMPUTE_ACCELERATOR = "f01a9d53-3ff6-48d2-9f97-c8a7004be10c"
_GPU_LUID = "60b193cb-5276-4d0f-96fc-f173abad3ec6", 2
"""The graphics kernel sets this property, though no header of Microsoft's names it."""
_DIGCF_PRESENT, _INVALID_HANDLE = 2, -1
_DEVICEDESC, _HARDWAREID, _SERVICE, _DRIVER, _BUSNUMBER, _ADDRESS = 0, 1, 4, 9, 0x15, 0x1C


class _DeviceInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("kind", c_uint32 * 4),
        ("node", c_uint32),
        ("reserved", c_size_t),
    )


@functools.cache
def cpu() -> HardwareDevice:
    return device(DeviceType.CPU, maker_in(_setting(_PROCESSOR, "VendorIdentifier")))


@functools.cache
def accelerators() -> tuple[HardwareDevice, ...]:
    records = *_records(_DISPLAY), *_records(_COMPUTE_ACCELERATOR)
    devices = filter(None, map(device_of, records))
    return tuple(sorted(devices, key=lambda found: found.metadata.get("pci_bus_id", "")))


def _records(kind: str) -> Iterator[Record]:
    api = ctypes.WinDLL("setupapi")
    api.SetupDiGetClassDevsW.restype = ctypes.c_ssize_t
    handle = api.SetupDiGetClassDevsW(_guid(kind), None, None, _DIGCF_PRESENT)
    if handle == _INVALID_HANDLE:
        return
    found, info, index = c_void_p(handle), _DeviceInfo(ctypes.sizeof(_DeviceInfo)), 0
    try:
        while api.SetupDiEnumDeviceInfo(found, index, byref(info)):
            yield _record(api, found, info, is_display=kind == _DISPLAY)
            index += 1
    finally:
        api.SetupDiDestroyDeviceInfoList(found)


def _record(api: ctypes.WinDLL, found: c_void_p, info: _DeviceInfo, *, is_display: bool) -> Record:
    def read(key: int, into: ctypes.Array[ctypes.c_wchar] | c_uint32) -> bool:
        room = byref(into), ctypes.sizeof(into), None
        return bool(api.SetupDiGetDeviceRegistryPropertyW(found, byref(info), key, None, *room))

    def text(key: int) -> str:
        result = ctypes.create_unicode_buffer(4096)
        return str(result.value) if read(key, result) else ""

    def number(key: int) -> int | None:
        return result.value if read(key, result := c_uint32()) else None

    luid, problem, unused = c_uint64(), c_uint32(), byref(c_uint32())
    key = _guid(_GPU_LUID[0]) + _GPU_LUID[1].to_bytes(4, "little")
    api.SetupDiGetDevicePropertyW(found, byref(info), key, unused, byref(luid), 8, None, 0)
    ctypes.WinDLL("cfgmgr32").CM_Get_DevNode_Status(unused, byref(problem), info.node, 0)
    return Record(
        is_display,
        text(_HARDWAREID),
        text(_DEVICEDESC),
        "" if problem.value else text(_SERVICE),
        _setting(f"{_DRIVERS}\\{text(_DRIVER)}", "DriverVersion"),
        number(_BUSNUMBER),
        number(_ADDRESS),
        luid.value,
    )


def _guid(text: str) -> bytes:
    import uuid  # a session on the CPU never comes here

    return uuid.UUID(text).bytes_le


def _setting(key: str, name: str) -> str:
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
            return str(winreg.QueryValueEx(opened, name)[0])
    except OSError:
        return ""
