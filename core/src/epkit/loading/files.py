"""Files as storage. The loader reaches them only through this module.

Files are read, never mapped: a mapping would keep the pages that a provider has already packed, and
would turn a file that shrinks into a SIGBUS.
"""

import os
import stat
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xxhash

from epkit.loading.names import quoted
from epkit.loading.storage import Memory, Range, Storage
from epkit_api.errors import InvalidModel, MissingModel, NotAModel
from epkit_api.failures import is_shortage
from epkit_api.graph import Array
from epkit_api.system import CLOCK_TICK_NS, changed_ns, open_to_read, read_at
from epkit_api.toolkit.host_memory import empty_bytes
from epkit_api.toolkit.sharing import shared

SMALL_FILE_BYTES = 4 << 20
"""A file up to this size is read whole."""

MAX_HELD_DATA_FILES = 64
"""How many external data files the process holds open. The others are opened for each read."""

_PIECE = 1 << 20
"""So much is read at a time, to be summed while it is still in the processor's cache."""

_held_data_files: weakref.WeakSet["File"] = weakref.WeakSet()


class Checksums(dict[Range, int]):
    """Of the ranges of one file that have been read."""


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.fsdecode(path)).absolute()


def resolved(path: Path) -> Path:
    """The path with every symlink followed, whether or not anything is there."""
    with _reporting(path):
        return Path(os.path.realpath(path))


def exists(path: Path) -> bool:
    return os.path.lexists(path)


def open_model_file(path: Path) -> tuple[Storage, Checksums]:
    file = File(path)
    storage: Storage = file.in_memory() if file.size <= SMALL_FILE_BYTES else file.settled()
    return storage, file.checksums


def open_data_file(path: Path, *, whole_up_to: int) -> Storage:
    file = File(path)
    if file.size <= whole_up_to:
        return file.in_memory()
    _held_data_files.add(file)
    if len(_held_data_files) > MAX_HELD_DATA_FILES:
        _held_data_files.discard(file)
        file.let_go()
    return file.settled()


class File:
    """An open file, which may be renamed, deleted or touched. No read gives changed bytes.

    Its times cannot tell a touch from a write, so they vouch only for the first read of a range.
    Each later one is held to the first one's checksum.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with _reporting(path):
            self._descriptor = open_to_read(path)
            self._close = weakref.finalize(self, os.close, self._descriptor)
            status = os.fstat(self._descriptor)
            is_file = stat.S_ISREG(status.st_mode)
            self._changed_ns = changed_ns(self._descriptor, status) if is_file else 0
        # Exit handlers and daemon threads may still read.
        self._close.atexit = False
        if not is_file:
            self._close()
            raise NotAModel(
                f"{quoted(str(path))} is a folder. Name the file inside it"
                if stat.S_ISDIR(status.st_mode)
                else f"{quoted(str(path))} is a pipe or a device. Read it, and pass its bytes"
            )
        self.size = status.st_size
        self._stamp = _stamp(status)
        # A new file can reuse a deleted one's inode, and archives restore times, but never this.
        self.identity = (*self._stamp, self._changed_ns)
        self.checksums = Checksums()

    def in_memory(self) -> Memory:
        """The whole file, which is then closed."""
        try:
            data = self.read(0, self.size)
        finally:
            self._close()
        return Memory.taking(data, (self.identity, self.checksums[0, self.size]))

    def settled(self) -> "File":
        """Wait out the clock tick of the last write, in which another would leave no trace."""
        age = time.time_ns() - self._changed_ns
        if 0 <= age < CLOCK_TICK_NS:
            time.sleep((CLOCK_TICK_NS - age) / 1e9)
        # A session that takes another's packed weights need not read them for their checksums.
        self.checksums = shared((Checksums, self.identity), Checksums)
        return self

    def let_go(self) -> None:
        """Give up the descriptor. The file must then stay where it is."""
        self._close()

    def read(self, offset: int, length: int) -> Array:
        array = empty_bytes(length)
        self._fill((array[at : at + _PIECE] for at in range(0, length, _PIECE)), offset, length)
        return array

    def note_checksum(self, offset: int, length: int) -> None:
        if (offset, length) not in self.checksums:
            self._pass_over(offset, length)

    def known_checksums(self) -> dict[Range, int]:
        return {span: known for span, known in [*self.checksums.items()] if sum(span) <= self.size}

    def holds(self, checksums: Mapping[Range, int]) -> bool:
        known = self.checksums
        with _reporting(self._path), self._opened() as descriptor:
            for (offset, length), checksum in checksums.items():
                if (offset, length) in known:
                    continue
                if length > _PIECE:
                    self._pass_over(offset, length)
                    continue
                room = memoryview(bytearray(length))
                count = length and read_at(descriptor, room, offset)
                if xxhash.xxh3_64_intdigest(room[:count]) == checksum:
                    known[offset, length] = checksum
        return checksums.items() <= known.items()

    def _pass_over(self, offset: int, length: int) -> None:
        room = np.empty(min(length, _PIECE), np.uint8)
        self._fill((room[: length - at] for at in range(0, length, _PIECE)), offset, length)

    def _fill(self, pieces: Iterable[Array], offset: int, length: int) -> None:
        digest, position = xxhash.xxh3_64(), offset
        with _reporting(self._path), self._opened() as descriptor:
            for piece in pieces:
                rest = piece.data
                while rest and (count := read_at(descriptor, rest, position)):
                    rest, position = rest[count:], position + count
                digest.update(piece.data)
            # Checked last, so that a write during the read shows too.
            is_untouched = _stamp(os.fstat(descriptor)) == self._stamp
        is_whole, checksum = position == offset + length, digest.intdigest()
        if is_whole and is_untouched:
            self.checksums.setdefault((offset, length), checksum)
        if not is_whole or self.checksums.get((offset, length)) != checksum:
            raise InvalidModel(
                f"{quoted(str(self._path))} has changed since the model was loaded. Load it again. "
                "To update a model that is in use, write a new file and rename it over the old one"
            )

    @contextmanager
    def _opened(self) -> Iterator[int]:
        if self._close.alive:
            yield self._descriptor
            return
        descriptor = open_to_read(self._path)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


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
