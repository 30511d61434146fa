"""Putting a bound plan's steps on a stream."""

import itertools
import time
from collections.abc import Mapping

import numpy as np

from epkit_api import Profiler
from epkit_api.lowering.plan import Places
from epkit_cuda.nvidia.driver import Launch
from epkit_cuda.runtime.binding import Active, Ready
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.libraries import point_at
from epkit_cuda.runtime.streams import CudaEvent

_MOST_BLOCKS = 2**31 - 1
_WORD = 8


class Launcher:
    """For one set of addresses. Use it with the device's lock held and its context current."""

    def __init__(
        self,
        device: Device,
        functions: Mapping[str, int],
        ready: Ready,
        places: Places,
    ) -> None:
        self._device, self._functions, self.steps = device, functions, ready.steps
        # Not `ready` itself, which keeps its replays and would be in a cycle with them.
        self._kinds, self._workspace_bytes = ready.kinds, ready.workspace_bytes
        self._workspace = places.scratch - ready.workspace_bytes
        self._words = ready.bound.words(places)
        # A float is the low half of its word, which comes first on every host that CUDA supports.
        self._pointers = self._words.ctypes.data + _WORD * np.arange(
            len(self._words), dtype=np.int64
        )
        self._table = self._pointers.ctypes.data

    def enqueue(self, stream: int) -> None:
        self.point_libraries_at(stream)
        for active in self.steps:
            self.enqueue_step(active, stream)

    def profile(self, stream: int, profiler: Profiler) -> None:
        """Run with an event after each step, and wait for them all."""
        self.point_libraries_at(stream)
        events = [CudaEvent(self._device, stream, is_timed=True)]
        events[0].synchronize()
        origin = time.monotonic_ns()
        for active in self.steps:
            self.enqueue_step(active, stream)
            events.append(CudaEvent(self._device, stream, is_timed=True))
        events[-1].synchronize()
        between = self._device.driver.milliseconds_between
        times = [origin + round(1e6 * between(events[0].handle, e.handle)) for e in events]
        for (step, *_), span in zip(self.steps, itertools.pairwise(times), strict=True):
            name = step.nodes[-1] if step.nodes else step.name
            profiler.add(name, "kernel", *span, kernel=step.name, nodes=list(step.nodes))

    def point_libraries_at(self, stream: int) -> None:
        point_at(self._device, self._kinds, stream, self._workspace, self._workspace_bytes)

    def launch_of(self, kernel: Active) -> Launch:
        step, work, first, _ = kernel
        blocks, table = min(work, _MOST_BLOCKS), self._table + _WORD * first
        return Launch(self._functions[step.name], blocks, step.details, table)

    def enqueue_step(self, active: Active, stream: int) -> None:
        """A library's step goes to the stream at which it was last pointed."""
        step, _, first, call = active
        if call is None:
            self._device.driver.launch(self.launch_of(active), stream)
        else:
            arguments = self._words[first : first + len(step.arguments)].tolist()
            call.enqueue(arguments, stream, self._workspace)
