"""Who may write to a folder on Windows, by its access control list."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator
from ctypes import byref, c_uint8, c_uint16, c_uint32, c_void_p
from pathlib import Path

assert sys.platform == "win32"

_FILE_OBJECT, _OWNER_AND_DACL = 1, 0x1 | 0x4
_TOKEN_QUERY, _TOKEN_USER, _THIS_PROCESS = 0x8, 1, c_void_p(-1)
_ALLOWING_ENTRIES = (0, 9)  # plain, and with a condition
# To add, append, delete a child, delete, change the list, take ownership; generic all and write.
_WRITING = 0x2 | 0x4 | 0x40 | 0x1_0000 | 0x4_0000 | 0x8_0000 | 0x1000_0000 | 0x4000_0000
_EVERYONE = "S-1-1-0"
# The system, administrators, whoever creates a file in it, and its owner, who is checked too.
_TRUSTED = {"S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4"}

_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel32 = ctypes.WinDLL("kernel32")


class _List(ctypes.Structure):
    _fields_ = (("revision", c_uint16), ("size", c_uint16), ("count", c_uint16))


class _Entry(ctypes.Structure):
    """Its SID follows it."""

    _fields_ = (("type", c_uint8), ("flags", c_uint8), ("size", c_uint16), ("mask", c_uint32))


def other_writers(folder: Path) -> set[str]:
    """The SIDs of those who can write to it, or to its files, beside this user and the system."""
    owner, entries, descriptor = c_void_p(), ctypes.POINTER(_List)(), c_void_p()
    parts = byref(owner), None, byref(entries), None, byref(descriptor)
    if code := _advapi32.GetNamedSecurityInfoW(str(folder), _FILE_OBJECT, _OWNER_AND_DACL, *parts):
        raise ctypes.WinError(code)
    try:
        # A folder with no list, as on FAT, is open to all.
        writers = {_text_of(owner), *_writers_in(entries.contents)} if entries else {_EVERYONE}
    finally:
        _kernel32.LocalFree(descriptor)
    return writers - _TRUSTED - {_this_user()}


def _writers_in(entries: _List) -> Iterator[str]:
    for index in range(entries.count):
        pointer = ctypes.POINTER(_Entry)()
        _check(_advapi32.GetAce(byref(entries), index, byref(pointer)))
        entry = pointer.contents
        if entry.type in _ALLOWING_ENTRIES and entry.mask & _WRITING:
            yield _text_of(byref(entry, ctypes.sizeof(entry)))


@functools.cache
def _this_user() -> str:
    token, size = c_void_p(), c_uint32()
    user = (c_void_p * 32)()  # a TOKEN_USER, which begins with the address of its SID
    _check(_advapi32.OpenProcessToken(_THIS_PROCESS, _TOKEN_QUERY, byref(token)))
    with contextlib.ExitStack() as stack:
        stack.callback(_kernel32.CloseHandle, token)
        room = ctypes.sizeof(user)
        _check(_advapi32.GetTokenInformation(token, _TOKEN_USER, user, room, byref(size)))
    return _text_of(c_void_p(user[0]))


def _text_of(sid: object) -> str:
    text = ctypes.c_wchar_p()
    _check(_advapi32.ConvertSidToStringSidW(sid, byref(text)))
    try:
        return str(text.value)
    finally:
        _kernel32.LocalFree(text)


def _check(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
