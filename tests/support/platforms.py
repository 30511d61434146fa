"""Where systems differ: skips that say what is lacking, and each system's way to do a thing."""

import contextlib
import ctypes
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest

IS_WINDOWS = sys.platform == "win32"
if IS_WINDOWS:
    import msvcrt
IS_WINE = IS_WINDOWS and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")


def _can_make_symlinks():
    """Windows takes a privilege for it, and Wine only says that it has made one."""
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError):
        Path(folder, "link").symlink_to("target")
        return Path(folder, "link").is_symlink()
    return False


def needs_posix(what):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {what}")


def needs_linux(what):
    return pytest.mark.skipif(sys.platform != "linux", reason=f"only Linux has {what}")


def needs_windows(what):
    return pytest.mark.skipif(not IS_WINDOWS, reason=f"only Windows has {what}")


needs_fork = needs_posix("fork")
HAS_SYMLINKS = _can_make_symlinks()
needs_symlinks = pytest.mark.skipif(
    not HAS_SYMLINKS, reason="this user cannot make symbolic links here"
)
needs_memory_maps = pytest.mark.skipif(
    sys.platform == "darwin", reason="psutil cannot list a process's libraries on macOS"
)


def by_symlink(*values):
    return pytest.param(*values, marks=needs_symlinks)


def press_ctrl_c():
    """On Windows, `os.kill` would end the process, and the console's event reach its neighbours."""
    if IS_WINDOWS:
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)


def extend(path, size):
    """With a hole, which takes no room on the disk."""
    with path.open("r+b") as file:
        if IS_WINDOWS:
            handle, count = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno())), ctypes.c_uint32()
            kernel32, set_sparse = ctypes.WinDLL("kernel32"), 0x900C4
            kernel32.DeviceIoControl(
                handle, set_sparse, None, 0, None, 0, ctypes.byref(count), None
            )
        if size > file.seek(0, os.SEEK_END):
            file.seek(size - 1)
            file.write(b"\0")


def let_everyone_write(folder):
    if not IS_WINDOWS:
        folder.chmod(0o777)
        return
    advapi32, descriptor, access_list = ctypes.WinDLL("advapi32"), ctypes.c_void_p(), 4
    assert advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW(
        "D:(A;OICI;FA;;;WD)", 1, ctypes.byref(descriptor), None
    )
    assert advapi32.SetFileSecurityW(str(folder), access_list, descriptor)
