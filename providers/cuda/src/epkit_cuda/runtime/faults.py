"""How a kernel fails its run, as for an index that is out of range."""

import ctypes
from collections.abc import Sequence

from epkit_api import RunError
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.memory import PinnedAllocator


class Faults:
    """For some work on a stream: a cell of host memory for each plan, which kernels can write."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._cells: dict[int, tuple[ctypes.c_int32, Sequence[str]]] = {}

    def address_for(self, messages: Sequence[str]) -> int:
        """`messages` are a plan's. They say what each number means, from 1 on."""
        if id(messages) not in self._cells:
            try:
                cell = self._device.idle_fault_cells.pop()
            except IndexError:
                address = PinnedAllocator(self._device).allocate(ctypes.sizeof(ctypes.c_int32))
                cell = ctypes.c_int32.from_address(address)
            cell.value = 0
            self._cells[id(messages)] = cell, messages
        return ctypes.addressof(self._cells[id(messages)][0])

    def report(self) -> None:
        """Once the work has ended: give the cells back, and raise the first plan's fault."""
        message = None
        for cell, messages in reversed(self._cells.values()):  # so each gets its own again
            if cell.value:
                message = messages[cell.value - 1]
            self._device.idle_fault_cells.append(cell)
        if message:
            raise RunError(message)
