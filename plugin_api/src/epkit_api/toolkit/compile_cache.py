"""The on-disk compile cache, which all providers share. It may lose anything at any time."""

import contextlib
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path

from epkit_api.caching import cached_property
from epkit_api.errors import InvalidArgument
from epkit_api.failures import warn_caller
from epkit_api.system import is_in_use
from epkit_api.toolkit import files

FOLDER, LIMIT = "epkit.cache_dir", "epkit.cache_bytes"

_DEFAULT_LIMIT = 4 << 30
_ABANDONED_SECONDS = 3600
_SWEEPS_PER_FILLING = 256
_ENTRY = re.compile(r"[0-9a-f]{64}\.bin")


class CompileCache:
    def __init__(self, config: Mapping[str, str], *, is_quiet: bool = False) -> None:
        """`config` has a session's entries. A key is 64 hexadecimal digits.

        If `is_quiet`, only a folder that the user has named is worth a warning.
        """
        self._root = config.get(FOLDER) or os.environ.get("EPKIT_CACHE_DIR")
        self._warns = bool(self._root) or not is_quiet
        limit = config.get(LIMIT) or os.environ.get("EPKIT_CACHE_BYTES") or str(_DEFAULT_LIMIT)
        if not limit.isdecimal():
            raise InvalidArgument(f"the cache's size must be a number of bytes, got '{limit}'")
        self._limit = int(limit)

    @cached_property
    def _folder(self) -> Path:
        return Path(self._root or files.default_cache_folder(), "compiled")

    def open(self) -> bool:
        """Whether the cache is on, and safe to use."""
        if self._limit:
            try:
                files.make_private(self._folder)
            except (OSError, RuntimeError) as error:
                self._give_up(error)
        return bool(self._limit)

    def get(self, key: str) -> bytes | None:
        path = self._folder / f"{key}.bin"
        try:
            os.utime(path)
            return path.read_bytes()
        except OSError:
            return None

    def put(self, key: str, data: bytes) -> None:
        self.put_all({key: data})

    def put_small(self, key: str, data: bytes) -> None:
        """For entries that come in thousands: it looks through them all only now and then."""
        chance = _SWEEPS_PER_FILLING * len(data) / max(1, self._limit)
        self.put_all({key: data}, sweeps=int.from_bytes(os.urandom(4)) < chance * 2**32)

    def put_all(self, entries: Mapping[str, bytes], *, sweeps: bool = True) -> None:
        try:
            for key, data in entries.items():
                if len(data) <= self._limit:
                    with files.replacing(self._folder / f"{key}.bin", 0o600) as file:
                        file.write(data)
            if sweeps:
                self._evict()
        except OSError as error:
            if not is_in_use(error):  # or else another process has the entry
                self._give_up(error)

    def _evict(self) -> None:
        """Remove what was used longest ago, and what killed writers left."""
        entries = []
        for path in self._folder.iterdir():
            with contextlib.suppress(FileNotFoundError):  # another process may be at it too
                status = path.stat()
                if _ENTRY.fullmatch(path.name):
                    entries.append((status.st_mtime_ns, status.st_size, path))
                elif (
                    path.suffix == files.PARTIAL
                    and time.time() - status.st_mtime > _ABANDONED_SECONDS
                ):
                    path.unlink()
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self._limit:
                with contextlib.suppress(FileNotFoundError, PermissionError):  # or it is open
                    path.unlink()

    def _give_up(self, error: Exception) -> None:
        self._limit = 0
        message = f"The compile cache is off: {error}. Set EPKIT_CACHE_DIR to a private folder"
        if self._warns:
            warn_caller(message)
