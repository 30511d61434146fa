"""What a session was made from, kept so that another process can make it again."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from epkit.loading import files
from epkit.loading.storage import BytesLike, Memory, Range
from epkit_api import Array, InvalidModel


class Source(NamedTuple):
    model: Path | Array
    stamp: tuple[int, int] | None = None
    """A file's size and the time of its last change."""
    checksums: Mapping[Range, int] | None = None
    """Of the parts of the file that the session uses. They tell a touch from a change."""

    @classmethod
    def of(cls, given: str | os.PathLike[str] | BytesLike) -> "Source":
        if isinstance(given, str | os.PathLike):
            path = files.absolute(given)
            return cls(path, _stamp(path))
        memory = Memory(given)
        return cls(memory.read(0, memory.size))

    def with_checksums(self, checksums: Mapping[Range, int]) -> "Source":
        return self._replace(checksums=dict(checksums))

    def unchanged(self) -> "Source":
        """The source again, after a check that it is still the same model."""
        again = Source.of(self.model)
        if again.stamp != self.stamp and not self._is_only_touched(again):
            raise InvalidModel(
                f"'{self.model}' is missing, or is not the file that the pickled session had. "
                "A session made from the model's bytes carries them along"
            )
        return again

    def _is_only_touched(self, again: "Source") -> bool:
        if not (self.checksums and self.stamp and again.stamp and self.stamp[0] == again.stamp[0]):
            return False
        assert isinstance(self.model, Path)
        try:
            return files.File(self.model).holds(self.checksums)
        except InvalidModel:
            return False


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):  # loading says why
        return None
    return status.st_size, status.st_mtime_ns
