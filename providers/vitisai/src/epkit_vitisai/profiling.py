"""The runtime's trace, on the session's clock."""

import json

from epkit_api import ProfileEvent


def events_of(trace: bytes, runtime_base_ns: int, session_base_ns: int) -> list[ProfileEvent]:
    """The runtime counts microseconds from the start of its own profile."""
    shift_ns = runtime_base_ns - session_base_ns
    return [
        ProfileEvent(
            row["name"],
            row.get("cat", ""),
            round(row["ts"] * 1000) + shift_ns,
            round(row.get("dur", 0) * 1000),
            row.get("tid", 0),
            {"runtime": row.get("args", {})},
        )
        for row in json.loads(trace)
        if "ts" in row
    ]
