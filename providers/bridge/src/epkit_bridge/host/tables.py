"""The C tables that a plugin calls. There is one set for the process."""

import atexit
import functools
import importlib
import os
from collections.abc import Callable

from epkit_bridge import system
from epkit_bridge.abi import API_VERSION, CData, ErrorCode, ffi
from epkit_bridge.host.dispatch import callback_for, entries, entry, log
from epkit_bridge.host.handles import Handle, Refusal

ANNOUNCED_VERSION = "EPKIT_BRIDGE_ORT_VERSION"

missed: list[str] = []
"""The entries that plugins have called, and that the bridge lacks."""

_LAST_PATCH = 99
"""Patches do not change the tables, yet some plugins ask for a minimum."""
_LATER_SLOTS = 64
"""Room past each table's end, in case a plugin was built for a later version."""
_STATUS_SLOT = ffi.typeof("OrtStatus*(*)(void)")
_SHIM = "host/libepkit_host"
_MODULES = "basics", "devices", "editing", "graphs", "kernels", "memory", "metadata", "tensors"

_callbacks: list[CData] = []
_strings = Handle()


@functools.cache
def table(name: str) -> CData:
    for module in _MODULES:
        importlib.import_module(f"{__package__}.entries.{module}")
    count = ffi.sizeof(name) // ffi.sizeof("void*")
    slots = [(slot, field.type) for slot, field in ffi.typeof(name).fields]
    later = f"a slot that came after API version {API_VERSION}"
    slots += [(f"[{count + i}], {later}", _STATUS_SLOT) for i in range(_LATER_SLOTS)]
    memory = ffi.cast("void**(*)(size_t)", system.function_in(_SHIM, "epkit_lasting_table"))(
        len(slots)
    )
    for index, (slot, kind) in enumerate(slots):
        function = entries.get(slot) or _stand_in(name, slot, kind)
        _callbacks.append(callback_for(slot, function, kind))
        memory[index] = _callbacks[-1]
    tidying = [i for i, (slot, _) in enumerate(slots) if slot.startswith(("Release", "Logger_Log"))]
    atexit.register(_disarm, memory, tidying)
    return ffi.cast(f"{name}*", memory)


def _disarm(memory: CData, indices: list[int]) -> None:
    """A plugin's static objects release and log after the interpreter has gone."""
    for index in indices:
        memory[index] = system.function_in(_SHIM, "epkit_idle")


def _stand_in(table_name: str, slot: str, kind: CData) -> Callable[..., None]:
    if slot.startswith("Release") and kind.result.kind == "void":
        return _release if kind.args else lambda: None  # what nobody can create needs no release
    name = f"{table_name}::{slot}"

    def lacking() -> None:
        if name not in missed:
            missed.append(name)
            log.warning("A plugin called %s, which epkit's bridge does not implement", name)
        raise Refusal(ErrorCode.NOT_IMPLEMENTED, f"epkit's bridge does not implement {name}")

    return lacking


def _release(handle: object) -> None:
    if isinstance(handle, Handle):
        handle.release()


@entry
def GetApi(version: int) -> CData:
    return table("OrtApi")


@entry
def GetVersionString() -> CData:
    return _strings.c_string(os.environ.get(ANNOUNCED_VERSION) or f"1.{API_VERSION}.{_LAST_PATCH}")


@entry
def GetBuildInfoString() -> CData:
    return _strings.c_string("epkit's bridge")


@entry
def GetEpApi() -> CData:
    return table("OrtEpApi")


@entry
def GetModelEditorApi() -> CData:
    return table("OrtModelEditorApi")


@entry
def GetCompileApi() -> CData:
    return table("OrtCompileApi")


@entry
def GetInteropApi() -> CData:
    return table("OrtInteropApi")
