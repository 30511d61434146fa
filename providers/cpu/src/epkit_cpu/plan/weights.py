"""Reading and packing the constants of a plan, on several threads.

Reading, checking and packing all let go of the GIL, so Python's own threads serve.
"""

import contextlib
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from epkit_api import Array, Constant, Graph
from epkit_api.graph import DType
from epkit_api.graph.recipes import sources_of
from epkit_api.toolkit.host_memory import Recycler, taken_from
from epkit_api.toolkit.sharing import is_shared, shared
from epkit_api.toolkit.support import storable
from epkit_api.toolkit.views import Buffer
from epkit_cpu.plan.machine import Machine
from epkit_cpu.plan.threads import start_helper

_LARGE = 1 << 16
_BYTES_PER_THREAD = 6 << 20
_WORTH_HUGE_PAGES = 12 << 20
_WORTH_EXPECTING, _MOST_EXPECTED = 6 << 20, 256 << 20
_EXPECTED_SHARE = 0.85  # some weights are packed narrower, or only read
_MOST_THREADS = 8  # each holds one weight unpacked


class _Job(NamedTuple):
    constant: Constant
    buffers: list[Buffer]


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


def unloaded_bytes(graph: Graph, machine: Machine) -> int:
    """Of the graph's weights that no session holds in any form."""
    constants = {value.constant for node in graph.walk() for value in node.reads if value.constant}
    sizes = {key: size for each in constants for key, size in _large_sources(each, machine)}
    return sum(size for key, size in sizes.items() if not is_shared(key))


def expecting(size: int, machine: Machine) -> AbstractContextManager[None]:
    """Within it, a helper gets the memory ready for about so many bytes of weights."""
    if machine.threads < 2 or size < _WORTH_EXPECTING:
        return contextlib.nullcontext()
    return machine.weights.expecting(min(int(size * _EXPECTED_SHARE), _MOST_EXPECTED))


def load_constants(buffers: Iterable[Buffer], machine: Machine) -> None:
    """Give each constant buffer its array, which sessions share."""
    jobs: dict[Hashable, _Job] = {}
    for buffer in buffers:
        if buffer.array is None and (constant := buffer.constant):
            jobs.setdefault(constant.key, _Job(constant, [])).buffers.append(buffer)
    if not jobs:
        return
    # The largest go first, while little else is in memory.
    waiting = sorted(jobs.values(), key=lambda job: _bytes_of(job.constant))
    errors: list[BaseException] = []
    unread = [job.constant for key, job in jobs.items() if job.constant.cost and not is_shared(key)]
    packed = sum(_bytes_of(each) for each in unread if _is_packed(each, machine) or _is_raw(each))
    plain = sum(map(_bytes_of, unread)) - packed
    machine.weights.expect_less(plain)
    machine.weights.tries_huge_pages = packed >= _WORTH_HUGE_PAGES

    def in_slabs(size: int) -> Array:
        return machine.weights.empty((size,), np.uint8)

    def work() -> None:
        recycler = Recycler()
        try:
            while not errors and (job := _next(waiting)):
                is_packed, is_raw = _is_packed(job.constant, machine), _is_raw(job.constant)
                with taken_from(recycler.take if is_packed else in_slabs if is_raw else None):
                    _load(job, machine)
        except BaseException as error:
            errors.append(error)

    worth = (packed + plain) // _BYTES_PER_THREAD
    count = min(machine.threads, _MOST_THREADS, worth, len(waiting))
    helpers = [start_helper(work) for _ in range(count - 1)]
    work()
    for helper in filter(None, helpers):
        helper.join()
    if errors:
        del errors[1:]
        raise errors.pop()
    machine.weights.settle()


def _load(job: _Job, machine: Machine) -> None:
    constant = job.constant
    array = shared(constant.key, constant.read) if constant.cost else constant.read()
    for key, _ in _large_sources(constant, machine):
        shared(key, lambda: array)
    for buffer in job.buffers:
        buffer.array = array


def _large_sources(constant: Constant, machine: Machine) -> list[tuple[Hashable, int]]:
    """For each, a key that is shared while anything made of it is, and its bytes."""
    if _bytes_of(constant) < _LARGE:
        return []
    return [(("loaded", machine.key, each.key), _bytes_of(each)) for each in sources_of(constant)]


def _is_packed(constant: Constant, machine: Machine) -> bool:
    """Whether it goes into the machine's slabs, so that what is read for it is dropped."""
    return constant.recipe is not None and constant.recipe.args[0] is machine


def _is_raw(constant: Constant) -> bool:
    """Whether the bytes that are read for it are the array itself, as an embedding's are."""
    is_whole = constant.dtype.kind in "fiu" and constant.dtype.isbuiltin == 1
    return is_whole and constant.recipe is not None and sources_of(constant) == [constant]


def _bytes_of(constant: Constant) -> int:
    return constant.size * constant.dtype.itemsize


def _next(waiting: list[_Job]) -> _Job | None:
    try:
        return waiting.pop()
    except IndexError:
        return None
