"""A bundle on a device."""

import ctypes
import functools
from collections.abc import Sequence
from itertools import repeat
from operator import mod
from typing import Any

import numpy as np

from epkit_api import DeviceTensor, ProviderError, RunContext, RunError, Tensor
from epkit_api.lowering.plan import Bundle, Places, PlanCache, outputs_of
from epkit_api.toolkit.columns import column, where
from epkit_api.toolkit.support import warn_caller
from epkit_cuda.nvidia.cublas import workspace_bytes
from epkit_cuda.runtime.binding import Ready, made_ready
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.launching import Launcher
from epkit_cuda.runtime.loading import load
from epkit_cuda.runtime.memory import PinnedAllocator, copy, uploaded
from epkit_cuda.runtime.replays import Replay

_ALIGNMENT = 16  # of the widest load in our kernels, and in the libraries'


class Executable:
    def __init__(self, device: Device, bundle: Bundle, *, replays: bool | None) -> None:
        """`replays` is the option enable_cuda_graph."""
        self._device, self._replays = device, replays
        self._weights = [uploaded(device, weight) for weight in bundle.weights]
        addresses = [weight.address for weight in self._weights]
        self._plans = PlanCache(bundle, addresses, functools.partial(made_ready, device))
        self._functions = load(device, bundle)
        if any(step.kind == "gemm" for step in bundle.plans[0].steps):  # or every run would fail
            device.require_room(workspace_bytes(device.card.capability))

    def __call__(self, inputs: Sequence[Any], context: RunContext) -> list[Tensor]:
        context.cancel.raise_if_set()
        assert context.stream is not None
        inputs = list(inputs)
        for index in _misaligned(inputs):
            inputs[index] = self._aligned(inputs[index], context)
        ready = self._plans.bind(inputs, context.outputs)
        bound, workspace = ready.bound, ready.workspace_bytes
        outputs = outputs_of(bound, context)
        for index in _misaligned(outputs):
            outputs[index] = context.empty(outputs[index].shape, outputs[index].dtype)
        scratch = DeviceTensor.of(context.empty((workspace + bound.scratch_bytes,), np.uint8))
        cell = self._fault_cell() if bound.plan.faults else 0
        places = Places.of(scratch.address + workspace, cell, inputs, outputs)
        if bound.steps:
            with self._device.lock, self._device:
                self._enqueue(ready, places, context.stream.handle, context)
        if cell:
            context.stream.synchronize()
            fault = ctypes.c_int32.from_address(cell).value
            self._device.idle_fault_cells.append(cell)
            if fault:
                raise RunError(bound.plan.faults[fault - 1])
        return outputs

    def _aligned(self, item: DeviceTensor, context: RunContext) -> Tensor:
        if not item.size:
            return item
        moved = DeviceTensor.of(context.empty(item.shape, item.dtype))
        copy(self._device, item, moved, context.stream)
        return moved

    def _fault_cell(self) -> int:
        """Host memory that kernels can write, for this run alone."""
        try:
            cell = self._device.idle_fault_cells.pop()
        except IndexError:
            cell = PinnedAllocator(self._device).allocate(ctypes.sizeof(ctypes.c_int32))
        ctypes.c_int32.from_address(cell).value = 0
        return cell

    def _enqueue(self, ready: Ready, places: Places, stream: int, context: RunContext) -> None:
        if context.profiler:
            Launcher(self._device, self._functions, ready, places).profile(stream, context.profiler)
        elif self._replays is not False and (
            replay := ready.graphs.get(places, lambda: self._record(ready, places))
        ):
            replay.launch(stream)
        else:
            Launcher(self._device, self._functions, ready, places).enqueue(stream)

    def _record(self, ready: Ready, places: Places) -> Replay | None:
        launcher = Launcher(self._device, self._functions, ready, places)
        try:
            return Replay(self._device, launcher, always_captures=self._replays is True)
        except (ProviderError, MemoryError) as error:  # nothing has run, and eager runs work
            self._replays = False
            message = f"a CUDA graph could not be made, so this program runs without: {error}"
            warn_caller(message)
            return None


def _misaligned(tensors: Sequence[Tensor]) -> list[int]:
    """A slice of another library's tensor may start anywhere."""
    return where(map(mod, column(tensors, "address", 0), repeat(_ALIGNMENT)))
