"""A temporary folder for files that a plugin writes or reads."""

import functools
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Self

from epkit_api.toolkit.support import cached_property
from epkit_bridge import system
from epkit_bridge.host.exiting import or_at_exit


class Scratch:
    """It is removed when its block ends.

    Windows keeps a file that the plugin still has open, so it is removed again when this dies.
    """

    def __init__(self) -> None:
        self._made: list[Path] = []

    @cached_property
    def folder(self) -> Path:
        made = Path(tempfile.mkdtemp(prefix="epkit-"))
        self._made.append(made)
        weakref.finalize(self, or_at_exit(functools.partial(_remove, made))).atexit = False
        return system.narrow_path(made) or made

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for folder in self._made:
            _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
