"""Where Qualcomm's libraries and device are."""

import ctypes
import importlib.util
import os
import platform
from pathlib import Path

from epkit_api import ProviderUnavailable

DEVICE_FOLDER = Path("/dev")


def library_folder() -> Path:
    spec = importlib.util.find_spec("onnxruntime_qnn")
    if spec is None or spec.origin is None:
        raise ProviderUnavailable("Qualcomm's libraries are missing", "pip install onnxruntime-qnn")
    return Path(spec.origin).parent


def sdk_version() -> tuple[int, ...]:
    """QNN's major and minor version."""
    package = importlib.import_module("onnxruntime_qnn.build_and_package_info")
    return tuple(map(int, package.qnn_version.split(".")[:2]))


def plugin_path() -> Path:
    return library_folder() / "libonnxruntime_providers_qnn.so"


def backend_path(backend_type: str) -> Path:
    return library_folder() / f"libQnn{backend_type.capitalize()}.so"


def is_simulated() -> bool:
    """On x86, Qualcomm's library for the NPU is a simulator of it."""
    return platform.machine() == "x86_64"


def npu_node() -> Path | None:
    return min(DEVICE_FOLDER.glob("fastrpc-cdsp*"), default=None)


def share_symbols(backend: str) -> None:
    """Packages of custom operators look for the backend's functions in the global scope."""
    ctypes.CDLL(backend, os.RTLD_GLOBAL)


def show_libraries_to_npu() -> None:
    """The NPU loads its half of the backend from the folders that this variable names."""
    os.environ.setdefault("ADSP_LIBRARY_PATH", str(library_folder()))
