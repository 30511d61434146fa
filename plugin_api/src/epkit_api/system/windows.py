"""Windows."""

import ctypes
import mmap
import msvcrt
import os
import re
import sys
from collections.abc import Callable
from ctypes import byref, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path

assert sys.platform == "win32"

CLOCK_TICK_NS = 16_000_000

_GENERIC_READ, _FILE_READ_ATTRIBUTES = 0x8000_0000, 0x80
_SHARE_ALL, _OPEN_EXISTING = 7, 3
_FILE_FLAG_BACKUP_SEMANTICS = 0x0200_0000  # or a folder would not open
_FILE_BASIC_INFO = 0
_ACCESS_DENIED, _SHARING_VIOLATION, _HANDLE_EOF = 5, 32, 38
_TICKS_TO_1970 = 116_444_736_000_000_000

# A device, with any extension; a stream or a wildcard; or an ending that Windows would drop.
_SPECIAL_NAME = (
    r"(?is)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9\xb9\xb2\xb3]) *(\..*)?"
    r'|.*[\x00-\x1f:*?"<>|].*|.*[. ]'
)

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateFileW.restype = ctypes.c_ssize_t


class _Overlapped(ctypes.Structure):
    _fields_ = (("internal", c_size_t * 2), ("offset", c_int64), ("event", c_void_p))


class _BasicInfo(ctypes.Structure):
    _fields_ = (
        ("created", c_int64),
        ("accessed", c_int64),
        ("written", c_int64),
        ("changed", c_int64),
        ("attributes", c_uint32),
    )


def at_fork(**hooks: Callable[[], object]) -> None:
    """There is no fork."""


def private_pages(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size)


def open_to_read(path: Path) -> int:
    # `os.open` would keep everybody from renaming or deleting the file.
    handle = _open(path, _GENERIC_READ)
    try:
        return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)
    except OSError:
        _kernel32.CloseHandle(c_void_p(handle))
        raise


def read_at(descriptor: int, buffer: memoryview, offset: int) -> int:
    handle, count = c_void_p(msvcrt.get_osfhandle(descriptor)), c_uint32()
    start, place = ctypes.c_char.from_buffer(buffer), _Overlapped(offset=offset)
    is_read = _kernel32.ReadFile(handle, byref(start), len(buffer), byref(count), byref(place))
    if not is_read and ctypes.get_last_error() != _HANDLE_EOF:
        raise _last_error()
    return count.value


def changed_ns(file: int | str | Path, status: os.stat_result) -> int:
    """Here `st_ctime` is when it was created."""
    if isinstance(file, int):
        return _change_time(msvcrt.get_osfhandle(file))
    handle = _open(file, _FILE_READ_ATTRIBUTES)
    try:
        return _change_time(handle)
    finally:
        _kernel32.CloseHandle(c_void_p(handle))


def replace(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except PermissionError:
        # Only this call takes the place of an open file. It is not atomic, so it comes second.
        names = str(target), str(source), None
        if not (target.is_file() and _kernel32.ReplaceFileW(*names, 0, None, None)):
            raise


def is_in_use(error: OSError) -> bool:
    return error.winerror in (_ACCESS_DENIED, _SHARING_VIOLATION)


def is_private(folder: Path) -> bool:
    from epkit_api.system.windows_access import other_writers

    return not other_writers(folder)


def is_plain_name(name: str) -> bool:
    return not re.fullmatch(_SPECIAL_NAME, name)


def cache_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("epkit", appauthor=False)


def _open(path: str | Path, access: int) -> int:
    if "\0" in (name := os.fspath(path)):
        raise ValueError("embedded null character")
    handle: int = _kernel32.CreateFileW(
        name, c_uint32(access), _SHARE_ALL, None, _OPEN_EXISTING, _FILE_FLAG_BACKUP_SEMANTICS, None
    )
    if handle == -1:
        raise _last_error(path)
    return handle


def _change_time(handle: int) -> int:
    info = _BasicInfo()
    if not _kernel32.GetFileInformationByHandleEx(
        c_void_p(handle), _FILE_BASIC_INFO, byref(info), ctypes.sizeof(info)
    ):
        raise _last_error()
    ticks: int = info.changed or info.written  # FAT keeps no time of change
    return (ticks - _TICKS_TO_1970) * 100


def _last_error(path: str | Path | None = None) -> OSError:
    error = ctypes.WinError(ctypes.get_last_error())
    if path is not None:
        error.filename = os.fspath(path)
    return error
