"""Reading and packing the constants of a plan, on several threads.

Reading, checking and packing all let go of the GIL, so Python's own threads serve.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from epkit_api import Array, Constant
from epkit_api.graph import DType
from epkit_api.toolkit.sharing import shared
from epkit_api.toolkit.support import storable
from epkit_api.toolkit.views import Buffer
from epkit_cpu.plan.machine import Machine

_BYTES_PER_THREAD = 1 << 20
_MOST_THREADS = 8  # each holds one weight unpacked


@storable
def filled(
    machine: Machine,
    dtype: DType,
    shape: tuple[int, ...],
    fill: Callable[..., None],
    *arguments: Any,
) -> Array:
    array = machine.weights.empty(shape, dtype)
    fill(machine, array, *arguments)
    return array


def load_constants(buffers: Iterable[Buffer], machine: Machine) -> None:
    """Give each constant buffer its array, which sessions share."""
    unread = {b: b.constant for b in buffers if b.array is None and b.constant}
    if not unread:
        return
    # The largest go first, while little else is in memory.
    waiting = sorted(unread.items(), key=lambda pair: _bytes_of(pair[1]))
    errors: list[BaseException] = []

    def work() -> None:
        try:
            while not errors and (job := _next(waiting)):
                buffer, constant = job
                read = constant.read
                buffer.array = shared(constant.key, read) if constant.cost else read()
        except BaseException as error:
            errors.append(error)

    worth = sum(_bytes_of(c) for c in unread.values() if c.cost) // _BYTES_PER_THREAD
    helpers = _started(work, min(machine.threads, _MOST_THREADS, worth, len(waiting)) - 1)
    work()
    for helper in helpers:
        helper.join()
    if errors:
        del errors[1:]
        raise errors.pop()
    machine.weights.settle()


def _bytes_of(constant: Constant) -> int:
    return constant.size * constant.dtype.itemsize


def _next(waiting: list[tuple[Buffer, Constant]]) -> tuple[Buffer, Constant] | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


def _started(work: Callable[[], None], count: int) -> list[threading.Thread]:
    """As many as the system allows."""
    threads: list[threading.Thread] = []
    for _ in range(count):
        thread = threading.Thread(target=work, name="epkit packing")
        try:
            thread.start()
        except RuntimeError:
            break
        threads.append(thread)
    return threads
