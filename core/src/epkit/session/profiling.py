"""A session's profile, as a Chrome trace."""

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path

from epkit.providers.selection import ActiveProvider
from epkit_api.contract.profiling import Profiler


def write_trace(profiler: Profiler, providers: Sequence[ActiveProvider], prefix: str) -> str:
    """Collect the providers' own events, write the file, and return its name."""
    events = list(profiler.events)
    for active in providers:
        events += [
            e._replace(details={"provider": active.name, **e.details})
            for e in active.provider.end_profiling()
        ]
    rows = [
        {
            "name": event.name,
            "cat": event.category,
            "ph": "X",
            "pid": os.getpid(),
            "tid": event.thread,
            "ts": event.start_ns / 1000,
            "dur": event.duration_ns / 1000,
            "args": dict(event.details),
        }
        for event in sorted(events, key=lambda event: (event.start_ns, -event.duration_ns))
    ]
    seconds, nanoseconds = divmod(profiler.base_timestamp_ns, 10**9)
    stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
    path = Path(f"{prefix}_{stamp}_{nanoseconds // 1000:06}.json")
    with path.open("x", encoding="ascii") as file:  # never in the place of another file
        file.write(json.dumps(rows, default=str))
    return str(path)
