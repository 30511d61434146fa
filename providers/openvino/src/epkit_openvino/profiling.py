"""OpenVINO's counters as profile events."""

import threading
import time
from datetime import timedelta

from epkit_api import MAX_EVENTS, ProfileEvent
from epkit_openvino.library import ov


class Recorder:
    def __init__(self) -> None:
        self._base_ns: int | None = None
        self._events: list[ProfileEvent] = []

    @property
    def is_on(self) -> bool:
        return self._base_ns is not None

    def start(self, base_timestamp_ns: int) -> None:
        self._base_ns = time.perf_counter_ns() - (time.time_ns() - base_timestamp_ns)

    def stop(self) -> list[ProfileEvent]:
        events, self._events, self._base_ns = self._events, [], None
        return events

    def add_run(self, request: ov.InferRequest, device: str, start_ns: int) -> None:
        base = self._base_ns
        if base is None or len(self._events) >= MAX_EVENTS:
            return
        start, length = start_ns - base, time.perf_counter_ns() - start_ns
        thread = threading.get_native_id()
        events = [ProfileEvent("infer", "openvino", start, length, thread, {"device": device})]
        ran = [info for info in request.profiling_info if info.real_time]
        spans = [info.real_time // timedelta(microseconds=1) * 1000 for info in ran]
        # The counters are mean durations with no start, so they are laid end to end within the run.
        scale = min(1.0, length / max(1, sum(spans)))
        for info, span in zip(ran, spans, strict=True):
            details = {"node": info.node_name, "kernel": info.exec_type, "mean_ns": span}
            shown = int(span * scale)
            events.append(ProfileEvent(info.node_type, "openvino", start, shown, thread, details))
            start += shown
        self._events += events
