"""Windows: the child lives in a job object."""

import contextlib
import msvcrt
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from multiprocessing import connection

from epkit_api.system.processes import windows_job

assert sys.platform == "win32"

_FIRST_EXCEPTION_CODE = 0x8000_0000


class Pipe:
    """One end, for short messages. `os.pipe` gives none that can be waited on for a time."""

    def __init__(self, end: connection.PipeConnection) -> None:
        self._end = end

    def send(self, data: bytes) -> None:
        self._end.send_bytes(data)

    def receive(self, size: int) -> bytes:
        """Nothing, once the other end is gone."""
        try:
            return self._end.recv_bytes(size)
        except EOFError:
            return b""

    def is_ready(self, seconds: float) -> bool:
        try:
            return self._end.poll(seconds)
        except BrokenPipeError:
            return True


class Child:
    """The console's Ctrl-C misses it. `region` is the descriptor of memory that both can reach."""

    def __init__(self, command: list[str], environment: Mapping[str, str]) -> None:
        with contextlib.ExitStack() as owned:
            # Windows keeps a temporary file in memory if it can, and deletes it with its handles.
            self.region = owned.enter_context(tempfile.TemporaryFile()).fileno()
            requests, replies, cancels = (
                [owned.enter_context(end) for end in connection.Pipe(duplex=False)]
                for _ in range(3)
            )
            theirs = [msvcrt.get_osfhandle(self.region)]
            theirs += [end.fileno() for end in (requests[0], replies[1], cancels[0])]
            self._job = windows_job.Job(windows_job.DIE_ON_UNHANDLED_EXCEPTION)
            owned.callback(self._job.close)
            _set_inheritable(theirs, True)
            self.process = self._job.start(
                [*command, *map(str, theirs)],
                subprocess.CREATE_NEW_PROCESS_GROUP,
                env=environment,
                stdin=subprocess.DEVNULL,
                startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": theirs}),
            )
            _set_inheritable(theirs, False)
            replies[1].close()  # the other read ends stay open here too, so that no write can fail
            self.close = owned.pop_all().close
        self.requests, self.replies, self.cancels = map(Pipe, (requests[1], replies[0], cancels[1]))

    def is_running(self) -> bool:
        return self.process.poll() is None

    def kill(self) -> None:
        """The process, and all that it started."""
        self._job.kill()


def cause_of_death(returncode: int) -> str | None:
    """None if the process exited."""
    return f"exception 0x{returncode:08X}" if returncode >= _FIRST_EXCEPTION_CODE else None


def inherited() -> tuple[int, Pipe, Pipe, Pipe]:
    """In the child: the region, and its ends of the requests, the replies and the cancels."""
    region, *ends = handles = [int(text) for text in sys.argv[-4:]]
    _set_inheritable(handles, False)
    requests, replies, cancels = (Pipe(connection.PipeConnection(end)) for end in ends)
    return msvcrt.open_osfhandle(region, os.O_NOINHERIT), requests, replies, cancels


def end_with_descendants() -> None:
    """In the child, once its parent is gone. The job ends the descendants."""
    os._exit(1)


def _set_inheritable(handles: list[int], is_inheritable: bool) -> None:
    for handle in handles:
        os.set_handle_inheritable(handle, is_inheritable)
