"""A bundle on a device."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from operator import or_
from typing import Any

from epkit_api import DeviceTensor, Profiler, ProviderError, RunContext, Tensor
from epkit_api.lowering.plan import Bundle, PlanCache, Values, addresses_of, outputs_of
from epkit_api.toolkit.support import warn_caller
from epkit_cuda.runtime.binding import Preparer, Ready
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.faults import Faults
from epkit_cuda.runtime.launching import Arguments
from epkit_cuda.runtime.libraries import least_workspace
from epkit_cuda.runtime.loading import load
from epkit_cuda.runtime.memory import copy
from epkit_cuda.runtime.streams import CudaStream
from epkit_cuda.runtime.weights import uploaded

_ALIGNMENT = 16  # of the widest load in our kernels, and in the libraries'


class Executable:
    def __init__(
        self, device: Device, bundle: Bundle, *, replays: bool | None, threads: int
    ) -> None:
        """`replays` is the option enable_cuda_graph, and `threads` the session's limit."""
        self._device, self._replays = device, replays is not False
        self._weights = uploaded(device, bundle.weights, threads)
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
        fault, awaited = 0, None
        if bound.plan.faults:  # our own stream reports them later, so the host can go on meanwhile
            faults = (
                stream.faults() if type(stream) is CudaStream else (awaited := Faults(self._device))
            )
            fault = faults.address_for(bound.plan.faults)
        values = bound.values(scratch.address + workspace_bytes, fault, addresses)
        if bound.lineup.steps:
            with self._device.lock, self._device:
                self._enqueue(ready, values, scratch.address, stream.handle, context.profiler)
        if awaited:
            stream.synchronize()
            awaited.report()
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

    def _enqueue(
        self, ready: Ready, values: Values, workspace: int, stream: int, profiler: Profiler | None
    ) -> None:
        may_replay = self._replays and not profiler
        replay = ready.graphs.exact(values, stream) if may_replay else None
        if replay is None:
            arguments = Arguments(values, ready.calls, workspace, ready.workspace_bytes)
            try:
                if may_replay:
                    replay = ready.graphs.adapted(arguments, ready.bound.numbers, stream)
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
