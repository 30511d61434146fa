"""Telling one build from another by its files, since an editable install keeps its version."""

import functools
import importlib.util
import os
import time
from collections.abc import Iterator

import xxhash

_IMPORTED_NS = time.time_ns()


@functools.cache
def fingerprint(*packages: str) -> str | None:
    """None if a file has changed since this process began, which may then run the older code."""
    digest = xxhash.xxh3_128()
    for package in packages:
        root = _folder_of(package)
        for path in _files_in(root):
            content, changed_ns = _read(path)
            if changed_ns > _IMPORTED_NS:
                return None
            digest.update(b"%b %d " % (os.fsencode(path[len(root) :]), len(content)))
            digest.update(content)
    # onnx gives the function bodies of operators. Importing it would cost more than a whole start.
    digest.update(_read(f"{_folder_of('onnx')}/version.py")[0])
    return digest.hexdigest()


def _folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations or not spec.origin:
        raise FileNotFoundError(f"{package} is no package")
    return os.path.dirname(spec.origin)  # noqa: PTH120


def _files_in(folder: str) -> Iterator[str]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.is_dir():
            yield entry.path
        elif entry.name != "__pycache__":
            yield from _files_in(entry.path)


def _read(path: str) -> tuple[bytes, int]:
    """The contents, and when they last changed. `open` would take twice as long."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        status = os.fstat(descriptor)
        return os.read(descriptor, status.st_size), status.st_ctime_ns
    finally:
        os.close(descriptor)
