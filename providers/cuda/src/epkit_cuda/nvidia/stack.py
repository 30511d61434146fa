"""NVIDIA's libraries, each loaded when it is first needed."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from epkit_api import ProviderUnavailable
from epkit_api.toolkit.support import cached_property
from epkit_cuda.nvidia.foreign import Resolver, resolver_of
from epkit_cuda.nvidia.inventory import Inventory, take_inventory
from epkit_cuda.system import DRIVER

if TYPE_CHECKING:
    from epkit_cuda.nvidia.driver import Driver
    from epkit_cuda.nvidia.nvrtc import Nvrtc

NEWER_DRIVER = "Install NVIDIA's driver, release 580 or later"


class Stack:
    """Each member raises ProviderUnavailable if its library cannot be had."""

    @cached_property
    def driver(self) -> "Driver":
        with _needing("cuda-bindings", "pip install cuda-bindings"):
            from epkit_cuda.nvidia.driver import Driver

            return Driver()

    def inventory(self) -> Inventory:
        """The driver's version and cards. Asking does not start it."""
        _ = self.driver
        with _needing("the CUDA driver", NEWER_DRIVER):
            return take_inventory(DRIVER)

    @cached_property
    def nvrtc(self) -> "Nvrtc":
        with _needing("NVRTC", "pip install cuda-bindings nvidia-cuda-nvrtc"):
            from epkit_cuda.nvidia.nvrtc import Nvrtc

            return Nvrtc()

    @cached_property
    def cublas(self) -> Resolver:
        with _needing("cuBLAS", "pip install nvidia-cublas"):
            return resolver_of("cublas")

    @cached_property
    def cublaslt(self) -> Resolver:
        with _needing("cuBLASLt", "pip install nvidia-cublas"):
            return resolver_of("cublasLt")

    @cached_property
    def cudnn(self) -> Resolver:
        with _needing("cuDNN", "pip install nvidia-cudnn-cu13"):
            resolve = resolver_of("cudnn")
            resolve("cudnnConvolutionForward")  # it is deprecated, and a later release may lack it
            return resolve


@contextlib.contextmanager
def _needing(what: str, cure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the loaders raise many kinds
        detail = str(error).partition("\n")[0]
        raise ProviderUnavailable(f"{what} cannot be used: {detail}", cure) from error
