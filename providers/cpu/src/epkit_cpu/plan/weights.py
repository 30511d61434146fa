"""Reading and packing the constants of a plan, on several threads.

Reading, checking and packing all let go of the GIL, so Python's own threads serve.
"""

import contextlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from epkit_api import Array, Constant, Graph
from epkit_api.graph import DType
from epkit_api.toolkit.host_memory import Recycler
from epkit_api.toolkit.sharing import shared
from epkit_api.toolkit.support import storable
from epkit_api.toolkit.views import Buffer
from epkit_cpu.plan.machine import Machine
from epkit_cpu.plan.threads import start_helper

_BYTES_PER_THREAD = 6 << 20
_WORTH_HUGE_PAGES = 12 << 20
_WORTH_EXPECTING = 4 << 20
_EXPECTED_SHARE = 0.85  # some weights are packed narrower, or only read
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


class _Token:
    """It lives while some session holds a model's weights."""


def expecting_weights(graph: Graph, machine: Machine) -> AbstractContextManager[None]:
    """For lowering the graph: a helper gets the memory for its weights ready meanwhile."""
    constants = {value.constant for node in graph.walk() for value in node.reads if value.constant}
    size, token = sum(map(_bytes_of, constants)), _Token()
    if machine.threads < 2 or size < _WORTH_EXPECTING:
        return contextlib.nullcontext()
    key = _Token, machine.key, max(constants, key=_bytes_of).key
    machine.tokens.add(held := shared(key, lambda: token))
    if held is not token:  # then they are packed already
        return contextlib.nullcontext()
    return machine.weights.expecting(int(size * _EXPECTED_SHARE))


def load_constants(buffers: Iterable[Buffer], machine: Machine) -> None:
    """Give each constant buffer its array, which sessions share."""
    unread = {b: b.constant for b in buffers if b.array is None and b.constant}
    if not unread:
        return
    # The largest go first, while little else is in memory.
    waiting = sorted(unread.items(), key=lambda pair: _bytes_of(pair[1]))
    errors: list[BaseException] = []
    packed = sum(_bytes_of(c) for c in unread.values() if _is_packed(c, machine))
    plain = sum(_bytes_of(c) for c in unread.values() if c.cost) - packed
    machine.weights.expect_less(plain)
    machine.weights.tries_huge_pages = packed >= _WORTH_HUGE_PAGES

    def work() -> None:
        recycler = Recycler()
        try:
            while not errors and (job := _next(waiting)):
                buffer, constant = job
                is_packed, read = _is_packed(constant, machine), constant.read
                with recycler.in_use() if is_packed else contextlib.nullcontext():
                    buffer.array = shared(constant.key, read) if constant.cost else read()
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


def _is_packed(constant: Constant, machine: Machine) -> bool:
    """Whether it goes into the machine's slabs, so that what is read for it is dropped."""
    return constant.recipe is not None and constant.recipe.args[0] is machine


def _bytes_of(constant: Constant) -> int:
    return constant.size * constant.dtype.itemsize


def _next(waiting: list[tuple[Buffer, Constant]]) -> tuple[Buffer, Constant] | None:
    try:
        return waiting.pop()
    except IndexError:
        return None
