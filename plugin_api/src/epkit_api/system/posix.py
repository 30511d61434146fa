"""Linux and macOS."""

import mmap
import os
import sys
from pathlib import Path

assert sys.platform != "win32"

CLOCK_TICK_NS = 10_000_000

at_fork = os.register_at_fork
replace = os.replace


def private_pages(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)


def open_to_read(path: Path) -> int:
    # Without O_NONBLOCK, opening a pipe would wait for a writer.
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def read_at(descriptor: int, buffer: memoryview, offset: int) -> int:
    return os.preadv(descriptor, [buffer], offset)


def changed_ns(file: int | str | Path, status: os.stat_result) -> int:
    return status.st_ctime_ns


def is_in_use(error: OSError) -> bool:
    return False


def is_private(folder: Path) -> bool:
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


def is_plain_name(name: str) -> bool:
    return True


def cache_folder() -> Path:
    if sys.platform == "darwin":
        import platformdirs

        return platformdirs.user_cache_path("epkit")
    # As platformdirs would say, without the time that every start would take to import it.
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "epkit")
