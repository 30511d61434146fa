"""Events on one clock, from core and from providers."""

import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

MAX_EVENTS = 1_000_000
"""Later events are dropped, so that a forgotten profiler cannot fill the memory."""


class ProfileEvent(NamedTuple):
    name: str
    category: str
    start_ns: int
    """Since the profiler's base timestamp."""
    duration_ns: int
    thread: int
    details: Mapping[str, Any]


class Profiler:
    def __init__(self) -> None:
        self.base_timestamp_ns = time.time_ns()
        """When profiling began, in nanoseconds since the epoch."""
        self.base_counter_ns = time.perf_counter_ns()
        """The same moment, on a clock that processes share. On Windows the others tick slowly."""
        self.events: list[ProfileEvent] = []

    def add(self, name: str, category: str, start_ns: int, end_ns: int, **details: Any) -> None:
        """Record an event whose times come from `time.perf_counter_ns`."""
        if len(self.events) >= MAX_EVENTS:
            return
        start = start_ns - self.base_counter_ns
        thread = threading.get_native_id()
        self.events.append(ProfileEvent(name, category, start, end_ns - start_ns, thread, details))
