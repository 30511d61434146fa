"""One GPU, as all sessions in the process share it."""

import contextlib
import threading
import weakref
from collections.abc import Callable

from epkit_api import ProviderError
from epkit_api.caching import cached_property
from epkit_api.forking import fork_safe
from epkit_cuda.discovery import memory_of_card
from epkit_cuda.nvidia.cublas import Cublas
from epkit_cuda.nvidia.cudnn import Cudnn
from epkit_cuda.nvidia.stack import Stack


class Device:
    """Within `with device:` its context is current. The caller's own comes back afterwards."""

    def __init__(self, stack: Stack, ordinal: int) -> None:
        self.stack, self.driver = stack, stack.driver
        self.card, self.memory = self.driver.cards()[ordinal], memory_of_card(ordinal)
        self.lock = fork_safe(threading.RLock())
        """Held while the libraries' handles, the capture stream or a graph are in use."""
        self.idle_fault_cells: list[int] = []
        self._context = self.driver.primary_context(ordinal)
        with self:
            self.capture_stream = self.driver.create_stream()
            self.copy_stream = self.driver.create_stream()

    def __enter__(self) -> None:
        self.driver.push_context(self._context)

    def __exit__(self, *error: object) -> None:
        self.driver.pop_context()

    @cached_property
    def cublas(self) -> Cublas:
        with self:
            return Cublas(self.stack.cublas)

    @cached_property
    def cudnn(self) -> Cudnn:
        with self:
            return Cudnn(self.stack.cudnn)

    def release_with(self, owner: object, release: Callable[[int], None], handle: int) -> None:
        # At exit the driver may be gone already, and the system takes everything back anyway.
        weakref.finalize(owner, self.release, release, handle).atexit = False

    def release(self, release: Callable[[int], None], handle: int) -> None:
        """After a kernel has crashed, every call fails, and the run has reported that."""
        with contextlib.suppress(ProviderError), self:
            release(handle)

    def synchronize(self) -> None:
        with self.lock, self:  # the driver refuses this during a capture
            self.driver.synchronize_context()
