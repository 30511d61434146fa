"""The CUDA C that ships with the package."""

import functools
import hashlib
from pathlib import Path

FOLDER = Path(__file__).with_name("kernels")


@functools.cache
def digest() -> str:
    """It keeps the compile cache from serving kernels that have since been edited."""
    texts = [path.read_bytes() for path in sorted(FOLDER.glob("*.cuh"))]
    return hashlib.sha256(b"".join(texts)).hexdigest()[:8]
