"""Windows."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

assert sys.platform == "win32"


class HeapTrimmer:
    """The heap gives large blocks back by itself."""


def become(command: list[str], environment: Mapping[str, str]) -> NoReturn:
    """A process cannot be replaced, so this one waits, and takes the command with it if killed."""
    import ctypes
    import signal

    from epkit_api.toolkit.worker.system.windows import Job

    # The console tells the command too. Unlike SIG_IGN, a handler is surely not inherited.
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, lambda *_: None)
    job = Job(command, spares_descendants=True, env=environment)
    sys.exit(ctypes.c_int32(job.process.wait()).value)


def is_executable(path: Path) -> bool:
    return path.suffix.upper() in os.environ.get("PATHEXT", ".EXE").upper().split(os.pathsep)
