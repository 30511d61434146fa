"""One device's memory: its arena, its transfers, and the streams that runs borrow."""

import functools
import weakref
from collections.abc import Sequence
from types import TracebackType

import numpy as np

from epkit_api import (
    EpkitError,
    InvalidArgument,
    MemoryInfo,
    Provider,
    ProviderDevice,
    ProviderError,
    ProviderFactory,
    Stream,
)
from epkit_api.caching import cached_property
from epkit_api.contract.memory import Tensor
from epkit_api.failures import blamed
from epkit_api.graph import DType
from epkit_api.toolkit.arena import Arena

_living: weakref.WeakValueDictionary[int, "DeviceMemory"] = weakref.WeakValueDictionary()

shared_arenas: dict[MemoryInfo, Arena] = {}
"""Those that the user registered, for the sessions that ask for them."""


class DeviceFull(ProviderError):
    """A partition did not fit. The rest would not either, or would leave no room for a run."""

    provider: str


class DeviceMemory:
    def __init__(
        self,
        factory: ProviderFactory,
        device: ProviderDevice,
        arena: Arena | None = None,
        provider: Provider | None = None,
    ) -> None:
        """`provider` is that of the session whose memory this is."""
        self._provider = provider and weakref.ref(provider)  # a tensor must not keep it alive
        self.factory, self.device, self.info = factory, device, device.memory
        with blaming(factory.name, "setting up its memory"):
            own = provider.create_session_allocator() if provider else None
            allocator = own or factory.create_allocator(device)
            transfer = factory.create_data_transfer()
        if allocator is None or transfer is None or allocator.memory != self.info:
            raise ProviderError(
                f"{factory.name} has memory of its own, so its factory must create an allocator "
                f"of {self.info} and a data transfer"
            )
        self.allocator, self.transfer = allocator, transfer
        self.can_copy = functools.cache(transfer.can_copy)
        self.arena = arena or Arena(allocator)
        self._idle_streams: list[Stream | None] = []
        _living[id(self)] = self

    def create_stream(self) -> Stream | None:
        provider = self._provider() if self._provider else None
        with blaming(self.factory.name, "creating a stream"):
            own = provider.create_session_stream() if provider else None
            return own or self.factory.create_stream(self.device)

    def borrow_stream(self) -> Stream | None:
        try:
            return self._idle_streams.pop()
        except IndexError:
            return self.create_stream()

    def return_stream(self, stream: Stream | None) -> None:
        self._idle_streams.append(stream)

    def synchronize(self) -> None:
        with blaming(self.factory.name, "waiting for its device"):
            self.factory.synchronize_device(self.device)

    def empty(self, shape: Sequence[int], dtype: DType, stream: Stream | None = None) -> Tensor:
        if dtype.hasobject:
            raise InvalidArgument("strings stay on the host")
        try:
            return self.arena.empty(shape, dtype, stream)
        except Exception:
            with self._blaming_allocation(shape, dtype):  # only now, since the text takes long
                raise

    def empty_pinned(self, shape: Sequence[int], dtype: DType) -> Tensor:
        if self.pinned_arena is None or dtype.hasobject:
            return np.empty(shape, dtype)
        with self._blaming_allocation(shape, dtype):
            tensor = self.pinned_arena.empty(shape, dtype)
            self.pinned_arena.end_run(None)  # no run would ever make it give memory back
        return tensor.as_array()

    @cached_property
    def pinned_arena(self) -> Arena | None:
        with blaming(self.factory.name, "setting up pinned memory"):
            allocator = self.factory.create_pinned_allocator(self.device)
        return None if allocator is None else Arena(allocator)

    def _blaming_allocation(self, shape: Sequence[int], dtype: DType) -> "blaming":
        return blaming(self.factory.name, f"allocating {dtype}{list(shape)}")


def living_memories() -> list[DeviceMemory]:
    """Those that any session or tensor holds, whether or not their provider is registered."""
    return [memory for reference in _living.valuerefs() if (memory := reference())]


class blaming:
    """A class, since runs enter it and a generator would take four times as long."""

    __slots__ = ("_doing", "_provider")

    def __init__(self, provider: str, doing: str) -> None:
        self._provider, self._doing = provider, doing

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None and isinstance(error, Exception) and not isinstance(error, EpkitError):
            raise blamed(error, f"{self._provider} failed while {self._doing}") from error
