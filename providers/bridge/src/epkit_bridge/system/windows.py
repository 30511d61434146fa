"""Windows."""

import contextlib
import ctypes
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from epkit_api.toolkit.files import make_private, write_whole
from epkit_bridge.abi import CData, ffi

assert sys.platform == "win32"

LIBRARY_SUFFIX = ".dll"

_SEM_FAILCRITICALERRORS = 1
_LONGEST_PATH = 32768

_kernel32 = ctypes.WinDLL("kernel32")
_kernel32.GetModuleHandleW.restype = ctypes.c_void_p


def load(path: Path, *folders: Path) -> ctypes.CDLL:
    """What it needs is sought beside it, in `folders` and on PATH, as under ONNX Runtime.

    The working folder is left out, since anybody's files may lie there.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(_without_dialogs())
        for folder in reversed([*folders, *map(Path, os.get_exec_path())]):  # the last comes first
            with contextlib.suppress(OSError):  # it may not exist
                if folder.is_absolute():
                    stack.enter_context(os.add_dll_directory(str(folder)))
        return ctypes.CDLL(str(path))


def load_copy(path: Path) -> ctypes.CDLL:
    """A loaded file cannot be deleted, so all processes share one copy, and leave it there."""
    content = path.read_bytes()
    digest = hashlib.sha256(os.fsencode(path) + content).hexdigest()[:16]
    copy = Path(tempfile.gettempdir(), f"epkit-{digest}", path.name)
    make_private(copy.parent)
    if not _holds(copy, content):
        try:
            write_whole(copy, content)
        except OSError:
            if not _holds(copy, content):  # or another process came first
                raise
    return load(copy, path.parent)


def is_loaded(path: Path) -> bool:
    return bool(_kernel32.GetModuleHandleW(str(path)))


def path_string(path: str) -> CData:
    return ffi.new("wchar_t[]", path)


def narrow_path(path: Path) -> Path | None:
    """Its folders go by their short names, on a drive that keeps those."""
    if is_narrow(str(path)):
        return path
    short = ctypes.create_unicode_buffer(_LONGEST_PATH)
    size = _kernel32.GetShortPathNameW(str(path), short, len(short))
    return Path(short.value) if size and is_narrow(short.value) else None


def is_narrow(text: str) -> bool:
    """Some plugins read such a string as UTF-8, and some in the system's code page."""
    return text.isascii()


def _holds(path: Path, content: bytes) -> bool:
    return path.exists() and path.read_bytes() == content


@contextlib.contextmanager
def _without_dialogs() -> Iterator[None]:
    """A damaged library would otherwise wait for a click."""
    before = ctypes.c_uint32()
    _kernel32.SetThreadErrorMode(_SEM_FAILCRITICALERRORS, ctypes.byref(before))
    try:
        yield
    finally:
        _kernel32.SetThreadErrorMode(before, None)
