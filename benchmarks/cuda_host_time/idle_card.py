"""A card that does nothing, behind NVIDIA's real bindings and the real NVRTC."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

from epkit.providers.registry import registry
from epkit_cuda import discovery


@functools.cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, path = Path(__file__).with_name("libcuda.c"), f"{folder}/libcuda.so.1"
        options = "-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"
        subprocess.run(["cc", *options, source, "-o", path], check=True)
        return ctypes.CDLL(path, ctypes.RTLD_GLOBAL)


def install() -> None:
    """Call it before anything looks for a card. The loader then takes this library by its name."""
    library = _library()

    def resolve(symbol: str) -> int:
        return ctypes.cast(getattr(library, symbol, library.idle), ctypes.c_void_p).value

    discovery.hidden_hardware = lambda: [discovery._SOME_GPU]
    stack = registry().find("cuda").factory.stack
    stack.cublas = stack.cublaslt = stack.cudnn = resolve


def overlap() -> float:
    """The seconds so far between each first launch and the wait after it."""
    return ctypes.c_double.in_dll(_library(), "overlap").value
