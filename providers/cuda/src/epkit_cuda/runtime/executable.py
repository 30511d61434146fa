"""A bundle on a device."""

import ctypes
import functools
from collections.abc import Sequence
from dataclasses import replace
from operator import or_
from typing import Any

from epkit_api import DeviceTensor, Profiler, ProviderError, RunContext, RunError, Tensor
from epkit_api.lowering.plan import Bundle, Places, PlanCache, addresses_of, outputs_of
from epkit_api.toolkit.support import warn_caller
from epkit_cuda.runtime.binding import Preparer, Ready
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.libraries import least_workspace
from epkit_cuda.runtime.loading import load
from epkit_cuda.runtime.memory import PinnedAllocator, copy, uploaded

_ALIGNMENT = 16  # of the widest load in our kernels, and in the libraries'


class Executable:
    def __init__(self, device: Device, bundle: Bundle, *, replays: bool | None) -> None:
        """`replays` is the option enable_cuda_graph."""
        self._device, self._replays = device, replays is not False
        self._weights = [uploaded(device, weight) for weight in bundle.weights]
        addresses = [weight.address for weight in self._weights]
        preparer = Preparer(device, load(device, bundle), always_captures=replays is True)
        self._plans = PlanCache(bundle, addresses, preparer)
        if nbytes := least_workspace(device, {step.kind for step in bundle.plans[0].steps}):
            device.require_room(nbytes)  # or every run would fail

    def __call__(self, inputs: Sequence[Any], context: RunContext) -> list[Tensor]:
        context.cancel.raise_if_set()
        stream, allocator = context.stream, context.allocator
        assert stream is not None and allocator is not None
        ready = self._plans.bind(inputs, context.outputs)
        bound, workspace_bytes = ready.bound, ready.workspace_bytes
        outputs = outputs_of(bound, context)
        addresses = addresses_of(inputs, outputs)
        if functools.reduce(or_, addresses, 0) % _ALIGNMENT:
            del outputs
            return self._aligning(inputs, context)
        scratch = allocator.scratch(workspace_bytes + bound.scratch_bytes, stream)
        cell = self._fault_cell() if bound.plan.faults else None
        cell_address = 0 if cell is None else ctypes.addressof(cell)
        places = (scratch.address + workspace_bytes, cell_address, *addresses)
        if bound.lineup.steps:
            with self._device.lock, self._device:
                self._enqueue(ready, places, scratch.address, stream.handle, context.profiler)
        if cell is not None:
            stream.synchronize()
            fault = cell.value
            self._device.idle_fault_cells.append(cell)
            if fault:
                raise RunError(bound.plan.faults[fault - 1])
        return outputs

    def _aligning(self, inputs: Sequence[Any], context: RunContext) -> list[Tensor]:
        """A slice of another library's tensor may start anywhere."""
        inputs = list(inputs)
        for index, item in enumerate(inputs):
            if _is_misaligned(item):
                inputs[index] = context.empty(item.shape, item.dtype)
                if item.size:
                    copy(self._device, item, inputs[index], context.stream)
        outputs = [None if _is_misaligned(tensor) else tensor for tensor in context.outputs]
        return self(inputs, replace(context, outputs=outputs))

    def _fault_cell(self) -> ctypes.c_int32:
        """Host memory that kernels can write, for this run alone."""
        try:
            cell = self._device.idle_fault_cells.pop()
        except IndexError:
            cell = ctypes.c_int32.from_address(PinnedAllocator(self._device).allocate(_ALIGNMENT))
        cell.value = 0
        return cell

    def _enqueue(
        self, ready: Ready, places: Places, workspace: int, stream: int, profiler: Profiler | None
    ) -> None:
        key, may_replay = (ready.bound.sizes, places), self._replays and not profiler
        replay = ready.graphs.exact(key, stream) if may_replay else None
        if replay is None:
            arguments = ready.arguments(places, workspace)
            try:
                replay = ready.graphs.adapted(key, arguments, stream) if may_replay else None
            except (ProviderError, MemoryError) as error:  # nothing has run, and eager runs work
                self._replays = False
                warn_caller(
                    f"a CUDA graph could not be made, so this program runs without: {error}"
                )
        if replay:
            replay.launch(stream)
            return
        ready.launcher.load(arguments)
        if profiler:
            ready.launcher.profile(stream, profiler)
        else:
            ready.launcher.run(stream)


def _is_misaligned(item: object) -> bool:
    return isinstance(item, DeviceTensor) and item.address % _ALIGNMENT != 0
