"""A run as CUDA graphs, whose kernels can be given other arguments later.

Our own kernels are put into graphs node by node, which concerns no other code. A library's call
gets into a graph only by capture, and meanwhile `torch.cuda.synchronize()` and its like fail in
every thread.
"""

import itertools
import sys
import threading
from collections.abc import Iterable, Set
from typing import NamedTuple

from epkit_api.toolkit.support import paused_collection
from epkit_cuda.nvidia.driver import Graph
from epkit_cuda.runtime.launching import Arguments, Launcher


class _Part(NamedTuple):
    steps: list[int]
    graph: Graph | None
    """With none, the steps are enqueued one by one."""


class Replay:
    """Use it with the device's lock held and its context current."""

    def __init__(
        self, launcher: Launcher, arguments: Arguments, loose: Set[int], *, always_captures: bool
    ) -> None:
        """`loose` are the libraries' steps that are expected to change, and so are not captured."""
        self._launcher, self._driver, self.arguments = launcher, launcher.device.driver, arguments
        self._nodes: dict[int, tuple[Graph, int]] = {}
        self.fixed: set[int] = set()
        """The steps that cannot be changed."""
        self.loose = loose if always_captures or _is_only_thread() else launcher.libraries
        self._parts: list[_Part] = []
        launcher.load(arguments)
        everything = range(len(launcher.kernels))
        for is_loose, run in itertools.groupby(everything, self.loose.__contains__):
            steps, graph = list(run), None
            is_worth_it = not is_loose and (len(steps) > 1 or not self.loose)
            if is_worth_it and (always_captures or not launcher.libraries.isdisjoint(steps)):
                graph = self._captured(steps)
            elif is_worth_it and len(steps) > 1:  # or a graph would save no call
                graph = self._built(steps)
            self._parts.append(_Part(steps, graph))
        self._is_all_graphs = all(part.graph for part in self._parts)

    def update(self, arguments: Arguments, changed: Iterable[int]) -> None:
        """None of the steps that have `changed` may be fixed. If it fails, this is of no use."""
        self.arguments, launcher = arguments, self._launcher
        launcher.load(arguments)
        for at in changed:
            if node := self._nodes.get(at):
                self._driver.update_node(*node, *launcher.launch_of(at))

    def launch(self, stream: int) -> None:
        if not self._is_all_graphs:
            self._launcher.load(self.arguments)
            self._launcher.point_libraries_at(stream)
        for steps, graph in self._parts:
            if graph:
                self._driver.launch_graph(graph, stream)
            else:
                self._launcher.enqueue(steps, stream)

    def _built(self, steps: list[int]) -> Graph:
        graph, nodes = self._driver.build_graph(map(self._launcher.launch_of, steps))
        self._own(graph, zip(steps, nodes, strict=True))
        return graph

    def _captured(self, steps: list[int]) -> Graph:
        """No other thread records events on the capture stream."""
        driver, launcher = self._driver, self._launcher
        stream = launcher.device.capture_stream
        nodes: dict[int, int | None] = {}
        with paused_collection():  # a finalizer is other code too
            driver.begin_capture(stream)
            try:
                launcher.point_libraries_at(stream)
                for at in steps:
                    launcher.enqueue([at], stream)
                    nodes[at] = driver.last_captured(stream) if launcher.kernels[at] else None
            finally:
                graph = driver.end_capture(stream)
                self._own(graph, nodes.items())
        return graph

    def _own(self, graph: Graph, nodes: Iterable[tuple[int, int | None]]) -> None:
        self._launcher.device.release_with(self, self._driver.destroy_graph, graph)
        for at, node in nodes:
            if node is None:
                self.fixed.add(at)
            else:
                self._nodes[at] = graph, node


def _is_only_thread() -> bool:
    """Frames show the threads that C or `_thread` began, and `threading` those yet to run."""
    return len(sys._current_frames()) == 1 == threading.active_count()
