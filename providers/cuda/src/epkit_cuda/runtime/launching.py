"""Putting a lineup's steps on a stream, one by one."""

import itertools
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from epkit_api import Profiler
from epkit_api.lowering.plan import Lineup, Pointer, Step, Values
from epkit_cuda.nvidia.driver import Kernel
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.libraries import Call, point_at
from epkit_cuda.runtime.streams import CudaEvent
from epkit_cuda.step_kinds import EARLY_KERNEL, KERNELS

_MOST_BLOCKS = 2**31 - 1
_WORD = 8


class Arguments(NamedTuple):
    """All that one run gives to a lineup's steps."""

    values: Values
    calls: Sequence[Call | None]
    """For each step. A kernel has none."""
    workspace: int
    workspace_bytes: int


_NONE = Arguments((), (), 0, 0)


class Launcher:
    """Use it with the device's lock held and its context current. `load` comes first."""

    def __init__(self, device: Device, functions: Mapping[str, int], lineup: Lineup) -> None:
        self.device, self.lineup, steps = device, lineup, lineup.steps
        self._functions = functions  # which keep their code loaded
        self._words = np.zeros(len(lineup.constants), np.int64)
        self._arguments, self._view = _NONE, self._words.data
        # A float is the low half of its word, which comes first on every host that CUDA supports.
        self._pointers = self._words.ctypes.data + _WORD * np.arange(len(self._words), dtype="i8")
        self.kernels: list[Kernel | None] = []
        table = self._pointers.ctypes.data
        for step, place in zip(steps, lineup.arguments, strict=True):
            kernel = None
            if step.kind in KERNELS:
                # Only our own kernels keep to the rules of an early start.
                is_early = step.kind == EARLY_KERNEL and any(self.kernels[-1:])
                kernel = Kernel(
                    functions[step.name], step.details, table + _WORD * place.start, is_early
                )
            self.kernels.append(kernel)
        self.libraries = frozenset(at for at, kernel in enumerate(self.kernels) if not kernel)
        """The steps that call one."""
        self.outer_libraries = frozenset(at for at in self.libraries if _is_outer(steps[at]))
        """Those of them that touch an input or an output, which may move from run to run."""
        self._kinds = {steps[at].kind for at in self.libraries}

    def load(self, arguments: Arguments) -> None:
        if arguments is not self._arguments:
            old, self._arguments = self._arguments, _NONE  # Ctrl-C may come in between
            self.lineup.rewrite(self._words, old.values, arguments.values)
            self._arguments = arguments

    def changed(self, old: Arguments, new: Arguments) -> set[int]:
        """The steps that differ between two runs."""
        changed = self.lineup.changed(old.values, new.values)
        is_moved = (old.workspace, old.workspace_bytes) != (new.workspace, new.workspace_bytes)
        return changed | self.libraries if is_moved else changed

    def launch_of(self, at: int) -> tuple[Kernel, int]:
        kernel = self.kernels[at]
        assert kernel is not None
        return kernel, min(self._view[self.lineup.arguments[at].start - 1], _MOST_BLOCKS)

    def point_libraries_at(self, stream: int) -> None:
        if self._kinds:
            _, _, workspace, nbytes = self._arguments
            point_at(self.device, self._kinds, stream, workspace, nbytes)

    def enqueue(self, steps: Iterable[int], stream: int) -> None:
        """The libraries must have been pointed at the stream."""
        launch, places = self.device.driver.launch, self.lineup.arguments
        _, calls, workspace, _ = self._arguments
        for at in steps:
            if call := calls[at]:
                call.enqueue(self._view[places[at]].tolist(), stream, workspace)
            else:
                launch(*self.launch_of(at), stream)

    def run(self, stream: int) -> None:
        self.point_libraries_at(stream)
        self.enqueue(range(len(self.kernels)), stream)

    def profile(self, stream: int, profiler: Profiler) -> None:
        """Run with an event after each step, and wait for them all."""
        self.point_libraries_at(stream)
        events = [CudaEvent(self.device, stream, is_timed=True)]
        events[0].synchronize()
        origin = time.perf_counter_ns()
        for at, kernel in enumerate(self.kernels):
            if kernel:
                blocks = self.launch_of(at)[1]
                self.device.driver.launch(kernel._replace(is_early=False), blocks, stream)
            else:
                self.enqueue([at], stream)
            events.append(CudaEvent(self.device, stream, is_timed=True))
        events[-1].synchronize()
        between = self.device.driver.milliseconds_between
        times = [origin + round(1e6 * between(events[0].handle, e.handle)) for e in events]
        for step, span in zip(self.lineup.steps, itertools.pairwise(times), strict=True):
            name = step.nodes[-1] if step.nodes else step.name
            profiler.add(name, "kernel", *span, kernel=step.name, nodes=list(step.nodes))


def _is_outer(step: Step) -> bool:
    return any(isinstance(a, Pointer) and a.home in ("input", "output") for a in step.arguments)
