"""Where Qualcomm's libraries and device are. Each platform's module has all that differs."""

import importlib.util
import runpy
import sys
from pathlib import Path

from epkit_api import ProviderUnavailable

if sys.platform == "win32":
    from epkit_qnn.system import windows as _platform
else:
    from epkit_qnn.system import posix as _platform

NPU_CURE = _platform.NPU_CURE

is_simulated = _platform.is_simulated
"""On x86, Qualcomm's library for the NPU is a simulator of it."""

npu_node = _platform.npu_node
"""The device file of an NPU that core's discovery misses, or None."""

share_symbols = _platform.share_symbols
"""Lets packages of custom operators find the functions of a backend."""


def library_folder() -> Path:
    return _platform.libraries_in(_package())


def sdk_version() -> tuple[int, ...]:
    """QNN's major and minor version."""
    # Importing the package would put libraries of its own choice on the search path.
    facts = runpy.run_path(str(_package() / "build_and_package_info.py"))
    return tuple(map(int, facts["qnn_version"].split(".")[:2]))


def plugin_path() -> Path:
    return library_folder() / _platform.LIBRARY.format("onnxruntime_providers_qnn")


def backend_path(backend_type: str) -> Path:
    return library_folder() / _platform.LIBRARY.format(f"Qnn{backend_type.capitalize()}")


def backend_option(path: str) -> str:
    """The `backend_path` by which the plugin will find that library."""
    return _platform.backend_option(path, library_folder())


def show_libraries() -> None:
    """The backend loads its other parts by their bare names."""
    _platform.show_libraries(library_folder())


def _package() -> Path:
    spec = importlib.util.find_spec("onnxruntime_qnn")
    if spec is None or spec.origin is None:
        raise ProviderUnavailable("Qualcomm's libraries are missing", _platform.PACKAGE_CURE)
    return Path(spec.origin).parent
