"""Files that are safe to use: never half written, private, or within a folder."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from epkit_api import system

PARTIAL = ".partial"

changed_ns = system.changed_ns
default_cache_folder = system.cache_folder


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    partial = path.with_name(f".{os.urandom(8).hex()}{PARTIAL}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        system.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def make_private(folder: Path) -> None:
    """Create the folder for this user alone. Raises OSError if another could write to it."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not system.is_private(folder):
        raise PermissionError(f"other users can write to {folder}")


def stays_inside(location: str) -> bool:
    """Whether a path from a model can name only a file within a folder, links apart."""
    # Windows' separators and drives count everywhere, so that a model loads alike.
    path = PureWindowsPath(location)
    return not path.anchor and ".." not in path.parts and all(map(system.is_plain_name, path.parts))
