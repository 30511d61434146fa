"""The made-up device. A real provider calls its vendor's driver in place of all this."""

import itertools
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from epkit_api import HOST, Allocator, Array, DataTransfer, DeviceTensor, Event, MemoryInfo, Stream
from epkit_api.graph import DType

DELAY = 0.002
"""Seconds before each piece of work, so that the host is always ahead."""
POISON = 0xFF
"""Fresh memory reads as NaN."""
_OFFSET_BITS = 32

regions: dict[int, tuple[MemoryInfo, Array]] = {}
_numbers = itertools.count(1)


def contents(tensor: DeviceTensor) -> Array:
    """What the device sees at the tensor's address, which means nothing to the host."""
    if tensor.memory == HOST:
        return tensor.as_array()
    number, offset = divmod(tensor.address, 1 << _OFFSET_BITS)
    memory, data = regions.get(number, (None, np.empty(0)))
    if memory != tensor.memory or offset + tensor.nbytes > data.size:
        raise RuntimeError(f"illegal address {tensor.address:#x}")
    return data[offset : offset + tensor.nbytes].view(tensor.dtype).reshape(tensor.shape)


def elements(address: int, dtype: DType, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """What a kernel sees of a strided view. One that leaves its allocation is an error."""
    if 0 in shape:
        return np.empty(shape, dtype)
    number, offset = divmod(address, 1 << _OFFSET_BITS)
    steps = [stride * dtype.itemsize for stride in strides]
    return np.ndarray(tuple(shape), dtype, regions[number][1], offset, steps)


class ToyAllocator(Allocator):
    def __init__(self, memory: MemoryInfo) -> None:
        self.memory = memory

    def allocate(self, nbytes: int) -> int:
        if nbytes >= 1 << _OFFSET_BITS:
            raise MemoryError(f"the device has no room for {nbytes} bytes")
        number = next(_numbers)
        regions[number] = self.memory, np.full(nbytes, POISON, np.uint8)
        return number << _OFFSET_BITS

    def free(self, address: int) -> None:
        del regions[address >> _OFFSET_BITS]


class ToyEvent(Event):
    def __init__(self) -> None:
        self.reached = threading.Event()

    def synchronize(self) -> None:
        self.reached.wait()


_Work = queue.SimpleQueue[tuple[Callable[..., object], ToyEvent] | None]


class ToyStream(Stream):
    def __init__(self) -> None:
        self.handle = next(_numbers)
        self._work = _Work()
        self._errors: list[Exception] = []
        self._lock = threading.Lock()
        self._last = ToyEvent()
        self._last.reached.set()
        threading.Thread(target=_serve, args=(self._work, self._errors), daemon=True).start()
        weakref.finalize(self, self._work.put, None)

    def enqueue(self, task: Callable[[], object]) -> None:
        event = ToyEvent()
        with self._lock:
            self._work.put((task, event))
            self._last = event

    def launch(self, kernel: Callable[..., object], *tensors: DeviceTensor) -> None:
        """Call `kernel` on the tensors' contents, later. Like hardware, it keeps none alive."""
        bare = [DeviceTensor(t.memory, t.address, t.dtype, t.shape) for t in tensors]
        self.enqueue(lambda: kernel(*map(contents, bare)))

    def record(self) -> Event:
        return self._last

    def wait(self, event: Event) -> None:
        self.enqueue(event.synchronize)

    def synchronize(self) -> None:
        self._last.synchronize()
        if self._errors:
            first = self._errors[0]
            self._errors.clear()
            raise first


def _serve(work: _Work, errors: list[Exception]) -> None:
    for task, event in iter(work.get, None):
        time.sleep(DELAY)
        try:
            task()
        except Exception as error:
            errors.append(error)
        event.reached.set()


class ToyTransfer(DataTransfer):
    def __init__(self, vendor_id: int) -> None:
        self._vendor_id = vendor_id

    def can_copy(self, source: MemoryInfo, target: MemoryInfo) -> bool:
        return all(end == HOST or end.vendor_id == self._vendor_id for end in (source, target))

    def copy(self, source: DeviceTensor, target: DeviceTensor, stream: Stream | None) -> None:
        if isinstance(stream, ToyStream):
            stream.launch(np.copyto, target, source)
        else:
            np.copyto(contents(target), contents(source))
