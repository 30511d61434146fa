"""Telling one build from another by its files, since an editable install keeps its version."""

import functools
import importlib.util
import marshal
import os
from pathlib import Path

import xxhash

from epkit_api.storing import IMPORTED_NS
from epkit_api.system import CLOCK_TICK_NS, changed_ns

_IMPORTED_NS = IMPORTED_NS - CLOCK_TICK_NS  # a file's time may lag so much


@functools.cache
def fingerprint(*packages: str, by_contents: bool) -> str:
    """Raises OSError if a file is newer than this process, which may then run the older code.

    One `by_contents` takes three times as long, and holds for a copy on another machine too.
    """
    digest = xxhash.xxh3_128(ascii(_onnx_versions()).encode())
    for root in map(_folder_of, packages):
        files = sorted(_files_in(root))
        if max(changed for _, changed, _ in files) > _IMPORTED_NS:
            raise OSError(f"{root} has changed since it was imported")
        if not by_contents:
            digest.update(marshal.dumps(files, 0))
            continue
        for path, _, size in files:
            digest.update(b"%b %d " % (os.fsencode(path[len(root) :]), size))
            with open(path, "rb", 0) as file:  # noqa: PTH123
                digest.update(file.read())
    return digest.hexdigest()


def _onnx_versions() -> list[str]:
    """It gives operators' function bodies. Importing it would cost more than a whole start."""
    beside = os.listdir(Path(_folder_of("onnx")).parent)  # noqa: PTH208
    return sorted(name for name in beside if name.startswith(("onnx-", "onnx_weekly-")))


def _folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations or not spec.origin:
        raise FileNotFoundError(f"{package} is no package")
    return os.path.dirname(spec.origin)  # noqa: PTH120


def _files_in(folder: str) -> list[tuple[str, int, int]]:
    """Each with its size, and the time of its last change, which nobody can set back."""
    files = []
    for entry in os.scandir(folder):
        if not entry.is_dir():
            status = entry.stat()
            files.append((entry.path, changed_ns(entry.path, status), status.st_size))
        elif entry.name != "__pycache__":
            files += _files_in(entry.path)
    return files
