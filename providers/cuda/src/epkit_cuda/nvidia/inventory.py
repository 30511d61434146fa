"""Asking the driver for its cards, without starting it in this process.

Once it has started, no forked child can use a card. So this file also runs as a script, on the
standard library alone. NVML would need no process, but it knows neither CUDA's order of the cards
nor which of them CUDA_VISIBLE_DEVICES leaves.
"""

import contextlib
import ctypes
import json
import subprocess
import sys
from typing import NamedTuple

_TEXT_BYTES = 256

CUDA_ERROR_NO_DEVICE = 100
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 75, 76
CU_DEVICE_ATTRIBUTE_CLOCK_RATE, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 13, 16
CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH = 36, 37


class Size(NamedTuple):
    multiprocessors: int
    clock_khz: int
    memory_clock_khz: int
    bus_bits: int


class Card(NamedTuple):
    name: str
    capability: int
    """90 for sm_90."""
    pci_bus_id: str
    memory_bytes: int
    size: Size | None = None


class Inventory(NamedTuple):
    version: int
    """The newest CUDA that the driver runs: 13000 for 13.0."""
    cards: list[Card]


def take_inventory(driver: str) -> Inventory:
    """`driver` names its library. Raises OSError if that is missing or fails."""
    library = _Library(driver)
    answer = None if library.is_started() else _ask_child(driver)
    if isinstance(answer, str):
        raise OSError(answer)
    return answer or library.inventory()


def _ask_child(driver: str) -> Inventory | str | None:
    """A text is the driver's error. None means that this Python cannot start another."""
    if not sys.executable or getattr(sys, "frozen", False):  # it would start the application again
        return None
    with contextlib.suppress(OSError, ValueError):
        command = [sys.executable, "-I", "-S", __file__, driver]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        match json.loads(done.stdout.rstrip().rpartition(b"\n")[2]):  # a shim may print too
            case str(error):
                return error
            case [version, cards]:
                return Inventory(
                    version, [Card(*card)._replace(size=Size(*card[-1])) for card in cards]
                )
    return None


class _Library:
    def __init__(self, name: str) -> None:
        self._functions = ctypes.CDLL(name)

    def is_started(self) -> bool:
        return not self._functions.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))

    def inventory(self) -> Inventory:
        """This starts the driver."""
        version = self._number("cuDriverGetVersion")
        if (status := self._functions.cuInit(0)) == CUDA_ERROR_NO_DEVICE:
            return Inventory(version, [])
        self._check(status)
        return Inventory(version, [self._card(i) for i in range(self._number("cuDeviceGetCount"))])

    def _card(self, ordinal: int) -> Card:
        device, memory = self._number("cuDeviceGet", ordinal), ctypes.c_size_t()
        major, minor, *size = (
            self._number("cuDeviceGetAttribute", attribute, device)
            for attribute in (
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                CU_DEVICE_ATTRIBUTE_CLOCK_RATE,
                CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
                CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH,
            )
        )
        self._check(self._functions.cuDeviceTotalMem_v2(ctypes.byref(memory), device))
        name, bus = self._text("cuDeviceGetName", device), self._text("cuDeviceGetPCIBusId", device)
        return Card(name, 10 * major + minor, bus.lower(), memory.value, Size(*size))

    def _number(self, function: str, *arguments: int) -> int:
        result = ctypes.c_int()
        self._check(self._functions[function](ctypes.byref(result), *arguments))
        return result.value

    def _text(self, function: str, device: int) -> str:
        result = ctypes.create_string_buffer(_TEXT_BYTES)
        self._check(self._functions[function](result, _TEXT_BYTES, device))
        return result.value.decode(errors="replace")

    def _check(self, status: int) -> None:
        if status:
            name = ctypes.c_char_p()
            self._functions.cuGetErrorName(status, ctypes.byref(name))
            raise OSError(f"it reports {name.value.decode() if name.value else status}")


if __name__ == "__main__":
    try:
        print(json.dumps(_Library(sys.argv[1]).inventory()))
    except OSError as error:
        print(json.dumps(str(error)))
