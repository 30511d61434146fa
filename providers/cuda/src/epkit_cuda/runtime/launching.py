"""Putting a bound plan's steps on a stream."""

import itertools
import time
from collections.abc import Mapping

import numpy as np

from epkit_api.contract.profiling import Profiler
from epkit_cuda.plan.calls import Convolution, Gemm
from epkit_cuda.runtime.binding import Active, Bound, Places
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.streams import CudaEvent

_MOST_BLOCKS = 2**20
_WORD = 8


class Launcher:
    """For one run on one stream, with the device's lock held and its context current."""

    def __init__(
        self,
        device: Device,
        functions: Mapping[str, int],
        bound: Bound,
        places: Places,
        stream: int,
    ) -> None:
        self._device, self._functions, self._steps = device, functions, bound.steps
        self._stream, self._workspace = stream, places.scratch
        self._words = bound.words(places)
        # A float is the low half of its word, which comes first on every host that CUDA supports.
        self._pointers = self._words.ctypes.data + _WORD * np.arange(
            len(self._words), dtype=np.int64
        )
        self._table = self._pointers.ctypes.data
        if "gemm" in bound.kinds:
            device.cublas.use(stream, places.scratch, bound.workspace_bytes)
        if "convolution" in bound.kinds:
            device.cudnn.use(stream)

    def enqueue(self) -> None:
        for active in self._steps:
            self._enqueue(active)

    def profile(self, profiler: Profiler) -> None:
        """Run with an event after each step, and wait for them all."""
        events = [CudaEvent(self._device, self._stream, is_timed=True)]
        events[0].synchronize()
        origin = time.monotonic_ns()
        for active in self._steps:
            self._enqueue(active)
            events.append(CudaEvent(self._device, self._stream, is_timed=True))
        events[-1].synchronize()
        between = self._device.driver.milliseconds_between
        times = [origin + round(1e6 * between(events[0].handle, e.handle)) for e in events]
        for (step, *_), span in zip(self._steps, itertools.pairwise(times), strict=True):
            name = step.nodes[-1] if step.nodes else step.name
            profiler.add(name, "kernel", *span, kernel=step.name, nodes=list(step.nodes))

    def _enqueue(self, active: Active) -> None:
        step, work, first, convolution = active
        if step.kind == "kernel":
            function, table = self._functions[step.name], self._table + _WORD * first
            blocks = min(work, _MOST_BLOCKS)
            self._device.driver.launch(function, blocks, step.threads, self._stream, table)
            return
        arguments = self._words[first : first + len(step.arguments)].tolist()
        if convolution is None:
            self._device.cublas.multiply(Gemm(*arguments))
        else:
            x, filters, y = arguments[len(Convolution._fields) :]
            self._device.cudnn.convolve(convolution, x, filters, y, self._workspace)
