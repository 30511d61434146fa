"""Compiling CUDA C to a cubin, which needs no driver."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cuda.bindings import nvrtc

from epkit_api import ProviderError
from epkit_cuda import headers
from epkit_cuda.parallel import in_parallel


class Compiled(NamedTuple):
    cubin: bytes
    log: str


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise ProviderError(f"NVRTC reports {result[0].name}")
    return result[-1]


class Nvrtc:
    def __init__(self) -> None:
        _, major, minor = nvrtc.nvrtcVersion()
        self.version = f"{major}.{minor}"
        self.capabilities: list[int] = list(_checked(nvrtc.nvrtcGetSupportedArchs()))

    def compile_each(self, texts: Sequence[str], capability: int, threads: int) -> list[bytes]:
        """A cubin for each. The bindings release the GIL."""
        return in_parallel(lambda text: self.compile(text, capability).cubin, texts, threads)

    def compile(self, text: str, capability: int, *more_options: str) -> Compiled:
        """A cubin rather than PTX, which a driver older than the compiler would refuse."""
        # Without -default-device, NVRTC 13.0 takes a generic lambda for a host function.
        options = [f"-arch=sm_{capability}", "-std=c++20", "-default-device", *more_options]
        known = headers.texts()
        included = len(known), list(known.values()), list(known)
        program = _checked(nvrtc.nvrtcCreateProgram(text.encode(), b"kernels.cu", *included))
        try:
            (status,) = nvrtc.nvrtcCompileProgram(
                program, len(options), [option.encode() for option in options]
            )
            raw_log = bytearray(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            _checked(nvrtc.nvrtcGetProgramLog(program, raw_log))
            log = raw_log.rstrip(b"\0").decode(errors="replace")
            if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
                raise ProviderError(f"NVRTC reports {status.name}:\n{log}")
            cubin = bytearray(_checked(nvrtc.nvrtcGetCUBINSize(program)))
            _checked(nvrtc.nvrtcGetCUBIN(program, cubin))
            return Compiled(bytes(cubin), log)
        finally:
            nvrtc.nvrtcDestroyProgram(program)
