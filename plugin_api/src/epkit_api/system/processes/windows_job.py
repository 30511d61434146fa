"""A Windows job object, whose processes the system kills when its owner goes, however it went."""

import ctypes
import subprocess
import sys
from ctypes import byref, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

assert sys.platform == "win32"

DIE_ON_UNHANDLED_EXCEPTION = 0x400
"""A crash shows no dialog."""
SILENT_BREAKAWAY_OK = 0x1000
"""What its processes start is no part of the job."""

_KILL_ON_JOB_CLOSE, _EXTENDED_LIMITS, _CREATE_SUSPENDED = 0x2000, 9, 0x4

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = c_void_p
_ntdll = ctypes.WinDLL("ntdll")


class _Limits(ctypes.Structure):
    """A JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of a 64-bit process."""

    _fields_ = (("times", c_int64 * 2), ("flags", c_uint32), ("others", c_size_t * 15))


class Job:
    def __init__(self, flags: int) -> None:
        self._handle = c_void_p(_kernel32.CreateJobObjectW(None, None))
        limits = _Limits(flags=flags | _KILL_ON_JOB_CLOSE)
        if not self._handle or not _kernel32.SetInformationJobObject(
            self._handle, _EXTENDED_LIMITS, byref(limits), ctypes.sizeof(limits)
        ):
            raise ctypes.WinError(ctypes.get_last_error())

    def start(self, command: list[str], flags: int = 0, **options: Any) -> subprocess.Popen[bytes]:
        """It joins before it runs, as a virtual environment's Python starts another at once."""
        process = subprocess.Popen(command, creationflags=flags | _CREATE_SUSPENDED, **options)
        handle = c_void_p(vars(process)["_handle"])
        try:
            if not _kernel32.AssignProcessToJobObject(self._handle, handle):
                raise ctypes.WinError(ctypes.get_last_error())
            # subprocess has closed the handle of the thread, which ResumeThread would need.
            if status := _ntdll.NtResumeProcess(handle):
                raise ctypes.WinError(_ntdll.RtlNtStatusToDosError(status))
        except BaseException:
            process.kill()
            raise
        return process

    def kill(self) -> None:
        _kernel32.TerminateJobObject(self._handle, 1)

    def close(self) -> None:
        _kernel32.CloseHandle(self._handle)
