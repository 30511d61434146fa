"""Calling a C library whose functions return a status."""

import ctypes
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from epkit_api import ProviderError

CType: TypeAlias = type[ctypes.c_int | ctypes.c_longlong | ctypes.c_size_t | ctypes.c_void_p]
Prototypes: TypeAlias = Mapping[str, Sequence[CType]]
Resolver: TypeAlias = Callable[[str], int]
"""Gives the address of a function, or raises AttributeError."""

_ONE, _ZERO = ctypes.c_float(1), ctypes.c_float(0)
ONE, ZERO = ctypes.addressof(_ONE), ctypes.addressof(_ZERO)
"""Alpha and beta. With 32-bit arithmetic they are floats, whatever the tensors hold."""


def resolver_of(name: str) -> Resolver:
    """Load a library from NVIDIA's wheels, or else from the system."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    library = ctypes.CDLL(load_nvidia_dynamic_lib(name).abs_path)
    return lambda symbol: ctypes.cast(getattr(library, symbol), ctypes.c_void_p).value or 0


class Foreign:
    def __init__(self, resolve: Resolver, prototypes: Prototypes, status_text: str) -> None:
        """Every function is looked up now, so that a missing one shows at once."""
        self.functions: dict[str, Callable[..., int]] = {
            name: ctypes.CFUNCTYPE(ctypes.c_int, *parameters)(resolve(name))
            for name, parameters in prototypes.items()
        }
        self._status_text = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)(resolve(status_text))

    def call(self, name: str, *arguments: object) -> None:
        if status := self.functions[name](*arguments):
            raise ProviderError(f"{name} reports {self._status_text(status).decode()}")

    def create(self, name: str, *arguments: int) -> int:
        handle = ctypes.c_void_p()
        self.call(name, ctypes.byref(handle), *arguments)
        return handle.value or 0


class Owned:
    """A descriptor, which is destroyed with this. ctypes passes it as its handle."""

    def __init__(self, library: Foreign, create: str, destroy: str, *arguments: int) -> None:
        self.handle = self._as_parameter_ = library.create(create, *arguments)
        weakref.finalize(self, library.functions[destroy], self.handle).atexit = False


def require_int32(library: str, *sizes: int) -> None:
    """ctypes would cut a larger number short without a word."""
    if max(sizes) >= 2**31:
        raise ProviderError(f"{library} takes sizes below 2^31, but one is {max(sizes)}")
