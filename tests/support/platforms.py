"""What a test needs, that some system lacks. Each skip says what that is."""

import contextlib
import sys
import tempfile
from pathlib import Path

import pytest

IS_WINDOWS = sys.platform == "win32"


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
needs_symlinks = pytest.mark.skipif(
    not _can_make_symlinks(), reason="this user cannot make symbolic links here"
)
