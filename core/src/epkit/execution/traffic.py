"""The copies and waits of one run. Core makes them all, and providers make none."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import field
from types import TracebackType
from typing import Any

import numpy as np

from epkit.execution.lending import Loan, Offer
from epkit.providers.device_memory import DeviceMemory, blaming
from epkit.providers.memory_info import find_memory
from epkit_api import HOST, DeviceTensor, MemoryInfo, ProviderError, RunContext, Stream
from epkit_api.contract.memory import Tensor, memory_of
from epkit_api.records import dataclass

MAX_HELD = 1024
"""Past this many tensors held for the streams, as in a long loop, the host lets them catch up."""


class NeedsTraffic(Exception):
    """A run that began as one on the host alone involves a device. Nothing has run yet."""


@dataclass(eq=False)
class Lane:
    """One provider's stream, for one run."""

    memory: DeviceMemory
    stream: Stream | None
    is_borrowed: bool
    held: list[object] = field(default_factory=list)
    """What its copies read and write, until it is next synchronized."""

    def follow(self, other: "Lane") -> None:
        if other is self or other.stream is None:
            return
        with blaming(self.memory.factory.name, "waiting for another stream"):
            if self.stream is None:
                other.stream.record().synchronize()
            else:
                self.stream.follow(other.stream)

    def synchronize(self) -> None:
        if self.stream is not None:
            with blaming(self.memory.factory.name, "running on its stream"):
                self.stream.synchronize()
        self.held.clear()

    def finish(self) -> None:
        with blaming(self.memory.factory.name, "running on its stream"):
            try:
                self.memory.arena.end_run(self.stream)
            except KeyboardInterrupt:
                self.memory.arena.end_run(self.stream)  # the device still uses what is held
                raise
        if self.is_borrowed:  # a stream that failed is not lent again
            self.memory.return_stream(self.stream)


