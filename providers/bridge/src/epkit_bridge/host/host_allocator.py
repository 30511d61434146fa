"""The allocator of host memory that plugins may ask for."""

import numpy as np

from epkit_api import Array
from epkit_bridge.abi import API_VERSION, CData, ffi
from epkit_bridge.host.devices import HOST_MEMORY
from epkit_bridge.host.handles import address_of

_ALIGNMENT = 64

_blocks: dict[int, Array] = {}


def _allocate(_: CData, nbytes: int) -> CData:
    block = np.empty(nbytes + _ALIGNMENT, np.uint8)
    address = block.ctypes.data + -block.ctypes.data % _ALIGNMENT
    _blocks[address] = block
    return ffi.cast("void*", address)


def _free(_: CData, pointer: CData) -> None:
    _blocks.pop(address_of(pointer), None)


_functions = {
    "Alloc": ffi.callback("void*(OrtAllocator*, size_t)", _allocate),
    "Reserve": ffi.callback("void*(OrtAllocator*, size_t)", _allocate),
    "Free": ffi.callback("void(OrtAllocator*, void*)", _free),
    "Info": ffi.callback("OrtMemoryInfo*(OrtAllocator*)", lambda _: HOST_MEMORY.pointer),
}

HOST_ALLOCATOR: CData = ffi.new("OrtAllocator*", {"version": API_VERSION, **_functions})
