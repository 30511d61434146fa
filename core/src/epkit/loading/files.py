"""Files as storage. This module makes all of the loader's calls to the operating system.

Files are read, never mapped: a mapping would keep the pages that a provider has already packed, and
would turn a file that shrinks into a SIGBUS.
"""

import hashlib
import os
import stat
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from epkit.loading.names import quoted
from epkit.loading.storage import Memory, Storage
from epkit_api.errors import InvalidModel, MissingModel, NotAModel
from epkit_api.failures import is_shortage
from epkit_api.graph import Array

SMALL_FILE_BYTES = 4 << 20
"""A file up to this size is read whole."""

MAX_HELD_DATA_FILES = 64
"""How many external data files the process holds open. The others are opened for each read."""

_ALIGNMENT = 64
_NUMPY_ASKS_FOR_HUGE_PAGES = 4 << 20
_LONGEST_READ = 1 << 30
_CLOCK_TICK_NS = 10_000_000

_data_file_slots = threading.Semaphore(MAX_HELD_DATA_FILES)


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.fsdecode(path)).absolute()


def resolved(path: Path) -> Path:
    """The path with every symlink followed, whether or not anything is there."""
    with _reporting(path):
        return Path(os.path.realpath(path))


def exists(path: Path) -> bool:
    return os.path.lexists(path)


def open_model_file(path: Path) -> Storage:
    file = File(path)
    return file.in_memory() if file.size <= SMALL_FILE_BYTES else file.settled()


def open_data_file(path: Path, *, whole_up_to: int) -> Storage:
    file = File(path)
    if file.size <= whole_up_to:
        return file.in_memory()
    if _data_file_slots.acquire(blocking=False):
        weakref.finalize(file, _data_file_slots.release)
    else:
        file.let_go()
    return file.settled()


class File:
    """An open file, which may be renamed or deleted. Every read checks that it has not changed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with _reporting(path):
            self._descriptor = _open(path)
            self._close = weakref.finalize(self, os.close, self._descriptor)
            status = os.fstat(self._descriptor)
        # Exit handlers and daemon threads may still read.
        self._close.atexit = False
        if not stat.S_ISREG(status.st_mode):
            self._close()
            raise NotAModel(
                f"{quoted(str(path))} is a folder. Name the file inside it"
                if stat.S_ISDIR(status.st_mode)
                else f"{quoted(str(path))} is a pipe or a device. Read it, and pass its bytes"
            )
        self.size = status.st_size
        self._stamp, self._modified_ns = _stamp(status), status.st_mtime_ns
        # A new file can reuse a deleted one's inode, and archives restore times, but never ctime.
        self.identity = (*self._stamp, status.st_ctime_ns)

    def in_memory(self) -> Memory:
        """The whole file, which is then closed."""
        try:
            data = self.read(0, self.size).tobytes()
        finally:
            self._close()
        return Memory(data, hashlib.sha256(data).digest())

    def settled(self) -> "File":
        """Wait out the clock tick of the last write, in which another would leave no trace."""
        age = time.time_ns() - self._modified_ns
        if 0 <= age < _CLOCK_TICK_NS:
            time.sleep((_CLOCK_TICK_NS - age) / 1e9)
        return self

    def let_go(self) -> None:
        """Give up the descriptor. The file must then stay where it is."""
        self._close()

    def read(self, offset: int, length: int) -> Array:
        padded = _room(length + _ALIGNMENT)
        start = -padded.ctypes.data % _ALIGNMENT
        array = padded[start : start + length]
        with _reporting(self._path):
            if self._close.alive:
                self._fill(array, self._descriptor, offset)
            else:
                descriptor = _open(self._path)
                try:
                    self._fill(array, descriptor, offset)
                finally:
                    os.close(descriptor)
        return array

    def _fill(self, array: Array, descriptor: int, offset: int) -> None:
        rest = array.data
        while rest and (count := os.preadv(descriptor, [rest[:_LONGEST_READ]], offset)):
            rest, offset = rest[count:], offset + count
        # Checked last, so that a write during the read shows too.
        if rest or _stamp(os.fstat(descriptor)) != self._stamp:
            raise InvalidModel(
                f"{quoted(str(self._path))} has changed since the model was loaded. Load it again. "
                "To update a model that is in use, write a new file and rename it over the old one"
            )


def _room(size: int) -> Array:
    """For large arrays numpy asks for huge pages, which a virtual machine can be slow to find."""
    if size < _NUMPY_ASKS_FOR_HUGE_PAGES:
        return np.empty(size, np.uint8)
    return np.frombuffer(bytearray(size), np.uint8)


def _open(path: Path) -> int:
    # Without O_NONBLOCK, opening a pipe would wait for a writer.
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise MissingModel(f"the file {quoted(str(path))} does not exist") from None
    except (OSError, ValueError) as error:
        if is_shortage(error):
            raise
        reason = error.strerror if isinstance(error, OSError) else error
        raise InvalidModel(f"cannot read {quoted(str(path))}: {reason}") from error
