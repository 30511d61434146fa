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

    from epkit_api.system.processes.windows_job import SILENT_BREAKAWAY_OK, Job

    # The console tells the command too. Unlike SIG_IGN, a handler is surely not inherited.
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, lambda *_: None)
    process = Job(SILENT_BREAKAWAY_OK).start(command, env=environment, close_fds=False)
    sys.exit(ctypes.c_int32(process.wait()).value)  # Python takes no status above 2**31


def is_executable(path: Path) -> bool:
    return path.suffix.upper() in os.environ.get("PATHEXT", ".EXE").upper().split(os.pathsep)
