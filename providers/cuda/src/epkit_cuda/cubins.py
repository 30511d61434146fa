"""Kernels as cubins. Each is compiled by itself, so that all models on a machine share it."""

import hashlib
from collections.abc import Collection

from epkit_api.toolkit.compile_cache import CompileCache
from epkit_cuda import compatibility
from epkit_cuda.lowering.source import Kernel
from epkit_cuda.nvidia.nvrtc import Nvrtc

_MOST_THREADS = 16  # each takes about 100 MB
_CHECKSUM_BYTES = 32


class Cubins:
    def __init__(self, nvrtc: Nvrtc, capability: int, cache: CompileCache, threads: int) -> None:
        """`threads` is the session's limit, or 0."""
        self._nvrtc, self._capability, self._cache = nvrtc, capability, cache
        self._threads = min(threads or _MOST_THREADS, _MOST_THREADS)
        self._made: dict[Kernel, bytes] = {}

    def of(self, kernels: Collection[Kernel]) -> dict[str, bytes]:
        """By their names."""
        missing = sorted(kernel for kernel in kernels if kernel not in self._made)
        if is_open := self._cache.open():
            self._made.update({k: cubin for k in missing if (cubin := self._stored(k))})
        if missing := [kernel for kernel in missing if kernel not in self._made]:
            texts = [kernel.source for kernel in missing]
            cubins = self._nvrtc.compile_each(texts, self._capability, self._threads)
            self._made.update(zip(missing, cubins, strict=True))
            if is_open:
                entries = zip(map(self._key, missing), cubins, strict=True)
                self._cache.put_all({key: _checksum(key, each) + each for key, each in entries})
        return {kernel.name: self._made[kernel] for kernel in kernels}

    def _stored(self, kernel: Kernel) -> bytes | None:
        entry = self._cache.get(key := self._key(kernel)) or b""
        checksum, cubin = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        return cubin if checksum == _checksum(key, cubin) else None

    def _key(self, kernel: Kernel) -> str:
        tools = compatibility.describe(self._capability, self._nvrtc.version)
        return hashlib.sha256(f"{tools}\n{kernel.source}".encode()).hexdigest()


def _checksum(key: str, cubin: bytes) -> bytes:
    return hashlib.sha256(key.encode() + cubin).digest()
