"""The CUDA C that ships with the package."""

import functools
import hashlib
from pathlib import Path

FOLDER = Path(__file__).with_name("kernels")


@functools.cache
def texts() -> dict[bytes, bytes]:
    """By name. NVRTC gets them from memory: on Windows it misreads a path that is not ASCII."""
    return {path.name.encode(): path.read_bytes() for path in sorted(FOLDER.glob("*.cuh"))}


@functools.cache
def digest() -> str:
    """It keeps the compile cache from serving kernels that have since been edited."""
    return hashlib.sha256(b"".join(texts().values())).hexdigest()[:8]