class Traffic:
    """Leaving its `with` block waits for all that was enqueued, even after an error."""

    def __init__(
        self,
        memories: Mapping[DeviceMemory, Stream | None] | None = None,
        own_streams: Mapping[MemoryInfo, Stream] | None = None,
    ) -> None:
        """`memories` are a session's, each with the stream that its provider was given, if any."""
        self._memories, self._own_streams = memories or {}, own_streams or {}
        self._lanes: dict[DeviceMemory, Lane] = {}
        self._writers: weakref.WeakKeyDictionary[DeviceTensor, Lane] = weakref.WeakKeyDictionary()
        self._copies: dict[int, tuple[object, dict[MemoryInfo, Tensor]]] = {}
        self._downloading: set[Lane] = set()
        self._lent: set[DeviceTensor] = set()
        self.loan: Loan | None = None
        """The user's tensors that programs may write to."""

    def __enter__(self) -> "Traffic":
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        failures = []
        for lane in self._lanes.values():
            try:
                lane.finish()
            except BaseException as failure:
                failures.append(failure)
        for lane in self._lanes.values():
            lane.held.clear()
        self._copies.clear()
        self._lent.clear()
        if failures and error is None:
            raise failures[0]

    def lane(self, memory: DeviceMemory) -> Lane:
        if memory not in self._lanes:
            own = self._own_streams.get(memory.info) or self._memories.get(memory)
            self._lanes[memory] = Lane(memory, own or memory.borrow_stream(), own is None)
        return self._lanes[memory]

    def home(self, info: MemoryInfo) -> DeviceMemory:
        for memory in (*self._memories, *self._lanes):
            if memory.info == info:
                return memory
        return find_memory(info.__eq__, f"'{info.name}' number {info.device_id}")

    def fetch(
        self,
        items: Sequence[Any],
        memories: Sequence[MemoryInfo],
        reader: Lane | None = None,
        *,
        wait: bool = True,
    ) -> list[Any]:
        """Each item in its memory: complete if on the host, and else ready on `reader`'s stream."""
        if reader is not None and len(reader.held) + len(self._lent) > MAX_HELD:
            self.synchronize()
        moved = [self._moved(*pair, reader) for pair in zip(items, memories, strict=True)]
        if wait:
            self._await_downloads()
        if reader is not None:
            foreign = [
                t for t in moved if isinstance(t, DeviceTensor) and self._writer(t) is not reader
            ]
            for writer in {self._writer(tensor) for tensor in foreign}:
                reader.follow(writer)
            # An arena knows only of the stream that a block was made for.
            self._lent.update(foreign)
            reader.held += [item for item in moved if not isinstance(item, DeviceTensor)]
        return moved

    def wrote(self, lane: Lane, results: Sequence[Any]) -> None:
        for result in results:
            if isinstance(result, DeviceTensor):
                self._writers[result] = lane

    def duplicate(self, tensor: Tensor, memory: MemoryInfo, lane: Lane | None = None) -> Tensor:
        """A new copy. One on the host is complete after the next `fetch`, or at the end."""
        target = self._empty_like(tensor, memory, lane)
        self.copy(tensor, target)
        return target

    def stand_in(self, item: Any, memory: MemoryInfo, lane: Lane | None) -> Any:
        """Something of the item's type and shape in `memory`, for a reader of nothing else."""
        return self._empty_like(item, memory, lane) if _must_move(item, memory) else item

    def copy(self, source: Tensor, target: Tensor) -> None:
        """Enqueue a copy, after the work that either tensor waits for."""
        if not source.size or is_same(source, target):
            return
        self._copies.pop(id(target), None)
        if isinstance(source, np.ndarray):
            self._await_downloads()
            if isinstance(target, np.ndarray):
                np.copyto(target, source)
                return
        here, there = memory_of(source), memory_of(target)
        lanes = [self._writer(t) for t in (target, source) if isinstance(t, DeviceTensor)]
        able = [lane for lane in lanes if lane.memory.transfer.can_copy(here, there)]
        if not able and len(lanes) == 1:
            name = lanes[0].memory.factory.name
            raise ProviderError(f"{name} cannot copy from {here.name} to {there.name}")
        if not able or _overlap(source, target):
            self.copy(self._moved(source, HOST, None), target)
            return
        carrier = able[0]
        for lane in lanes:
            carrier.follow(lane)
        carrier.held += source, target
        with blaming(carrier.memory.factory.name, "copying"):
            ends = DeviceTensor.of(source), DeviceTensor.of(target)
            carrier.memory.transfer.copy(*ends, carrier.stream)
        if isinstance(target, DeviceTensor):
            lanes[0].follow(carrier)
        else:
            self._downloading.add(carrier)

    def synchronize(self) -> None:
        for lane in self._lanes.values():
            lane.synchronize()
        self._lent.clear()

    def _empty_like(self, tensor: Tensor, memory: MemoryInfo, lane: Lane | None) -> Tensor:
        if memory == HOST:
            return np.empty(tensor.shape, tensor.dtype)
        lane = lane or self.lane(self.home(memory))
        target = lane.memory.empty(tensor.shape, tensor.dtype, lane.stream)
        self.wrote(lane, [target])
        return target

    def _moved(self, item: Any, memory: MemoryInfo, reader: Lane | None) -> Any:
        if not _must_move(item, memory):
            return item
        key, known = id(item), self._copies
        if key not in known:  # the copies die with the original
            known[key] = weakref.ref(item, lambda _: known.pop(key, None)), {}
        copies = known[key][1]
        if memory not in copies:
            copies[memory] = self.duplicate(item, memory, reader)
        return copies[memory]

    def _writer(self, tensor: DeviceTensor) -> Lane:
        return self._writers.get(tensor) or self.lane(self.home(tensor.memory))

    def _await_downloads(self) -> None:
        while self._downloading:
            self._downloading.pop().synchronize()


@dataclass(frozen=True, slots=True, kw_only=True)
class TrafficContext(RunContext):
    """The context within core of a run that has a device or a binding. No provider sees it."""

    traffic: Traffic
    targets: Mapping[int, Tensor | MemoryInfo | None] = field(default_factory=dict)
    """Where the model's outputs go: into a tensor, into a memory, or nowhere else."""
    offer: Offer | None = None
    """For the model's own plan, and not for those of bodies."""


def is_same(one: Tensor, other: Tensor) -> bool:
    a, b = DeviceTensor.of(one), DeviceTensor.of(other)
    return (a.memory, a.address) == (b.memory, b.address)


def _must_move(item: Any, memory: MemoryInfo) -> bool:
    if memory_of(item) == memory or not isinstance(item, np.ndarray | DeviceTensor):
        return False
    return not item.dtype.hasobject


def _overlap(one: Tensor, other: Tensor) -> bool:
    if memory_of(one) != memory_of(other):
        return False
    a, b = DeviceTensor.of(one), DeviceTensor.of(other)
    return a.address < b.address + b.nbytes and b.address < a.address + a.nbytes
