"""A bundle on a device."""

import ctypes
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from epkit_api import DeviceTensor, InvalidArgument, ProviderError, RunContext, RunError
from epkit_api.contract.memory import Tensor
from epkit_cuda.nvidia.cublas import workspace_bytes
from epkit_cuda.plan.steps import Bundle
from epkit_cuda.runtime.binding import Binder, Bound, Places
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.launching import Launcher
from epkit_cuda.runtime.memory import PinnedAllocator, copy, uploaded
from epkit_cuda.runtime.replays import Replay

_MOST_SHAPES = 128
_ALIGNMENT = 16  # of the widest load in our kernels, and in the libraries'


class Executable:
    def __init__(self, device: Device, bundle: Bundle, *, replays: bool | None) -> None:
        """`replays` is the option enable_cuda_graph."""
        self._device, self._replays = device, replays
        self._on_host = [i for i, v in enumerate(bundle.plans[0].inputs) if v.contents is not None]
        self._weights = [uploaded(device, weight) for weight in bundle.weights]
        addresses = [weight.address for weight in self._weights]
        self._binders = [Binder(device, plan, addresses) for plan in bundle.plans]
        self._bound: dict[Hashable, Bound] = {}
        self._functions = self._load(bundle)
        if any(step.kind == "gemm" for step in bundle.plans[0].steps):  # or every run would fail
            device.require_room(workspace_bytes(device.card.capability))

    def __call__(self, inputs: Sequence[Any], context: RunContext) -> list[Tensor]:
        context.cancel.raise_if_set()
        assert context.stream is not None
        bound = self._bind(inputs)
        inputs = [self._aligned(item, context) for item in inputs]
        outputs = [_output(bound, index, context) for index in range(len(bound.outputs))]
        scratch = DeviceTensor.of(context.empty((bound.scratch_bytes,), np.uint8))
        cell = self._fault_cell() if bound.plan.faults else 0
        places = Places(scratch.address, cell, _addresses(inputs), _addresses(outputs))
        if bound.steps:
            with self._device.lock, self._device:
                self._enqueue(bound, places, context.stream.handle, context)
        if cell:
            context.stream.synchronize()
            fault = ctypes.c_int32.from_address(cell).value
            self._device.idle_fault_cells.append(cell)
            if fault:
                raise RunError(bound.plan.faults[fault - 1])
        return outputs

    def _load(self, bundle: Bundle) -> dict[str, int]:
        """The kernels by name. A library that is missing shows now, and not at the first run."""
        device, steps = self._device, [step for plan in bundle.plans for step in plan.steps]
        with device.lock, device:
            if any(step.kind == "gemm" for step in steps):
                _ = device.cublas
            if any(step.kind == "convolution" for step in steps):
                _ = device.cudnn
            if not bundle.cubin:
                return {}
            module = device.driver.load_module(bundle.cubin)
            device.release_with(self, device.driver.unload_module, module)
            names = {step.name for step in steps if step.kind == "kernel"}
            return {name: device.driver.function(module, name) for name in names}

    def _bind(self, inputs: Sequence[Any]) -> Bound:
        read = [inputs[index].tobytes() for index in self._on_host]
        key = (*[item.shape for item in inputs], *read)
        bound = self._bound.get(key) or self._bind_anew(inputs)
        with self._device.lock:
            self._bound.pop(key, None)
            self._bound[key] = bound
            if len(self._bound) > _MOST_SHAPES:
                del self._bound[next(iter(self._bound))]
        return bound

    def _bind_anew(self, inputs: Sequence[Any]) -> Bound:
        for binder in self._binders:
            if bound := binder.bind(inputs):
                return bound
        shapes = [list(item.shape) for item in inputs]
        raise InvalidArgument(
            f"the CUDA program was not compiled for inputs of the shapes {shapes}"
        )

    def _aligned(self, item: Tensor, context: RunContext) -> Tensor:
        """A slice of another library's tensor may start anywhere."""
        if not isinstance(item, DeviceTensor) or not item.size or item.address % _ALIGNMENT == 0:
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

    def _enqueue(self, bound: Bound, places: Places, stream: int, context: RunContext) -> None:
        if context.profiler:
            Launcher(self._device, self._functions, bound, places).profile(stream, context.profiler)
        elif self._replays is not False and (
            replay := bound.graphs.get(places, lambda: self._record(bound, places))
        ):
            replay.launch(stream)
        else:
            Launcher(self._device, self._functions, bound, places).enqueue(stream)

    def _record(self, bound: Bound, places: Places) -> Replay | None:
        launcher = Launcher(self._device, self._functions, bound, places)
        try:
            return Replay(self._device, launcher, always_captures=self._replays is True)
        except (ProviderError, MemoryError) as error:  # nothing has run, and eager runs work
            self._replays = False
            message = f"a CUDA graph could not be made, so this program runs without: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            return None


def _output(bound: Bound, index: int, context: RunContext) -> Tensor:
    shape, dtype = bound.outputs[index], bound.plan.outputs[index].dtype
    if not isinstance(shape, tuple):
        return shape.copy()
    assert dtype is not None
    tensor = DeviceTensor.of(context.output(index, shape, dtype))
    return context.empty(shape, dtype) if tensor.address % _ALIGNMENT else tensor


def _addresses(tensors: Sequence[Tensor]) -> tuple[int, ...]:
    """Steps never read what is on the host."""
    return tuple([item.address if isinstance(item, DeviceTensor) else 0 for item in tensors])
