"""Runs that repeat, as CUDA graphs.

Our own kernels are put into graphs node by node, which concerns no other code. A library's call
gets into a graph only by capture, and meanwhile `torch.cuda.synchronize()` and its like fail in
every thread.
"""

import functools
import itertools
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TypeAlias

from epkit_api.toolkit.support import paused_collection
from epkit_cuda.runtime.binding import Active
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.launching import Launcher
from epkit_cuda.step_kinds import KERNELS

Part: TypeAlias = Callable[[int], None]
"""Puts its work on the given stream."""


class Replay:
    """Make it and launch it with the device's lock held and its context current."""

    def __init__(self, device: Device, launcher: Launcher, *, always_captures: bool) -> None:
        self._device, self._launcher = device, launcher
        calls_libraries = not all(map(_is_kernel, launcher.steps))
        if always_captures or (calls_libraries and _is_only_thread()):
            self._parts = [self._captured()]
            return
        self._parts = [launcher.point_libraries_at] if calls_libraries else []
        for are_kernels, steps in itertools.groupby(launcher.steps, _is_kernel):
            self._parts += self._parts_of(list(steps), are_kernels=are_kernels)

    def launch(self, stream: int) -> None:
        for part in self._parts:
            part(stream)

    def _parts_of(self, steps: Sequence[Active], *, are_kernels: bool) -> list[Part]:
        driver, launcher = self._device.driver, self._launcher
        if not are_kernels:
            return [functools.partial(launcher.enqueue_step, active) for active in steps]
        launches = [launcher.launch_of(active) for active in steps]
        if len(launches) == 1:  # a graph would save no call
            return [functools.partial(driver.launch, launches[0])]
        return [self._owned(driver.build_graph(launches))]

    def _captured(self) -> Part:
        """No other thread records events on the capture stream."""
        driver, stream = self._device.driver, self._device.capture_stream
        with paused_collection():  # a finalizer is other code too
            driver.begin_capture(stream)
            try:
                self._launcher.enqueue(stream)
            finally:
                part = self._owned(driver.end_capture(stream))
        return part

    def _owned(self, graph: int) -> Part:
        driver = self._device.driver
        self._device.release_with(self, driver.destroy_graph, graph)
        return functools.partial(driver.launch_graph, graph)


def _is_kernel(active: Active) -> bool:
    return active.step.kind in KERNELS


def _is_only_thread() -> bool:
    """Frames show the threads that C or `_thread` began, and `threading` those yet to run."""
    return len(sys._current_frames()) == 1 == threading.active_count()
