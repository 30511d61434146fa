"""What a session was made from, kept so that another process can make it again."""

import os
from pathlib import Path
from typing import NamedTuple

from epkit.loading import files
from epkit.loading.storage import BytesLike, Memory
from epkit_api import Array, InvalidModel


class Source(NamedTuple):
    model: Path | Array
    stamp: tuple[int, int] | None = None
    """A file's size and the time of its last change."""

    @classmethod
    def of(cls, given: str | os.PathLike[str] | BytesLike) -> "Source":
        if isinstance(given, str | os.PathLike):
            path = files.absolute(given)
            return cls(path, _stamp(path))
        memory = Memory(given)
        return cls(memory.read(0, memory.size))

    def unchanged(self) -> "Source":
        """The source again, after a check that it is still the same model."""
        again = Source.of(self.model)
        if again.stamp != self.stamp:
            raise InvalidModel(
                f"'{self.model}' is missing, or is not the file that the pickled session had. "
                "A session made from the model's bytes carries them along"
            )
        return again


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):  # loading says why
        return None
    return status.st_size, status.st_mtime_ns
