"""Refusing to write over a file that the same call reads, or writes for another purpose."""

import os
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

from epkit_api import InvalidArgument


class FileUse(NamedTuple):
    path: Path
    purpose: str
    """As a message would name it: "the model"."""
    is_written: bool = False


def check_no_overwrite(uses: Iterable[FileUse]) -> None:
    """Raise unless each written file serves nothing else, under any name or link."""
    first_uses: dict[Hashable, FileUse] = {}
    # What is read comes first, so that a message names the output as the one at fault.
    for use in sorted(dict.fromkeys(uses), key=lambda use: use.is_written):
        first = first_uses.setdefault(_identity(use.path), use)
        if use.is_written and first is not use:
            raise InvalidArgument(
                f"writing {use.purpose} to {use.path} would overwrite {first.purpose}, "
                f"{first.path}. Choose another name"
            )


def _identity(path: Path) -> Hashable:
    """A file is known by its inode, which every link shares, and a new one by where it will lie."""
    real = Path(os.path.realpath(path))
    try:
        status = real.stat()
    except OSError:
        name = os.path.normcase(real.name)
        return real if real == real.parent else (_identity(real.parent), name)
    return status.st_dev, status.st_ino
