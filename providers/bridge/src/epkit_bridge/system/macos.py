"""macOS. A symbol is bound to the library that it was linked to, so none needs hiding."""

import ctypes
import shutil
import sys
import tempfile
from pathlib import Path

from epkit_bridge.system import posix

assert sys.platform != "win32"

LIBRARY_SUFFIX = ".dylib"
load, is_loaded, path_string = posix.load, posix.is_loaded, posix.path_string
is_narrow, narrow_path = posix.is_narrow, posix.narrow_path


def load_copy(path: Path) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(prefix="epkit-") as folder:
        return load(Path(shutil.copy(path, folder)))
